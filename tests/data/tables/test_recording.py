"""Row order, repeats, gaps, groups and missing values of a recording."""

import numpy as np
import pandas as pd
import pytest

from hwrc.data import load_dataset, load_inputs, load_test
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.predictions import is_prediction_file
from hwrc.data.readers.tabular import read_table_files
from hwrc.errors import DataError
from tests.data.helpers import FRAME, ROWS, VALUES, assert_samples_equal, create_ports

STEPS = np.arange(300)
LOG = pd.DataFrame({"millis": STEPS * 20, "v": np.sin(STEPS / 5).round(4)})


@pytest.fixture
def read_frame(write_csv):
    """Return a function that reads a data frame as `load_dataset` does, without a split."""
    return lambda frame, **options: read_table_files(
        [str(write_csv(frame))], ReaderOptions(**options)
    )


@pytest.mark.parametrize(
    ("date_format", "interval"),
    [
        *((x, "D") for x in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%m/%d/%y %H:%M", "%Y%m%d")),
        *((x, "D") for x in ("%d-%b-%Y", "%B %d, %Y", "%y-%m-%d", "%a %d %b %Y")),
        *((x, "MS") for x in ("%Y-%m", "%b %Y")),
        ("%Y", "YS"),
        ("%m/%d/%Y %I:%M %p", "6h"),
        ("%Y-%m-%d %H:%M:%S.%f", "50ms"),
    ],
)
def test_newest_first_is_reversed_and_shuffled_forecast_is_rejected(
    date_format, interval, read_frame
):
    dates = pd.date_range("2023-11-20", periods=100, freq=interval).strftime(date_format)
    frame = FRAME.assign(date=dates.str.replace(r"(:\d\d\.\d+?)0+$", r"\1", regex=True))
    for rows in (ROWS, ROWS[::-1]):
        np.testing.assert_array_equal(read_frame(frame.iloc[rows], horizon=1).inputs, [VALUES[:-1]])
    with pytest.raises(DataError, match="out of order"):
        read_frame(frame.iloc[ROWS * 51 % 100], horizon=1)


def test_unix_times_are_reversed_or_rejected_and_never_inputs(read_frame):
    frame = FRAME.assign(ts=1_700_000_000 + 3600 * ROWS)
    np.testing.assert_array_equal(read_frame(frame[::-1], horizon=1).inputs, [VALUES[:-1]])
    with pytest.raises(DataError, match="out of order, according to column 'ts'"):
        read_frame(frame[["ts", "y"]].iloc[ROWS * 51 % 100])


def test_one_sorted_date_column_is_sufficient(read_frame):
    days = pd.date_range("2024-01-01", periods=100)
    frame = FRAME.assign(delivered=days[ROWS * 51 % 100], date=days)
    np.testing.assert_array_equal(read_frame(frame, horizon=1).inputs, [VALUES[:-1]])


@pytest.mark.parametrize("has_date", [False, True])
def test_time_of_day_continues_past_midnight(has_date, read_frame):
    times = pd.date_range("2024-01-01 20:00", periods=100, freq="h")
    frame = FRAME.assign(Time=times.strftime("%H:%M:%S"))
    samples = read_frame(
        frame.assign(Date=times.strftime("%d/%m/%Y")) if has_date else frame, horizon=1
    )
    assert (len(samples), samples.step_rate) == (1, pytest.approx(1 / 3600, rel=1e-4))


def test_no_forecast_spans_a_gap(read_frame, read_log):
    samples = read_frame(LOG.drop([*range(100, 110), *range(113, 200)]), horizon=5)
    values = LOG["v"].to_numpy(np.float32)[:, None]
    np.testing.assert_array_equal(samples.inputs, [values[:95], values[200:295]])
    np.testing.assert_array_equal(samples.targets, [values[5:100], values[205:]])
    assert samples.step_rate == 50
    assert "Dropping 3 rows" in read_log()


def test_small_jitter_is_not_a_gap(read_frame):
    jitter = np.random.default_rng(0).integers(-4, 5, 300)
    assert len(read_frame(LOG.assign(millis=LOG["millis"] + jitter), horizon=1)) == 1


def test_frequent_gaps_need_the_missing_option(read_frame):
    frame = LOG.drop(STEPS[3:-3:7])
    with pytest.raises(DataError, match=r"line 5 follows one of 42 gaps.*--missing interpolate"):
        read_frame(frame, horizon=1)
    samples = read_frame(frame, horizon=1, missing="interpolate")
    np.testing.assert_allclose(samples.targets[0][:, 0], LOG["v"][1:], atol=0.03)
    held = frame["v"].reindex(STEPS).ffill().to_numpy(np.float32)
    np.testing.assert_array_equal(samples.inputs[0][:, 0], held[:-1])
    assert samples.step_rate == 50
    assert list(map(len, read_frame(frame, horizon=1, missing="drop").inputs)) == [len(frame) - 1]


def test_repeated_span_is_rejected_and_duplicate_rows_are_skipped(read_frame, read_log):
    with pytest.raises(DataError, match=r"line 202.*repeat earlier rows"):
        read_frame(pd.concat([LOG[:200], LOG[100:]]), horizon=1)
    doubled = read_frame(LOG.iloc[np.sort([*STEPS, 7, 90])], horizon=1)
    assert_samples_equal(doubled, read_frame(LOG, horizon=1))
    assert "2 duplicate rows" in read_log()


def test_interleaved_sensors_need_the_group_option(read_frame):
    frame = pd.concat([LOG.assign(sensor="A"), LOG.assign(sensor="B", v=-LOG["v"])]).sort_index(
        kind="stable"
    )
    with pytest.raises(DataError, match="--group sensor"):
        read_frame(frame, horizon=1)
    samples = read_frame(frame, horizon=1, group="sensor")
    np.testing.assert_array_equal(samples.inputs[0], -samples.inputs[1])
    assert (samples.groups.tolist(), len(samples.inputs[0])) == ([0, 1], 299)


@pytest.mark.parametrize(("row_type", "groups"), [(None, [0, 1, 2, 3]), ("samples", ROWS // 25)])
def test_subject_column_takes_precedence_as_group(row_type, groups, write_csv):
    frame = FRAME.assign(session=ROWS // 10, subject_id=ROWS // 25 + 7)
    path = write_csv(frame)
    samples = load_dataset(path, path, target="y", rows=row_type).train
    assert (samples.groups.tolist(), samples.group_name) == (list(groups), "subject")


@pytest.mark.parametrize("columns", [["v"], ["v", "w"]])
def test_empty_rows_without_timestamps_are_missing_values(columns, write_file):
    frame = LOG.assign(w=-LOG["v"])[columns]
    lines = frame.to_csv(index=False).split("\n")
    lines[151] = "," * (len(columns) - 1)
    path = write_file("x.csv", "\n".join(lines))
    with pytest.raises(DataError, match=r"line 152, column 'v'.*--missing"):
        load_dataset(path, horizon=1)
    dataset = load_dataset(path, path, horizon=1, missing="interpolate")
    np.testing.assert_allclose(dataset.train.targets[0], frame[1:], atol=0.03)
    (series,) = load_inputs([path], create_ports(dataset.train)[0], origin=dataset.origin).inputs
    assert len(series) == 300
    train = load_dataset(path, path, horizon=1, missing="drop").train
    assert list(map(len, train.inputs)) == [149, 148]


@pytest.mark.parametrize("target", [(), ("v",)])
def test_interpolated_forecast_inputs_never_reveal_a_later_value(target, write_csv, read_log):
    frame = LOG.assign(v=LOG["v"].where(STEPS % 4 != 1))
    path = write_csv(frame)
    dataset = load_dataset(path, path, target=target, horizon=1, missing="interpolate")
    expected = frame[["v"]].ffill().to_numpy(np.float32)
    np.testing.assert_array_equal(dataset.train.inputs[0], expected[:-1])
    assert "25.0% of the targets" in read_log()
    samples = load_inputs([path], create_ports(dataset.train)[0], origin=dataset.origin)
    np.testing.assert_array_equal(samples.inputs[0], expected)


def test_empty_row_between_consecutive_timestamps_is_skipped(write_file, read_log):
    path = write_file("x.csv", LOG.to_csv(index=False).replace("\n200,", "\n,\n200,"))
    assert list(map(len, load_dataset(path, path, horizon=1).train.inputs)) == [299]
    assert "1 empty row" in read_log()


def test_missing_target_is_dropped_not_interpolated(read_frame, read_log):
    frame = FRAME.assign(y=FRAME["y"].where(ROWS != 99))
    samples = read_frame(frame, target_names=("y",), missing="interpolate")
    np.testing.assert_array_equal(samples.targets, [VALUES[:99, 2:]])
    assert "Dropping 1 row" in read_log()


def test_integer_forecast_is_a_regression(read_frame):
    frame = pd.DataFrame({"temperature": np.rint(20 + 5 * LOG["v"]).astype(int)})
    assert read_frame(frame, target_names=("temperature",), horizon=1).labels == ()


def test_large_offset_is_removed_in_float64_and_reused(write_file):
    text = "hz\n" + "".join(f"{1e7 + 0.4 * v:.4f}\n" for v in LOG["v"])
    dataset = load_dataset(write_file("x.csv", text), horizon=1)
    assert dataset.origin["input_offsets"] == dataset.origin["target_offsets"] == [1e7]
    np.testing.assert_allclose(dataset.train.inputs[0][:9, 0], 0.4 * LOG["v"][:9], atol=1e-4)
    other = write_file("other.csv", "hz\n" + "10000002.25\n10000002.5\n" * 9)
    samples = load_test(other, *create_ports(dataset.train), origin=dataset.origin)
    assert (samples.inputs[0][0, 0], samples.targets[0][0, 0]) == (2.25, 2.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("input,step,v\nseries/0.csv,0,1.5\n", True),
        ('input,label\n"a,b.npz[3]",cat\n', True),
        ("input,output\n1.5e3,2\n", False),
    ],
)
def test_prediction_file_is_recognized_by_its_sources(text, expected, write_file):
    assert is_prediction_file(str(write_file("x.csv", text))) == expected


@pytest.mark.parametrize("name", ["created_at", "loggingTime(s)"])
def test_newest_first_unix_times_are_reversed_under_any_name(name, read_frame):
    frame = FRAME.assign(**{name: 1_700_000_000 + 60 * ROWS})
    np.testing.assert_array_equal(read_frame(frame[::-1], horizon=1).inputs, [VALUES[:-1]])


@pytest.mark.parametrize(
    ("name", "kind"), [("speaker", "speaker"), ("person_id", "person"), ("subj", "subject")]
)
def test_group_column_names_match_those_of_paths(name, kind, read_frame):
    samples = read_frame(FRAME.assign(**{name: ROWS // 25}), target_names=("y",))
    assert (samples.group_name, len(samples), samples.channel_names) == (kind, 4, ("a", "b"))


def test_integer_measurement_named_user_is_an_input(read_frame):
    frame = FRAME.assign(user=np.random.default_rng(0).integers(0, 5, 100))
    samples = read_frame(frame, target_names=("y",))
    assert (samples.groups, samples.channel_names) == (None, ("a", "b", "user"))
