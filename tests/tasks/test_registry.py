from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.arrays import series_from_arrays
from hwrc.errors import ModelFileError, SettingsError
from hwrc.program import Output
from hwrc.tasks import (
    TASKS,
    format_score,
    get_output_task,
    get_task,
    load_task,
    load_task_dataset,
    select_scores,
)

CLASS_SAMPLES = series_from_arrays(np.zeros((4, 2, 1)), ["a", "a", "b", "c"], classes=True)
VALUE_SAMPLES = series_from_arrays(np.zeros(4), [1.5, 2.5, 3.5, 4.5])
VALUE_OUTPUT = Output(np.ones(1), np.zeros(1))


@pytest.fixture
def table_path(tmp_path):
    """Write a table whose column `y` is valid as classes and as values."""
    steps = np.arange(600)
    path = tmp_path / "table.csv"
    columns = np.column_stack([np.sin(steps), steps // 7 % 3])
    np.savetxt(path, columns, "%g", ",", header="x,y", comments="")
    return path


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (CLASS_SAMPLES, "classification"),
        (replace(CLASS_SAMPLES, horizon=1), "classification"),
        (VALUE_SAMPLES, "regression"),
        (replace(VALUE_SAMPLES, horizon=1), "forecasting"),
        (replace(VALUE_SAMPLES, horizon=1, task="regression"), "regression"),
    ],
)
def test_get_task_infers_task_unless_samples_name_one(samples, expected):
    assert get_task(samples).name == expected


def test_get_output_task_infers_task_of_version_1_output():
    assert get_output_task(Output.from_labels(("a", "b"), 1)).name == "classification"
    assert get_output_task(VALUE_OUTPUT).name == "regression"
    assert get_output_task(VALUE_OUTPUT, horizon=3).name == "forecasting"


def test_get_output_task_rejects_unregistered_name():
    with pytest.raises(ModelFileError, match=r"'ranking'.*upgrade hwrc"):
        get_output_task(replace(VALUE_OUTPUT, task="ranking"))


@pytest.mark.parametrize("name", [name for name in TASKS if name != "anomaly"])
def test_build_output_records_task_name(name):
    task = load_task(name)
    samples = CLASS_SAMPLES if task.has_classes else VALUE_SAMPLES
    scale = np.ones(task.count_outputs(samples))
    assert task.build_output(samples, scale, task.compute_target_offset(samples)).task == name


@pytest.mark.parametrize(
    ("option", "horizon", "expected"),
    [
        ("classes", 0, "classification"),
        ("classification", 0, "classification"),
        ("values", 0, "regression"),
        ("regression", 0, "regression"),
        ("values", 2, "forecasting"),
        ("forecasting", 2, "forecasting"),
    ],
)
def test_load_task_dataset_sets_task_of_both_splits(table_path, option, horizon, expected):
    dataset = load_task_dataset(table_path, target="y", task=option, horizon=horizon)
    assert dataset.train.task == dataset.test.task == expected
    assert dataset.train.labels == (("0", "1", "2") if expected == "classification" else ())


@pytest.mark.parametrize(
    ("option", "message"), [("forecasting", "requires a horizon"), ("ranking", "got 'ranking'")]
)
def test_load_task_dataset_rejects_invalid_task(table_path, option, message):
    with pytest.raises(SettingsError, match=message):
        load_task_dataset(table_path, target="y", task=option)


def test_select_scores_keeps_only_entries_with_a_metric():
    result = {"path": "nrmse", "float": {"nrmse": 0.11825}, "data": {"name": "x"}}
    assert select_scores(result) == {"float": {"nrmse": 0.11825}}


def test_format_score_uses_the_format_of_the_metric():
    assert format_score({"scored": 9, "accuracy": 0.9825}) == "98.25% accuracy"
    assert format_score({"nrmse": 0.118249}) == "0.1182 NRMSE"
