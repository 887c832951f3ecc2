"""Follows the recipe "add a task": one module, `log_regression.py`, and one registry line."""

import sys

import numpy as np
import pytest

import hwrc
from hwrc.tasks import TASKS
from tests.cli.runner import CommandRunner

INPUTS = np.random.default_rng(0).uniform(-1, 1, 1000)
TARGETS = 100 * np.exp(3 * INPUTS)
TRAIN = "train --data growth.csv --target y --task log-regression --units 16"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "log-regression", "tests.tasks.log_regression:LogRegressionTask")
    # The command reads the choices of --task when its module is imported.
    monkeypatch.delitem(sys.modules, "hwrc.cli.train", raising=False)
    monkeypatch.chdir(tmp_path)
    write_table("growth.csv", TARGETS)
    return CommandRunner()


def write_table(path, targets):
    np.savetxt(path, np.column_stack([INPUTS, targets]), delimiter=",", header="x,y", comments="")


def test_registered_task_works_with_train_eval_run_and_inspect(cli):
    assert "log-regression" in cli.run("train --help").stdout
    result = cli.run_json(f"{TRAIN} -o model.hwrc")
    assert max(result["float"]["relative_error"], result["integer"]["relative_error"]) < 0.05
    assert result["median"]["relative_error"] > 1
    cli.run("export model.hwrc --onnx -o model.onnx")
    for path in ("model.hwrc", "model.onnx"):
        assert cli.run_json(f"inspect {path}")["task"] == "log-regression"
        evaluation = cli.run_json(f"eval {path} --data growth.csv")
        assert evaluation["relative_error"] == result["integer"]["relative_error"]
        assert "relative error for median" in cli.run(f"eval {path} --data growth.csv").stdout
        predictions = np.float32([row[2] for row in cli.run_json(f"run {path} growth.csv")["rows"]])
        np.testing.assert_allclose(predictions[-200:], TARGETS[-200:], rtol=0.15)
        np.testing.assert_array_equal(hwrc.load(path).predict("growth.csv")[:, 0], predictions)


def test_registered_task_validates_training_data(cli):
    write_table("growth.csv", -TARGETS)
    assert "targets must be positive" in cli.expect_error(TRAIN)
