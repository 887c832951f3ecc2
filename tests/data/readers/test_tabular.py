"""Tables and samples in .npy, .npz, .mat and Parquet files."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from hwrc.data import load_dataset, load_inputs, load_test
from hwrc.data.readers import guards
from hwrc.errors import DataError, LimitError, SettingsError
from tests.data.helpers import (
    FRAME,
    RNG,
    ROWS,
    VALUES,
    assert_samples_equal,
    create_ports,
)
from tests.toolchain import require_module


def save_parquet(path):
    require_module("pyarrow", ".[parquet]")
    FRAME.set_index(pd.date_range("2024-01-01", periods=100)).to_parquet(path)


@pytest.mark.parametrize(
    ("name", "save_file", "target"),
    [
        ("x.npy", lambda path: np.save(path, VALUES), "-1"),
        ("x.npy", lambda path: np.save(path, VALUES.T), "2"),
        ("x.npy", lambda path: np.save(path, np.asfortranarray(VALUES, ">f8")), "2"),
        ("x.npy", lambda path: np.save(path, FRAME.to_records(index=False)), "y"),
        ("x.npy", lambda path: np.save(path, VALUES.astype(str)), "2"),
        ("x.npz", lambda path: np.savez(path, **FRAME, rate=50), "y"),
        ("x.npz", lambda path: np.savez(path, X=VALUES[:, :2], y=VALUES[:, 2]), ()),
        ("x.mat", lambda path: savemat(path, {"u": VALUES[:, :2], "y": VALUES[:, 2]}), ()),
        ("x.mat", lambda path: savemat(path, {"log": FRAME.to_dict("list"), "fs": 5}), "log.y"),
        ("x.parquet", save_parquet, "y"),
    ],
)
def test_binary_formats_match_csv(name, save_file, target, write_csv, tmp_path):
    save_file(tmp_path / name)
    dataset = load_dataset(tmp_path / name, target=target)
    assert_samples_equal(dataset.test, load_dataset(write_csv(FRAME), target="y").test)
    assert_samples_equal(
        dataset.test,
        load_test(tmp_path / name, *create_ports(dataset.train), origin=dataset.origin),
    )


def test_single_series_defaults_to_one_step_forecast(tmp_path):
    np.save(tmp_path / "x.npy", ROWS % 7)
    train = load_dataset(tmp_path / "x.npy").train
    assert (train.horizon, train.labels) == (1, ())
    assert ((train.inputs[0] + 1) % 7 == train.targets[0]).all()


def test_npz_with_x_and_y_loads_as_images_or_series(tmp_path):
    path, labels = tmp_path / "x.npz", ROWS[:20] % 2
    pixels = RNG.integers(0, 256, (20, 8, 8), np.uint8)
    np.savez(path, x_train=pixels, y_train=labels, x_test=pixels[:3], y_test=labels[:3])
    np.testing.assert_array_equal(load_dataset(path).test.inputs[..., 0], pixels[:3])
    np.savez(path, xtrain=pixels, y_train=labels, valX=pixels[:3], y_val=labels[:3])
    np.testing.assert_array_equal(load_dataset(path).test.inputs[..., 0], pixels[:3])
    for shape, expected in [((20, 30, 3), (30, 3)), ((20, 30), (30, 1))]:
        np.savez(path, X=RNG.normal(size=shape), y=labels)
        train = load_dataset(path).train
        assert (len(train), train.inputs[0].shape, train.has_step_targets) == (16, expected, False)
    np.savez(path, X=RNG.normal(size=(20, 30)), y=np.sort(labels))
    with pytest.raises(SettingsError, match="--rows steps or --rows samples"):
        load_dataset(path)
    dataset = load_dataset(path, rows="samples")
    np.save(tmp_path / "new.npy", np.zeros((3, 30)))
    actual = load_inputs(
        [tmp_path / "new.npy"], create_ports(dataset.train)[0], origin=dataset.origin
    )
    assert (len(dataset.train), [x.shape for x in actual.inputs]) == (16, [(30, 1)] * 3)


@pytest.mark.parametrize("name", ["strain", "latest", "test_voltage"])
def test_array_name_containing_split_word_stays_a_column(name, tmp_path):
    np.savez(tmp_path / "x.npz", **FRAME.rename(columns={"a": name}))
    assert load_dataset(tmp_path / "x.npz", target="y").train.channel_names == (name, "b")


def test_one_hot_targets_load_as_classes(tmp_path):
    x = RNG.normal(size=(20, 30, 2))
    np.savez(tmp_path / "hot.npz", X=x, y=np.eye(3)[ROWS[:20] % 3])
    np.savez(tmp_path / "plain.npz", X=x, y=ROWS[:20] % 3)
    assert_samples_equal(
        load_dataset(tmp_path / "hot.npz").test, load_dataset(tmp_path / "plain.npz").test
    )


@pytest.mark.parametrize(
    ("name", "save_file"),
    [
        ("x.csv", lambda path: path.write_text("0\n" * 8000)),
        ("x.npz", lambda path: np.savez_compressed(path, x=np.zeros(2000))),
        ("x.mat", lambda path: savemat(path, {"x": np.zeros(2000)}, do_compression=True)),
    ],
)
def test_size_limit_applies_to_decompressed_size(name, save_file, tmp_path, monkeypatch):
    monkeypatch.setattr(guards, "MAX_FILE_BYTES", 10_000)
    save_file(tmp_path / name)
    with pytest.raises(LimitError, match=r"contains 16(\.1)? kB of data, over the 10 kB"):
        load_dataset(tmp_path / name)


def test_matlab_cell_array_loads_as_ragged_series(tmp_path):
    cells = np.empty(10, object)
    cells[:] = [np.full((5 + i, 2), i) for i in range(10)]
    savemat(tmp_path / "x.mat", {"X": cells, "labels": np.array(["up", "down"] * 5, object)})
    train = load_dataset(tmp_path / "x.mat").train
    assert [train.labels[y] for y in train.targets] == [
        "up" if len(x) % 2 else "down" for x in train.inputs
    ]


def test_corrupt_pickled_or_unsupported_array_files_are_rejected(tmp_path, write_file):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    np.save(tmp_path / "gap.npy", np.where(ROWS == 17, np.nan, ROWS % 3))
    for path, message in [
        (tmp_path / "objects.npy", "cannot read .*objects.npy"),
        (write_file("cut.npy", (tmp_path / "gap.npy").read_bytes()[:200]), "cannot read .*cut.npy"),
        (write_file("x.mat", "not a MATLAB file"), "cannot read .*x.mat"),
        (write_file("x.numbers", "PK"), "save the sheet as CSV"),
        (tmp_path / "gap.npy", "row 17, column 'column 0'"),
    ]:
        with pytest.raises(DataError, match=message):
            load_dataset(path)


def test_struct_with_a_3d_field_loads_as_steps(tmp_path, read_log):
    fields = {"input": VALUES[:, 2], "output": VALUES[:, :2], "pos": np.ones((100, 4, 2))}
    savemat(tmp_path / "x.mat", {"rec": fields})
    train = load_dataset(tmp_path / "x.mat", target="rec.input", rows="steps").train
    np.testing.assert_array_equal(np.hstack(train.inputs + train.targets), VALUES[:80])
    assert "Skipping 'rec.pos'" in read_log()
