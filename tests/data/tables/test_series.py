"""Tables with one series per row."""

import numpy as np
import pandas as pd
import pytest

from hwrc.data import load_dataset, load_inputs, load_test
from hwrc.errors import DataError, SettingsError
from tests.data.helpers import (
    FRAME,
    RNG,
    ROWS,
    VALUES,
    create_ports,
)


@pytest.mark.parametrize("classes", [ROWS % 2, ROWS // 50])
def test_ambiguous_wide_table_requires_rows_option(classes, write_csv):
    path = write_csv(pd.DataFrame(RNG.normal(size=(100, 64))).add_prefix("v").assign(y=classes))
    with pytest.raises(SettingsError, match="--rows steps or --rows samples"):
        load_dataset(path, target="y")
    assert load_dataset(path, target="y", rows="steps").train.channel_count == 64


def test_rows_samples_reads_one_series_per_row(write_csv):
    path = write_csv(FRAME.assign(kind=ROWS % 2, id=ROWS)[["id", "a", "b", "y", "kind"]])
    dataset = load_dataset(path, target="kind", rows="samples")
    actual = load_inputs([path], create_ports(dataset.train)[0], origin=dataset.origin)
    np.testing.assert_array_equal(np.stack(actual.inputs)[..., 0], VALUES)
    assert (len(dataset.train), dataset.train.labels) == (80, ("0", "1"))


def test_step_columns_are_matched_by_name(write_csv):
    wide_frame = pd.DataFrame(
        RNG.normal(size=(20, 12)).round(3), columns=[f"v{i}" for i in range(12)]
    )
    dataset = load_dataset(
        write_csv(wide_frame.iloc[:, :10].assign(y=ROWS[:20] % 2)), target="y", rows="samples"
    )

    def load_frame(frame):
        new_path = write_csv(frame, "later.csv")
        return np.array(
            load_inputs([new_path], create_ports(dataset.train)[0], origin=dataset.origin).inputs
        )

    for steps in (6, 10, 12):
        subset = wide_frame.iloc[:, :steps]
        expected = subset.to_numpy(np.float32)[..., None]
        np.testing.assert_array_equal(
            load_frame(subset.iloc[:, ::-1].assign(weight=70.5)), expected
        )
    with pytest.raises(DataError, match="no column 'v3'"):
        load_frame(wide_frame.drop(columns="v3"))


@pytest.mark.parametrize(("has_header", "target"), [(True, "V8"), (False, -1)])
def test_index_and_target_columns_are_not_steps(write_file, has_header, target):
    wide_frame = pd.DataFrame(
        RNG.normal(size=(20, 9)).round(3), columns=[f"V{i}" for i in range(9)]
    )
    dataset = load_dataset(
        write_file("x.csv", wide_frame.to_csv(header=has_header)), target=target, rows="samples"
    )
    assert dataset.train.inputs[0].shape == (8, 1)
    port, output = create_ports(dataset.train)
    for frame in (wide_frame[:3], wide_frame[:3].drop(columns="V8")):
        new_path = write_file("later.csv", frame.to_csv(header=has_header))
        x = np.array(load_inputs([new_path], port, origin=dataset.origin).inputs)
        np.testing.assert_array_equal(x[..., 0], wide_frame.to_numpy(np.float32)[:3, :8])
    with pytest.raises(DataError, match=r"no column 'V8'|needs the target"):
        load_test(new_path, port, output, origin=dataset.origin)


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_padded_rows_exclude_target_at_any_column_count(tmp_path, suffix):
    def save_rows(name, rows):
        path = tmp_path / (name + suffix)
        np.save(path, rows) if suffix == ".npy" else np.savetxt(path, rows, "%g", ",")
        return path

    rows = np.column_stack([ROWS[:20] % 2, RNG.normal(size=(20, 9)).round(3)])
    rows[1:, -1] = np.nan
    dataset = load_dataset(save_rows("x", rows), target=0, rows="samples")
    samples = load_test(
        save_rows("later", rows[1:]),
        *create_ports(dataset.train),
        origin=dataset.origin,
        include_training=True,
    )
    np.testing.assert_array_equal(np.array(samples.inputs)[..., 0], rows[1:, 1:-1].astype("f4"))


def test_padded_rows_without_their_target_column_are_rejected(write_csv):
    rows = pd.DataFrame(np.column_stack([ROWS[:20] % 2, RNG.normal(size=(20, 9)).round(3)]))
    rows.iloc[1:, -1] = np.nan
    dataset = load_dataset(write_csv(rows, header=False), target=0, rows="samples")
    path = write_csv(rows.iloc[:, 1:], "new.csv", header=False)
    with pytest.raises(DataError, match="keep the target's column"):
        load_inputs([path], create_ports(dataset.train)[0], origin=dataset.origin)


def test_header_of_wavelengths_is_found_by_the_target_name(write_csv):
    frame = pd.DataFrame(RNG.normal(size=(20, 9)).round(2), columns=range(400, 490, 10))
    path = write_csv(frame.assign(label=np.where(ROWS[:20] % 2, "oak", "ash")))
    dataset = load_dataset(path, target="label", rows="samples")
    for new_path in (path, write_csv(frame, "new.csv")):
        samples = load_inputs([new_path], create_ports(dataset.train)[0], origin=dataset.origin)
        np.testing.assert_array_equal(np.array(samples.inputs)[..., 0], frame.to_numpy(np.float32))
