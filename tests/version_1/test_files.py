"""Model files of format version 1 load and give their recorded integers. Never regenerate them.

hwrc trained each on generated data. vir.hwrc and vir-stream.hwrc omit their float weights.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import hwrc
from hwrc.models.images import restore_float_model
from hwrc.program import ModelFile, Weight
from hwrc.settings import presets

DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text("utf-8"))


def generate_input(name):
    case = EXPECTED[name]
    # Unlike default_rng, RandomState promises the same numbers in every NumPy release.
    noise = np.random.RandomState(case["seed"]).uniform(case["low"], case["high"], case["shape"])
    return noise.astype(np.uint8 if noise.ndim == 4 else np.float32)


def test_fixtures_cover_every_released_model_op_and_weight():
    files = [ModelFile.load(DIRECTORY / f"{name}.hwrc") for name in EXPECTED]
    ops = [node.op for file in files for node in file.program.nodes]
    assert {file.name for file in files} == {
        *("vir-grid", "vir", "esn", "r2sp", "delay", "crossbar", "readout"),
        *("vir-stream", "anomaly"),
    }
    assert len({type(op) for op in ops}) == 15  # Softmax and ArgMax are in a head, not here.
    assert {type(op.weight) for op in ops if hasattr(op, "weight")} == set(Weight.__subclasses__())


@pytest.mark.parametrize("name", EXPECTED)
def test_file_gives_recorded_integers(name, tmp_path):
    case, raw = EXPECTED[name], generate_input(name)
    ModelFile.load(DIRECTORY / f"{name}.hwrc").save(tmp_path / "again.hwrc")
    for path in (DIRECTORY / f"{name}.hwrc", tmp_path / "again.hwrc"):
        assert hwrc.load(path).integers(raw).ravel().tolist() == case["integers"]


def test_float_model_restores_independently_of_presets(monkeypatch):
    monkeypatch.setattr(presets, "_SMALL_PRESETS", {})
    raw, model = generate_input("vir-grid"), hwrc.load(DIRECTORY / "vir-grid.hwrc")
    float_scores = restore_float_model(model.file)(torch.from_numpy(raw)).detach().numpy()
    assert np.corrcoef(float_scores.ravel(), model.scores(raw).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("name", EXPECTED)
def test_saving_a_loaded_file_reproduces_its_bytes(name, tmp_path):
    """Every stored class name, field name and array name is unchanged."""
    ModelFile.load(DIRECTORY / f"{name}.hwrc").save(tmp_path / "copy.hwrc")
    assert (tmp_path / "copy.hwrc").read_bytes() == (DIRECTORY / f"{name}.hwrc").read_bytes()
