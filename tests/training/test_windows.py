import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import hwrc
from hwrc.cli import main
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.program.outputs import select_outputs
from hwrc.training.calibration import calibrate_result
from hwrc.training.online import OnlineReadout
from hwrc.training.ridge import dataset, extractors
from hwrc.training.signals import requantize
from tests.training.series import fit_small_model, generate_tones, generate_waves

RUN_STEPS = 400


def generate_logs(count=4, seed=0):
    """Return 20 Hz logs of noise whose class is its amplitude, which no single step shows."""
    rng = np.random.default_rng(seed)
    targets = [rng.permutation(3).repeat(RUN_STEPS) for _ in range(count)]
    inputs = [rng.normal(0, 2.0 ** y[:, None], (len(y), 2)).astype(np.float32) for y in targets]
    return Samples(inputs, targets, ("rest", "walk", "run"), step_rate=20)


def run_every_hop(file, x):
    return select_outputs(file.program, ["windows"])[0].reference(x[None])[0]


@pytest.mark.parametrize(
    ("samples", "settings"),
    [
        (generate_logs(), {"window": 25, "hop": 10}),
        (generate_logs(), {"window": 8, "hop": 8, "state_bits": 16, "squares": True}),
        (generate_waves(), {"window": 20, "model": "r2sp", "units": 36, "prune": 24}),
        (generate_tones(), {"window": "50ms", "hop": "25ms"}),
    ],
    ids=["overlapping", "16 bits", "pruned r2sp", "audio"],
)
def test_windowed_module_equals_program_in_one_call_and_in_chunks(samples, settings):
    result = fit_small_model(samples, **settings)
    x, module = samples.inputs[0][: 700 if samples.sample_rate else 93], result.module
    expected = run_every_hop(result.file, x)
    assert len(expected) == len(x) // result.file.program.window.hop
    state, chunks = {}, np.split(x[None], [1, 1, len(x) // 2], axis=1)
    outputs = [module.readout(module.compute_features(torch.tensor(c), state)) for c in chunks]
    np.testing.assert_array_equal(torch.cat(outputs, 1)[0], expected)
    for raw in (x[None], x[None, :3]):
        np.testing.assert_array_equal(module.integers(raw), result.file.program.reference(raw))
    assert result.float_scores(x[None]).shape == (1, *expected.shape)


def test_readout_is_fitted_on_stream_features_regardless_of_chunk_size(monkeypatch):
    expected = fit_small_model(generate_logs(), window=25, hop=10).file.float_weights["readout"]
    for module in (dataset, extractors):
        monkeypatch.setattr(module, "CHUNK_ROW_COUNT", 7)
    actual = fit_small_model(generate_logs(), window=25, hop=10).file.float_weights["readout"]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_train_command_selects_windows_and_prints_score_of_every_decision(tmp_path):
    for name, logs in [("train", generate_logs()), ("test", generate_logs(1, seed=1))]:
        (tmp_path / name).mkdir()
        for index, (x, y) in enumerate(zip(logs.inputs, logs.targets, strict=True)):
            columns = {"time_s": np.arange(len(x)) / 20, "a": x[:, 0], "b": x[:, 1]}
            frame = pd.DataFrame(columns | {"activity": np.array(logs.labels)[y]})
            frame.to_csv(tmp_path / name / f"{index}.csv", index=False)
    paths = ["--data", tmp_path / "train", "--test", tmp_path / "test", "-o", tmp_path / "m.hwrc"]
    options = ["--target", "activity", "--units", 24, "--leak", 1, "--time-scales", 1, "--json"]
    process = CliRunner().invoke(main, ["train", *map(str, paths + options)])
    assert process.exit_code == 0, process.output
    model, report = hwrc.load(tmp_path / "m.hwrc"), json.loads(process.stdout)
    assert model.window.hop == 20
    decisions = np.array(model.labels)[run_every_hop(model.file, x).argmax(1)]
    accuracy = np.mean(decisions == np.array(logs.labels)[y[19::20]])
    assert (report["scored"], report["integer"]["accuracy"]) == (60, accuracy)
    assert accuracy > 0.85
    assert model.settings["input_steps"] == [20, 0]


def test_per_step_model_is_kept_if_single_steps_carry_the_class():
    logs = generate_logs()
    inputs = [np.stack([y, y], 1).astype(np.float32) for y in logs.targets]
    flipped = [np.where(np.arange(len(y)) % 20 == 19, (y + 1) % 3, y) for y in logs.targets]
    assert (
        fit_small_model(replace(logs, inputs=inputs), tune=True, window=0).file.settings["hop"] == 0
    )
    samples = replace(logs, inputs=inputs, targets=flipped, step_rate=0)
    assert fit_small_model(samples, tune=True).file.program.window is None


@pytest.mark.parametrize("is_stationary", [True, False])
def test_long_recordings_are_windowed_only_if_a_window_carries_the_class(is_stationary):
    rng, classes = np.random.default_rng(0), np.arange(24) % 2
    inputs = rng.normal(size=(24, 300, 1)).astype(np.float32)
    steps = slice(None) if is_stationary else slice(0, 10)
    inputs[classes == 1, steps] += 4
    samples = Samples(list(inputs), classes, ("a", "b"), sources=tuple(map(str, range(24))))
    settings = {"leak": 1, "time_scales": 1, "input_scaling": 1, "bias_scaling": 0.5}
    file = fit_small_model(samples, tune=True, **settings).file
    assert (file.program.window is not None) == is_stationary


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"window": "2.5s"}, (50, 20)), ({"window": "16"}, (16, 8)), ({"hop": "500ms"}, (30, 10))],
)
def test_window_and_hop_are_recorded_in_steps(settings, expected):
    file = fit_small_model(generate_logs(), **settings).file
    assert file.program.window == (file.settings["window"], file.settings["hop"]) == expected


