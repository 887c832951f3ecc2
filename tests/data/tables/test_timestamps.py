"""The step rate of a data set: from timestamps, from audio or from `sample_rate`."""

import numpy as np
import pandas as pd
import pytest
import soundfile

from hwrc.data import load_dataset
from hwrc.errors import SettingsError
from tests.data.helpers import (
    FRAME,
    ROWS,
    VALUES,
)


def format_dates(interval, date_format):
    return pd.date_range("2024-01-01 11:59", periods=100, freq=interval).strftime(date_format)


@pytest.mark.parametrize(
    ("name", "timestamps", "expected_rate"),
    [
        ("Time (s)", ROWS * 0.02, 50),
        ("time_ms", ROWS * 20, 50),
        ("elapsedTime [µs]", ROWS * 125, 8000),
        ("millis", np.floor(ROWS * 1.5), 1000 / 1.5),
        ("millis", ROWS * 20 + 5000 * (ROWS > 40), 50),
        ("millis", ROWS % 60 * 20, 50),
        ("timestamp", 1.7e9 + ROWS * 4, 0.25),
        ("timestamp", 1_700_000_000_000 + ROWS * 10, 100),
        ("time", 1_700_000_000 * 10**9 + ROWS * 10**7, 100),
        ("date", format_dates("h", "%Y-%m-%d %H:%M:%S"), 1 / 3600),
        ("date", format_dates("D", "%d/%m/%Y"), 1 / 86400),
        ("when", format_dates("min", "%m/%d/%y %I:%M %p"), 1 / 60),
        ("when", format_dates("50ms", "%Y-%m-%dT%H:%M:%S.%f+02:00"), 20),
        ("when", format_dates("50ms", "%H:%M:%S.%f"), 20),
        ("time", [f"10:00:0{i // 50}:{i % 50 * 20}" for i in ROWS], 50),
        ("time", [f"0{i // 60}:{i % 60:02}" for i in ROWS], 0),
        ("time", ROWS * 20, 0),
        ("date", format_dates("D", "%Y%m%d"), 1 / 86400),
        ("latency (ms)", ROWS * 20, 0),
        ("s", ROWS, 0),
        ("time (s)", ROWS // 10, 10),
        ("time (s)", np.cumsum(np.where(ROWS % 3, 1, 10)), 0),
    ],
)
def test_timestamps_set_step_rate_only_if_unit_is_evident(
    name, timestamps, expected_rate, write_csv
):
    dataset = load_dataset(write_csv(FRAME.assign(**{name: timestamps})), target="y")
    assert dataset.train.step_rate == pytest.approx(expected_rate, rel=0.005)
    assert dataset.origin["step_rate"] == dataset.test.step_rate == dataset.train.step_rate
    assert dataset.train.sample_rate == 0


@pytest.mark.parametrize(("second_interval", "expected_rate"), [(20, 50), (10, 0)])
def test_recordings_must_agree_on_step_rate(second_interval, expected_rate, write_csv, tmp_path):
    for index, interval in enumerate([20, second_interval] * 2):
        write_csv((FRAME + index).assign(millis=ROWS * interval), f"{index % 2}/{index}.csv")
    assert load_dataset(tmp_path).train.step_rate == expected_rate


def test_sample_rate_option_sets_step_rate_without_marking_audio(write_csv, tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    for path in (write_csv(FRAME.assign(millis=ROWS)), tmp_path / "x.npy"):
        dataset = load_dataset(path, path, horizon=1, sample_rate=12.5)
        assert dataset.origin["step_rate"] == dataset.test.step_rate == 12.5
        assert dataset.train.sample_rate == dataset.test.sample_rate == 0


def test_audio_step_rate_is_its_integer_sample_rate(tmp_path):
    for index in range(4):
        (tmp_path / str(index % 2)).mkdir(exist_ok=True)
        soundfile.write(tmp_path / str(index % 2) / f"{index}.wav", VALUES[index:, 0] / 8, 16000)
    assert load_dataset(tmp_path).origin["step_rate"] == 16000
    train = load_dataset(tmp_path, sample_rate=8000.0).train
    assert (train.sample_rate, train.step_rate) == (8000, 8000)
    with pytest.raises(SettingsError, match=r"must be an integer.*got 8,000\.5"):
        load_dataset(tmp_path, sample_rate=8000.5)


@pytest.mark.parametrize(("data", "rate"), [("digits", 50), ("narma10", -1), ("narma10", np.nan)])
def test_invalid_sample_rate_option_is_rejected(data, rate):
    with pytest.raises(SettingsError, match="--sample-rate"):
        load_dataset(data, sample_rate=rate)


def test_table_step_rate_may_exceed_audio_limit(write_csv):
    path = write_csv(FRAME.assign(time_ns=ROWS * 10))
    assert load_dataset(path, path, target="y").test.step_rate == 1e8
