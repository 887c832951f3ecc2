import numpy as np
import pytest
from scipy.io import savemat

from hwrc.data import load_dataset
from hwrc.data.readers.hdf5 import read_hdf5_arrays
from hwrc.data.readers.matlab import read_matlab_arrays
from hwrc.errors import DataError

h5py = pytest.importorskip("h5py")

X = np.random.default_rng(0).normal(size=(100, 3))


def add_matlab_variable(group, name, array, matlab_class="double"):
    """Store `array` as MATLAB does: at least 2-D, with its axes reversed."""
    dataset = group.create_dataset(name, data=np.atleast_2d(array).T)
    dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return dataset


def test_hdf5_datasets_are_inputs_and_targets(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"], file["y"], file["gain"] = X, X[:, :1] ** 2, 2.0
        file["X"].attrs["MATLAB_class"] = "double"  # Only a .mat file has reversed axes.
    train = load_dataset(tmp_path / "a.h5").train
    np.testing.assert_allclose(train.inputs[0], X[:80], 1e-6)
    np.testing.assert_allclose(train.targets[0], X[:80, :1] ** 2, 1e-6)


def test_groups_give_dotted_names_and_strings_are_decoded(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/state"] = ["é", "off"]
    assert read_hdf5_arrays(str(tmp_path / "a.h5"))["run.state"].tolist() == ["é", "off"]


def test_matlab_7_3_equals_the_same_variables_in_version_7(tmp_path):
    words, path = ["walk", "läuft"], tmp_path / "new.mat"
    savemat(
        tmp_path / "old.mat", {"X": X, "rec": {"y": X[:, :1]}, "names": np.array(words, object)}
    )
    with h5py.File(path, "w", userblock_size=512) as file:
        add_matlab_variable(file, "X", X)
        add_matlab_variable(file.create_group("rec"), "y", X[:, :1])
        codes = (np.array(list(map(ord, word)), np.uint16) for word in words)
        cells = [
            add_matlab_variable(file, f"#refs#/{i}", c, "char").ref for i, c in enumerate(codes)
        ]
        add_matlab_variable(file, "names", np.array(cells, h5py.ref_dtype), "cell")
        add_matlab_variable(file, "date", np.arange(6, dtype=np.uint32), "datetime")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    np.testing.assert_equal(
        read_matlab_arrays(str(path)), read_matlab_arrays(str(tmp_path / "old.mat"))
    )


def test_data_in_other_files_is_not_read(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["secret"] = X
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["link"], file["x"] = h5py.ExternalLink(tmp_path / "other.h5", "secret"), X
    assert list(read_hdf5_arrays(str(tmp_path / "a.h5"))) == ["x"]
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file.create_dataset("raw", (8,), "u1", external=[(str(tmp_path / "other.h5"), 0, 8)])
    with pytest.raises(DataError, match="stores 'raw' in other files"):
        read_hdf5_arrays(str(tmp_path / "a.h5"))


def test_pandas_layout_is_rejected(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["df/block0_values"] = X
        file["df"].attrs["pandas_type"] = "frame"
    with pytest.raises(DataError, match="to_parquet"):
        read_hdf5_arrays(str(tmp_path / "a.h5"))
