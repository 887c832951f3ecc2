"""Selecting input and target columns, and matching them at prediction."""

import numpy as np
import pandas as pd
import pytest

from hwrc.data import load_dataset, load_inputs
from hwrc.errors import DataError, SettingsError
from tests.data.helpers import (
    FRAME,
    RNG,
    ROWS,
    VALUES,
    create_ports,
    create_series_port,
)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", pd.date_range("2024-01-01", periods=100)),
        ("Unnamed: 0", ROWS),
        ("counter", ROWS % 60 + 7),
        ("Zeit", ROWS * 0.02),
        ("elapsedTime (ms)", np.cumsum(RNG.integers(0, 9, 100))),
        ("t", np.cumsum(RNG.random(100))),
        ("Date", 20240101 + ROWS // 24),
        ("Datum", 20240101 + ROWS // 24),
        ("Zeit", (ROWS / 30).round(3)),
        ("utc", 1.7e9 + np.cumsum(RNG.random(100))),
        ("hour", ROWS % 24),
        ("Min", ROWS * 7 % 60),
        ("subject", ROWS // 30),
        ("copy", FRAME["y"]),
        ("subject_id", ROWS // 30),
        ("spare", np.nan),
        ("Label", ROWS % 2),
    ],
)
def test_dates_times_and_row_numbers_are_not_inputs(name, values, write_csv, read_log):
    dataset = load_dataset(write_csv(FRAME.assign(**{name: values})), target=["y"])
    assert dataset.train.channel_names == ("a", "b")
    assert repr(name) in read_log()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("T", 20 + ROWS // 10 * 0.5),
        ("response_time", RNG.random(100)),
        ("index", RNG.integers(0, 1024, 100)),
        ("HR", 90 + np.rint(8 * np.sin(ROWS / 3))),
        ("Id", RNG.normal(size=100).round(3)),
        ("time", RNG.random(100).round(3)),
        ("constant", 1),
        ("door", ROWS % 3 == 0),
    ],
)
def test_measurements_resembling_timestamps_are_inputs(name, values, write_csv):
    frame = FRAME.assign(**{name: values})
    train = load_dataset(write_csv(frame), target=["y"]).train
    assert train.inputs[0][:, 2].tolist() == frame[name].astype(np.float32).tolist()[:80]


def test_columns_option_selects_inputs(write_csv):
    path = write_csv(FRAME.assign(hour=ROWS % 24))
    assert load_dataset(path, target="y", columns=["Hour", "a"]).train.channel_names == (
        "hour",
        "a",
    )
    with pytest.raises(SettingsError, match="both input and target"):
        load_dataset(path, target="y", columns=["y"])


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        (ROWS % 3 * 5.0, {}, ("0", "5", "10")),
        (np.where(ROWS % 2, "none", "walk"), {}, ("none", "walk")),
        (ROWS % 2 == 0, {}, ("False", "True")),
        (np.where(ROWS % 2, "a", "A"), {}, ("A", "a")),
        (np.where(ROWS % 2, "aa", "Aa"), {"task": "classes"}, ("Aa", "aa")),
        (ROWS % 3 / 2, {}, ()),
        (ROWS % 21, {}, ()),
        (ROWS % 3, {"task": "values"}, ()),
        (ROWS % 2 / 2, {"task": "classes"}, ("0", "0.5")),
    ],
)
def test_target_type_is_inferred_from_values(values, options, labels, write_csv):
    assert (
        load_dataset(write_csv(FRAME.assign(y=values)), target="y", **options).train.labels
        == labels
    )


def test_forecast_inputs_include_past_but_not_future_targets(write_csv):
    dataset = load_dataset(write_csv(FRAME), target=["y"], horizon=5)
    np.testing.assert_array_equal(dataset.train.inputs[0], VALUES[:76])
    np.testing.assert_array_equal(dataset.train.targets[0], VALUES[5:81, 2:])
    np.testing.assert_array_equal(
        dataset.test.targets[0][dataset.test.warmup_steps :], VALUES[81:, 2:]
    )
    assert load_dataset(write_csv(FRAME), horizon=1).train.target_names == ("a", "b", "y")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"target": "z"}, "no column 'z'; its columns are 'a', 'b', 'y'"),
        (FRAME[["y"]], {"target": "y"}, "--horizon"),
        (FRAME, {"horizon": 100}, "100 rows, too few"),
        (FRAME.assign(y=["up", "Up", "on", "up"] * 25), {"target": "y"}, "'Up', 'up'; spell"),
        (FRAME.assign(y=ROWS // 45), {"target": "y"}, "'2' only in the held-out test split"),
        (FRAME.assign(a=[np.inf] * 2 + [1] * 98), {"target": "y"}, "line 2.*inf does not fit"),
        (FRAME.assign(y=1), {"target": "y"}, "only the class '1'"),
        (FRAME.assign(y=[f"id{i}" for i in ROWS]), {"target": "y"}, "100 distinct values"),
        (FRAME.assign(y=[0, 1] * 49 + ["ERR", 0]), {"target": "y"}, "line 100.*'ERR'"),
        (FRAME.assign(y=["p", "q", "p", None] * 25), {"target": "y"}, "line 5.*missing"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_load_dataset_rejects_untrainable_tables(frame, options, message, write_csv):
    with pytest.raises(DataError, match=message):
        load_dataset(write_csv(frame), **options)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "--target.*'a', 'b', 'y'"), ({"horizon": -1}, "--horizon.*-1")]
)
def test_load_dataset_rejects_missing_target_and_negative_horizon(options, message, write_csv):
    with pytest.raises(SettingsError, match=message):
        load_dataset(write_csv(FRAME), **options)


