"""Lyon's cochlear model, as a front end that the model file records."""

import pickle

import numpy as np
import pytest

import hwrc
from hwrc.data.samples import Dataset
from hwrc.reservoirs.physical.front_ends import CochleaFrontEnd
from hwrc.studies.analysis import analyze_model
from hwrc.studies.budget import Budget
from hwrc.studies.search import BudgetSearch
from tests.toolchain import require_module
from tests.training.series import fit_small_model, generate_tones

pytestmark = pytest.mark.toolchain


@pytest.fixture(autouse=True)
def _require_lyon():
    require_module("lyon", "lyon")


def test_output_matches_lyon_passive_ear():
    from lyon.calc import LyonCalc

    audio = np.random.default_rng(0).uniform(-0.3, 0.3, (1, 9000, 1)).astype(np.float32)
    expected = LyonCalc().lyon_passive_ear(audio[0, :, 0].astype(np.float64), 8000, 128)
    np.testing.assert_array_equal(
        CochleaFrontEnd(8000).compute_outputs(audio)[0], expected.astype(np.float32)
    )


def test_saved_model_gives_same_scores_in_chunks(tmp_path):
    result, test = fit_small_model(generate_tones(), front_end="lyon"), generate_tones(seed=1)
    result.file.save(tmp_path / "m.hwrc")
    model, x = hwrc.load(tmp_path / "m.hwrc"), test.inputs[0]
    assert model.evaluate(test)["accuracy"] > 0.9
    assert result.float_scores(x[None]).argmax() == test.targets[0]
    state = None
    for chunk in np.split(x, [5, 300]):
        scores, state = model.stream(chunk, state)
    np.testing.assert_array_equal(scores, pickle.loads(pickle.dumps(model)).scores(x))
    outputs = model.device_outputs(x)
    np.testing.assert_array_equal(model.program.reference(outputs[None])[0], model.integers(x))
    assert analyze_model(model, steps=400, degree=1)["reservoirs"]["fixed"]["outputs"] == 24


def test_search_counts_macs_per_cochlea_frame():
    audio = generate_tones(12, 0)
    overrides = {"front_end": "lyon", "units": 8}
    search = BudgetSearch(Dataset("tones", audio, audio, ""), Budget(), overrides, "sqlite://")
    result, report = search.find_best_model(1, trials=1)
    frames = max(map(len, audio.inputs)) // CochleaFrontEnd(audio.sample_rate).period
    assert 0 < report["best"]["macs"] <= hwrc.Model(result.file).footprint(frames)["macs"]
