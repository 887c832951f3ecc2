import numpy as np
import pytest
from sklearn.base import clone

import hwrc
from hwrc.errors import DataError, SettingsError
from hwrc.targets.verify import verify
from tests.toolchain import require_module, require_tool
from tests.training.anomaly.machines import (
    PRESSURE,
    VIBRATION,
    fit_machine_model,
    simulate_machine,
)


def compute_window_outputs(model, series):
    """Return `anomaly` and `channel` of the windows after the warm-up."""
    first_hop = model.settings["input_steps"][0] // model.window.hop - 1
    outputs = model.compute_named_outputs(series[None], ["anomaly", "channel"])
    return (outputs[name][0, first_hop:, 0] for name in ("anomaly", "channel"))


def measure_alarm_rate(model, series):
    return next(compute_window_outputs(model, series)).mean()


@pytest.mark.parametrize(
    ("fault", "channel"),
    [
        ({"amplitude": 2}, VIBRATION),
        ({"amplitude": 0}, VIBRATION),
        ({"frequency": 0.9}, VIBRATION),
        ({"pressure": 5.3}, PRESSURE),
    ],
)
def test_fault_raises_alarm_and_names_its_channel(fault, channel):
    alarms, channels = compute_window_outputs(
        fit_machine_model(), simulate_machine(600, 1, **fault)
    )
    assert alarms.all()
    assert set(channels) == {channel}


def test_false_alarm_rate_on_new_normal_data_follows_setting():
    normal = simulate_machine(40_000, 1)
    assert measure_alarm_rate(fit_machine_model(), normal) <= 0.02
    lenient = hwrc.ESNAnomalyDetector(false_alarm_rate=0.2).fit(simulate_machine(3000)).model_
    assert 0.1 < measure_alarm_rate(lenient, normal) < 0.3


def test_score_is_zero_until_first_complete_window():
    model = fit_machine_model()
    scores = model.scores(simulate_machine(200, 1, pressure=9), continuous=True)[:, 0]
    first_hop = model.settings["input_steps"][0] // model.window.hop - 1
    assert not scores[:first_hop].any()
    assert scores[first_hop:].min() > 1


def test_each_mode_is_normal_but_a_mixture_of_them_is_not():
    modes = [{"amplitude": a, "pressure": p} for a, p in [(1, 5), (3, 7), (0.3, 9)]]
    log = np.vstack([simulate_machine(2000, seed, **mode) for seed, mode in enumerate(modes)])
    model = hwrc.ESNAnomalyDetector().fit(np.split(log, 3)).model_
    assert model.settings["modes"] == 3
    for mode in modes:
        assert measure_alarm_rate(model, simulate_machine(2000, 7, **mode)) < 0.05
    alarms, channels = compute_window_outputs(model, simulate_machine(600, 8, 3, pressure=6.7))
    assert alarms.all()
    assert set(channels) == {PRESSURE}


def test_mode_changes_within_one_log_are_not_treated_as_drift():
    log = np.vstack([simulate_machine(3000, seed, pressure=5 + 2 * seed) for seed in range(2)])
    model = hwrc.ESNAnomalyDetector().fit(log).model_
    assert model.settings["drifting_channels"] == []
    assert measure_alarm_rate(model, simulate_machine(600, 3, pressure=6)) == 1


def test_continued_drift_is_normal_but_a_jump_is_not():
    series = simulate_machine(9000, drift=0.001)
    model = hwrc.ESNAnomalyDetector().fit(series[:3000]).model_
    assert model.settings["drifting_channels"] == [2]
    assert measure_alarm_rate(model, series[3000:]) < 0.05
    series[6000:, 2] += 10
    assert model.scores(series, continuous=True)[6000 // model.window.hop :][:5].max() > 1


def test_vibration_uses_filter_bank_and_detects_new_tone_and_silence():
    def record(seed, tone=0.0):
        return (
            simulate_machine(40_000, seed)[:, :1] + tone * np.sin(2.0 * np.arange(40_000))[:, None]
        )

    model = hwrc.ESNAnomalyDetector(step_rate=12_000).fit(record(0)).model_
    assert model.settings["bands"] == 16
    assert measure_alarm_rate(model, record(1)) < 0.1
    assert measure_alarm_rate(model, record(1, tone=0.1)) == 1
    assert measure_alarm_rate(model, 0 * record(1)) == 1


def test_constant_training_data_alarms_only_on_change():
    detector = hwrc.ESNAnomalyDetector().fit(np.full((400, 1), 3.0))
    assert (detector.predict(np.full((100, 1), 3.0)) == 1).all()
    assert detector.predict(np.full((100, 1), 3.1))[-1] == -1


def test_estimator_follows_outlier_detector_conventions():
    detector = clone(hwrc.ESNAnomalyDetector(window=32, hop=8)).fit(simulate_machine(2000))
    series = np.vstack([simulate_machine(300, 1), simulate_machine(300, 2, pressure=6)])
    predictions = detector.predict(series)
    assert predictions.shape == (600,)
    assert (predictions[:280] == 1).mean() > 0.9
    assert (predictions[340:] == -1).all()
    np.testing.assert_array_equal(detector.decision_function(series) > 0, predictions == 1)
    assert detector.predict([series[:280], series[340:]]).tolist() == [1, -1]
    with pytest.raises(DataError, match="first result takes 40"):
        detector.predict(series[:39])
    with pytest.raises(DataError):
        detector.predict([])


@pytest.mark.parametrize(
    ("options", "step_count", "error_class", "message"),
    [
        ({}, 20, DataError, "8 windows in total"),
        ({"window": 8, "hop": 9}, 400, SettingsError, "hop=9"),
        ({"window": 0}, 400, SettingsError, "above 0"),
        ({"modes": 16}, 400, DataError, "modes=16"),
    ],
)
def test_fit_rejects_too_little_data_and_invalid_settings(
    options, step_count, error_class, message
):
    with pytest.raises(error_class, match=message):
        hwrc.ESNAnomalyDetector(**options).fit(simulate_machine(step_count))


@pytest.mark.parametrize(
    "suffix", ["onnx", *(pytest.param(x, marks=pytest.mark.toolchain) for x in ("c", "v"))]
)
def test_export_matches_score_and_named_outputs(suffix, tmp_path):
    if suffix == "v":
        require_module("amaranth", "amaranth")
    if suffix != "onnx":
        require_tool(*{"c": ("cc", "gcc"), "v": ("iverilog", "iverilog")}[suffix])
    series = np.stack([simulate_machine(200, seed, pressure=5 + seed)[:, :2] for seed in range(3)])
    model = hwrc.ESNAnomalyDetector(window=8, modes=2).fit(series[:2]).model_
    model.export(tmp_path / f"model.{suffix}")
    assert verify(model.program, tmp_path / f"model.{suffix}", list(series[:, :40])).equal