def test_prediction_matches_columns_by_name(write_csv, read_log):
    port = create_series_port(2, ["a", "b"])
    shuffled = FRAME[["y", "b", "a"]].assign(y=np.nan).rename(columns={"b": " B"})
    for path in (write_csv(shuffled), write_csv(FRAME[["a", "b"]], "bare.csv", header=False)):
        np.testing.assert_array_equal(load_inputs([path], port).inputs[0], VALUES[:, :2])
    assert "taking the columns as 'a', 'b'" in read_log()
    with pytest.raises(DataError, match="no column 'b'"):
        load_inputs([write_csv(FRAME[["a", "y"]])], port)
    with pytest.raises(DataError, match="3 input columns, but the model takes 2"):
        load_inputs([write_csv(FRAME, header=False)], port)


def test_separate_test_file_is_matched_by_column_name(write_csv):
    test = load_dataset(
        write_csv(FRAME), write_csv(FRAME[["y", "b", "a"]], "t.csv"), target="y"
    ).test
    np.testing.assert_array_equal(np.hstack(test.inputs + test.targets), VALUES)


def test_headerless_columns_are_selected_by_index(write_csv):
    path = write_csv(FRAME[["y", "a", "b"]], header=False)
    dataset = load_dataset(path, target="0")
    np.testing.assert_array_equal(dataset.train.targets[0], VALUES[:80, 2:])
    for input_path in (path, write_csv(FRAME[["a", "b"]], "inputs.csv", header=False)):
        actual = load_inputs([input_path], create_ports(dataset.train)[0], origin=dataset.origin)
        np.testing.assert_array_equal(actual.inputs[0], VALUES[:, :2])


def test_column_encoding_target_class_is_excluded(write_csv):
    path = write_csv(FRAME.assign(y=np.array(["u", "v", "w"])[ROWS % 3], code=ROWS % 3 * 5))
    assert load_dataset(path, target="y").train.channel_names == ("a", "b")
    assert load_dataset(path, target="y", columns=["a", "code"]).train.channel_count == 2


def test_shuffled_pandas_index_is_excluded(write_file):
    path = write_file("x.csv", FRAME.set_index(ROWS * 37 % 100).to_csv())
    assert load_dataset(path, target="y").train.channel_names == ("a", "b")


@pytest.mark.parametrize("columns", [["Zeit", "a", "b", "y"], ["Zeit", "a", "b"], ["b", "a"]])
def test_headerless_inputs_are_matched_by_training_layout(write_csv, columns):
    frame = FRAME.assign(Zeit=ROWS * 0.02)[["Zeit", "a", "b", "y"]]
    dataset = load_dataset(write_csv(frame, header=False), target=-1, columns=["2", "1"])
    new_path = write_csv(frame[columns][:8], "later.csv", header=False)
    (x,) = load_inputs([new_path], create_ports(dataset.train)[0], origin=dataset.origin).inputs
    np.testing.assert_array_equal(x, VALUES[:8, [1, 0]])


def test_columns_option_expands_globs_and_matrix_names(write_csv, tmp_path):
    path = write_csv(FRAME.set_axis(["acc_x", "acc_y", "y"], axis=1).assign(gyro=-FRAME["a"]))
    assert load_dataset(path, target="y", columns="ACC_*").train.channel_names == ("acc_x", "acc_y")
    np.savez(tmp_path / "x.npz", states=VALUES[:, :2], target=VALUES[:, 2], drive=ROWS % 7)
    train = load_dataset(tmp_path / "x.npz", target="target", columns="states").train
    np.testing.assert_array_equal(train.inputs[0], VALUES[:80, :2])


def test_glob_matches_a_different_column_in_each_file(write_csv, tmp_path):
    for i in range(6):
        frame = (FRAME + i).set_axis([f"X{i}_FE", f"X{i}_DE", "rpm"], axis=1)
        path = write_csv(frame, f"{'ab'[i % 2]}/{'uvwxyz'[i]}.csv")
    dataset = load_dataset(tmp_path, columns="*_DE")
    assert dataset.train.channel_names == ("*_DE",)
    (series,) = load_inputs([path], create_ports(dataset.train)[0], origin=dataset.origin).inputs
    np.testing.assert_allclose(series[:, 0], VALUES[:, 1] + 5, rtol=1e-6)
