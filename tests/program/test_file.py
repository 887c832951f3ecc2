import dataclasses
import pickle

import numpy as np
import pytest

from hwrc.program import ModelFile, Output
from tests.conformance.cases import CASES

PROGRAM = next(case.program for case in CASES if case.name == "like-r2sp")


@pytest.fixture
def path(tmp_path):
    ModelFile(PROGRAM).save(tmp_path / "model.hwrc")
    return tmp_path / "model.hwrc"


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_program_round_trip_preserves_results_and_bytes(case, tmp_path):
    first, second = tmp_path / "first.hwrc", tmp_path / "second.hwrc"
    ModelFile(case.program).save(first)
    loaded = ModelFile.load(first)
    assert loaded.program.types == case.program.types
    np.testing.assert_array_equal(loaded.program.reference(case.raw), case.expected)
    loaded.save(second)
    assert first.read_bytes() == second.read_bytes()


def test_metadata_round_trip_preserves_values(path):
    labels = ('a "b"\n', "雨")
    program = dataclasses.replace(PROGRAM, output=Output.from_labels(labels, 0.25))
    weights = {"readout": np.arange(6.0).reshape(2, 3).T, "gain": np.float32(2)}
    ModelFile(program, "r2sp", {"seed": np.int64(3)}, {"nrmse": 0.1}, weights).save(path)
    loaded = ModelFile.load(path)
    assert (loaded.name, loaded.settings, loaded.scores) == ("r2sp", {"seed": 3}, {"nrmse": 0.1})
    assert loaded.program.output.labels == labels
    np.testing.assert_equal(loaded.float_weights, weights)


def test_failed_save_preserves_existing_file(path):
    before = path.read_bytes()
    with pytest.raises(TypeError):
        ModelFile(PROGRAM, settings={"bad": object()}).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_metadata_is_read_only_and_independent_of_its_source():
    settings = {"seed": 1, "data": {"horizon": 2}}
    model_file = ModelFile(PROGRAM, settings=settings)
    settings["data"]["horizon"] = 3
    with pytest.raises(TypeError, match="read-only"):
        model_file.settings["seed"] = 2
    with pytest.raises(TypeError, match="read-only"):
        model_file.data_origin.update(horizon=4)
    assert pickle.loads(pickle.dumps(model_file)).settings == {"seed": 1, "data": {"horizon": 2}}
