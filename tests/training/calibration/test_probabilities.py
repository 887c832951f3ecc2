from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from hwrc import InputScaleWarning, Model
from hwrc.errors import UnsupportedModelError
from hwrc.training.calibration import calibrate_result
from hwrc.training.calibration.probabilities import fit_temperature
from hwrc.training.result import TrainingResult
from tests.training.calibration.models import (
    build_calibrated_file,
    build_windowed_file,
    make_clips,
    make_series,
)


def load_calibrated_model(**options):
    return Model(build_calibrated_file(**options), use_simulator=False)


def test_fit_temperature_recovers_temperature_that_generated_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 5))
    class_indices = (scores / 0.4 + rng.gumbel(size=scores.shape)).argmax(1)
    assert fit_temperature(scores, class_indices) == pytest.approx(0.4, rel=0.05)


def test_fit_temperature_does_not_claim_certainty_from_few_correct_rows():
    scores = np.eye(2)[[0, 1] * 4]
    temperature = fit_temperature(scores, scores.argmax(1))
    assert softmax(scores / temperature, 1).max() == pytest.approx(9 / 10, abs=1e-3)


def test_integer_probabilities_approximate_softmax_and_are_calibrated():
    model, test = load_calibrated_model(noise=1.7), make_clips(1500, 2, noise=1.7)
    inputs = np.clip(test.inputs, -7, 7)
    expected = softmax(model.scores(inputs) / model.settings["calibration"]["temperature"], 1)
    probabilities = model.predict_proba(inputs)
    assert np.quantile(np.abs(probabilities - expected), 0.99) < 0.03
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (np.array(model.labels)[probabilities.argmax(1)] == model.predict(inputs)).all()
    result = model.evaluate(test)
    assert result["accuracy"] < 0.9
    assert result["ece"] < 0.05


def test_input_far_from_training_data_is_unknown_despite_large_margin():
    model, series = load_calibrated_model(), make_series([1])
    assert model.predict(series, unknown=True) == "go"
    series[:, 3] += 3  # The readout ignores this channel.
    assert model.predict(series) == "go"
    assert model.predict(series, unknown=True) == "_unknown_"
    np.testing.assert_allclose(model.predict_proba(series), 1 / 3, atol=1e-3)


def test_input_without_majority_class_is_unknown():
    series = np.tile(np.float32([0.33, 0.34, 0.33, 0]), (12, 1))
    assert load_calibrated_model(noise=1.7).predict(series, unknown=True) == "_unknown_"


def test_calibration_without_validation_uses_training_data_and_replaces_earlier_head():
    file = build_calibrated_file()
    result = calibrate_result(TrainingResult(file, None, None), make_clips(300, 0))
    assert result.file.settings["calibration"]["validation_rows"] == 0
    assert not result.file.settings["events"]["is_held_out"]
    assert [node.name for node in result.file.program.head.nodes].count("probabilities") == 1
    assert result.file.program.nodes == file.program.nodes


def test_predict_proba_rejects_model_without_head():
    with pytest.raises(UnsupportedModelError, match="no output 'probabilities'"):
        Model(build_windowed_file()).predict_proba(make_series([1]))


def test_input_far_below_training_scale_is_reported():
    model, test = load_calibrated_model(), make_clips(6, 2)
    test = replace(test, inputs=[np.tile(clip, (2, 1)) for clip in test.inputs])
    assert model.evaluate(test)["underscaled"] == 0
    small = replace(test, inputs=[clip / 1000 for clip in test.inputs])
    assert model.evaluate(small)["underscaled"] == 6
    with pytest.warns(InputScaleWarning, match="in 1 series") as caught:
        model.predict(small.inputs[0])
    assert caught[0].filename == __file__