@pytest.mark.parametrize(
    ("settings", "error_class", "message"),
    [
        ({"window": "2 minutes"}, SettingsError, "window must be a number of steps"),
        ({"window": -4}, SettingsError, "not -4"),
        ({"window": "2s"}, SettingsError, "window=2s is in seconds, but the data has no"),
        ({"window": 8, "hop": 9}, SettingsError, r"hop=9 \(9 steps\) must be at most window"),
        ({"window": 0, "hop": 9}, SettingsError, "hop=9 requires a window"),
        ({"window": 8, "washout": 3}, SettingsError, "washout=3 does not apply"),
        ({"hop": 5000}, DataError, "the hop of 5,000 steps"),
    ],
)
def test_invalid_window_is_rejected(settings, error_class, message):
    with pytest.raises(error_class, match=message):
        fit_small_model(replace(generate_logs(), step_rate=0), **settings)


def test_estimator_uses_windows_only_if_asked_and_scores_each_hop():
    train, test = generate_logs(), generate_logs(1, seed=1)
    classifier = hwrc.ESNClassifier(units=24, tune=False).fit(train.inputs, train.targets)
    assert classifier.model_.window is None
    classifier.set_params(window=40, hop=20).fit(train.inputs, train.targets)
    decisions = run_every_hop(classifier.model_.file, test.inputs[0]).argmax(1)
    expected = np.mean(decisions == test.targets[0][19::20])
    assert classifier.score(test.inputs, test.targets) == expected > 0.8


@pytest.fixture(scope="module")
def calibrated_file():
    logs = generate_logs()
    return calibrate_result(fit_small_model(logs, window=40, hop=20), logs).file


def test_online_readout_adapts_windowed_model_and_drops_its_head(calibrated_file):
    logs, online = generate_logs(3, seed=1), OnlineReadout(calibrated_file)
    for x, y in zip(logs.inputs[:2], logs.targets, strict=False):
        for steps in np.split(np.arange(len(x)), [7, 333]):
            online.update(x[steps], np.array(logs.labels)[2 - y[steps]])
    adapted = online.file()
    decisions = run_every_hop(adapted, logs.inputs[2]).argmax(1)
    assert np.mean(decisions == 2 - logs.targets[2][19::20]) > 0.8
    assert calibrated_file.program.head is not None
    assert (adapted.program.head, adapted.program.adaptation) == (None, None)
    assert "calibration" not in adapted.settings


def test_requantize_keeps_window_and_calibrates_again(calibrated_file):
    file = requantize(calibrated_file, generate_logs(), state_bits=12, readout_bits=12).file
    assert file.program.window == (40, 20)
    assert file.program.head.names == calibrated_file.program.head.names
    assert file.program.head is not calibrated_file.program.head
