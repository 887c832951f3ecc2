"""Degenerate training data gives a correct result or a clear message, in Python and the CLI."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hwrc
from hwrc import DataWarning
from hwrc.cli import main
from hwrc.data.tasks import narma10
from hwrc.errors import DataError
from hwrc.inference import ClippedInputWarning
from tests.training.series import generate_waves

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SMALL_MODEL = {"units": 24, "tune": False}
NARMA = narma10(1000)
U, Y = NARMA.inputs[0][:, 0], NARMA.targets[0][:, 0]
TABLE_OPTIONS = "--data t.csv --target y --units 24 --no-tune"


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(line, exit_code=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout or "{}"), result.stderr


def write_table(path="t.csv", **columns):
    frame = pd.DataFrame(columns)
    frame.to_csv(path, index=False)
    return frame


def write_recordings(directory, samples, classes):
    for i, (x, target) in enumerate(zip(samples.inputs, samples.targets, strict=True)):
        if target in classes:
            path = Path(directory, samples.labels[target], f"{i}.csv")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_table(path, a=x[:, 0], b=x[:, 1])


@pytest.mark.parametrize("estimator", [hwrc.ESNRegressor, hwrc.R2SPRegressor])
def test_estimator_warns_about_constant_channel_and_ignores_it(estimator):
    frame = pd.DataFrame({"u": U, "volts": 3.3})
    with pytest.warns(DataWarning, match="one value in channel 'volts'") as caught:
        model = estimator(**SMALL_MODEL).fit(frame, Y)
    assert caught[0].filename == __file__
    assert model.score(frame[50:], Y[50:]) > 0.3
    np.testing.assert_array_equal(model.predict(frame.assign(volts=3.7)), model.predict(frame))


@pytest.mark.parametrize("model", ["esn", "crossbar", "delay"])
def test_train_command_warns_about_constant_channel_and_ignores_it(model):
    write_table(u=U, volts=3.3, y=Y)
    write_table("later.csv", u=U, volts=3.7)
    line = f"train --data t.csv --target y --units 24 --model {model} -o m.hwrc"
    assert "'volts'" in run_command(line)[1]
    predictions = [run_command(f"run m.hwrc {name}")[0]["rows"] for name in ("t.csv", "later.csv")]
    assert [[row[-1] for row in rows] for rows in predictions[1:]] == [
        [row[-1] for row in predictions[0]]
    ]


def test_constant_input_predicts_target_mean():
    with pytest.warns(DataWarning, match="every input channel is constant"):
        model = hwrc.ESNRegressor(**SMALL_MODEL).fit(np.full(1000, 5.0), Y)
    np.testing.assert_allclose(model.predict(np.full(99, 5.0)), Y.mean(), atol=0.01)
    write_table(u=5.0, y=Y)
    result, stderr = run_command(f"train {TABLE_OPTIONS}")
    assert "every input channel is constant" in stderr
    assert result["integer"]["nrmse"] == pytest.approx(1, abs=0.1)


def test_offset_already_lost_to_float32_warns():
    with pytest.warns(DataWarning, match="subtract its offset"):
        hwrc.ESNRegressor(**SMALL_MODEL).fit(np.float32(1e9) + U, Y)


def test_estimator_removes_large_float64_offset_and_restores_it_in_predictions():
    hertz = 1e7 + 0.4 * np.sin(np.arange(600) / 5)
    model = hwrc.ESNRegressor(horizon=1, **SMALL_MODEL).fit(hertz[:500])
    origin = model.model_.settings["data"]
    assert origin["input_offsets"] == origin["target_offsets"] == [1e7]
    np.testing.assert_allclose(model.predict(hertz)[100:-1], hertz[101:], atol=0.01, rtol=0)
    assert model.score(hertz) > 0.99


def test_rare_large_values_are_kept_if_validation_predicts_them():
    x = np.random.default_rng(0).normal(0, 0.01, 1500)
    x[100:1500:200] = 5
    model = hwrc.ESNRegressor(**SMALL_MODEL).fit(x[:1200], 2 * x[:1200])
    assert model.score(x[1200:], 2 * x[1200:]) > 0.95


def test_single_class_is_rejected():
    with pytest.raises(DataError, match="one class"):
        hwrc.ESNClassifier(**SMALL_MODEL).fit(generate_waves().inputs, ["idle"] * 36)
    write_recordings("one", generate_waves(), [0])
    assert "at least two" in run_command("train --data one", 1)[1]
    write_table(u=U, y="idle")
    assert "only the class" in run_command(f"train {TABLE_OPTIONS}", 1)[1]


def test_class_missing_from_test_split_keeps_label_indices():
    train, test = generate_waves(60), generate_waves(seed=1)
    write_recordings("train", train, [0, 1, 2])
    write_recordings("test", test, [0, 1])
    result, _ = run_command("train --data train --test test --units 64 --no-tune -o m.hwrc")
    assert result["labels"] == ["fast", "middle", "slow"]
    assert result["confusion"] == [[0, 0, 0], [0, 12, 0], [0, 0, 12]]
    assert run_command("eval m.hwrc --data test")[0]["accuracy"] == 1
    model = hwrc.ESNClassifier(units=64, tune=False).fit(train.inputs, train.targets)
    assert model.score(test.inputs[2::3], test.targets[2::3]) == 1


def test_class_with_one_example_warns():
    with pytest.warns(DataWarning, match="only one example of class 'rare'"):
        hwrc.ESNClassifier(**SMALL_MODEL).fit(generate_waves().inputs, ["rare"] + ["usual"] * 35)


def test_series_shorter_than_washout_are_skipped_or_rejected():
    estimator = hwrc.ESNRegressor(washout=50, **SMALL_MODEL)
    with pytest.warns(DataWarning, match="skipped 1 of 2 series"):
        estimator.fit(np.split(U[:, None], [30]), np.split(Y, [30]))
    assert estimator.score(U, Y) > 0.2
    assert estimator.predict(U[:3]).shape == (3,)
    with pytest.raises(DataError, match="shorter washout"):
        estimator.fit(U[:50], Y[:50])
    write_table(u=U[:60], y=Y[:60])
    assert "shorter washout" in run_command(f"train {TABLE_OPTIONS} --washout 50", 1)[1]


def test_out_of_range_input_is_clipped_and_counted():
    model, extreme = hwrc.ESNRegressor(**SMALL_MODEL).fit(U, Y), U.copy()
    extreme[[100, 200]] = 1e30, -1e30
    with pytest.warns(ClippedInputWarning, match="clipped 2 input values"):
        predictions = model.predict(extreme)
    np.testing.assert_allclose(predictions[400:], model.predict(U)[400:], atol=1e-3)
    model.model_.save("m.hwrc")
    write_table(u=extreme)
    assert "clipped 2 input values" in run_command("run m.hwrc t.csv")[1]


@pytest.mark.parametrize("column", [0, 1], ids=["input", "target"])
def test_training_outlier_is_clipped_with_small_accuracy_loss(column):
    clean = hwrc.ESNRegressor(**SMALL_MODEL).fit(U, Y).score(U[50:], Y[50:])
    data = np.stack([U, Y])
    data[column, 500] = -999_999
    with pytest.warns(DataWarning, match="clipped 1 outlier"):
        model = hwrc.ESNRegressor(**SMALL_MODEL).fit(*data)
    assert model.score(U[50:], Y[50:]) > clean - 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--units 8193", "from 1 to 8192"),
        ("--units 5000 --squares", "10,000 features, and the limit is 8,192"),
        ("--units 8000", "which this process cannot allocate"),
    ],
)
def test_oversized_model_is_rejected_before_torch_import_under_2_gb_limit(options, message):
    write_table(u=U, y=Y)
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2); "
        "sys.modules['torch'] = None; from hwrc.cli import main; main()"
    )
    line = f"train --data t.csv --target y {options}".split()
    result = subprocess.run([sys.executable, "-c", script, *line], capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]


def test_run_rejects_recording_too_short_for_classifier():
    write_recordings("train", generate_waves(60), [0, 1, 2])
    run_command("train --data train --units 64 --no-tune -o m.hwrc")
    write_table("short.csv", a=[0.1, 0.2], b=[0.0, 0.1])
    assert (
        "short.csv has 2 steps, but the model requires" in run_command("run m.hwrc short.csv", 1)[1]
    )
    assert len(run_command("run m.hwrc train/slow/0.csv")[0]["rows"]) == 1
