"""Read HDF5 files, including MATLAB's version 7.3, as named arrays."""

from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.errors import DataError
from hwrc.extras import import_optional
from hwrc.progress import log_info

_MATLAB_ARRAY_CLASSES = ("double", "single", "logical", "char", "cell", "int", "uint")


def read_hdf5_arrays(path: str, is_matlab: bool = False) -> dict[str, np.ndarray]:
    """Return the datasets in `path` by name. One inside a group is named `group.dataset`."""
    h5py = import_optional("h5py", "hdf5", f"reading {path}")
    with (
        translate_read_errors(path, "an HDF5 file"),
        Path(path).open("rb") as stream,
        h5py.File(stream) as file,
    ):
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)  # Links to other files are not followed.
        DataError.require(
            not any("pandas_type" in item.attrs for item in items.values()),
            f"{path} is in pandas' own HDF5 layout; save the frame with to_parquet or to_csv",
        )
        datasets = {name: x for name, x in items.items() if isinstance(x, h5py.Dataset)}
        for name, dataset in datasets.items():
            DataError.require(
                not dataset.external and not dataset.is_virtual,
                f"{path} stores {name!r} in other files; save it in one file",
            )
        check_data_size(path, sum((x.size or 0) * x.dtype.itemsize for x in datasets.values()))
        read_dataset = _read_matlab_dataset if is_matlab else _read_dataset
        arrays = {}
        for name, dataset in datasets.items():
            # MATLAB keeps the contents of cells and objects in groups such as `#refs#`.
            if name.startswith("#") or not dataset.shape:
                continue
            if (array := read_dataset(dataset, h5py)) is None:
                log_info(f"Skipping {name!r} in {path}: it is not a dense array.")
            else:
                arrays[name.replace("/", ".")] = array
        return arrays


def _read_dataset(dataset: Any, h5py: Any) -> np.ndarray | None:
    """Return the array that `dataset` holds, or `None` if it has no such form."""
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr()[()].astype(str)
    return None if dataset.dtype == object else dataset[()]


def _read_matlab_dataset(dataset: Any, h5py: Any, is_cell_item: bool = False) -> np.ndarray | None:
    """Return a MATLAB variable as version 7 gives it: in its own axis order, and squeezed."""
    matlab_class = np.bytes_(dataset.attrs.get("MATLAB_class", b"")).decode()
    is_array = isinstance(dataset, h5py.Dataset) and matlab_class.startswith(_MATLAB_ARRAY_CLASSES)
    if (
        not is_array
        or dataset.attrs.get("MATLAB_empty")
        or (is_cell_item and matlab_class == "cell")
    ):
        return None
    array = dataset[()].T
    if matlab_class == "char":
        rows = np.ascontiguousarray(array, "<u2")
        return np.array([row.tobytes().decode("utf-16-le").strip() for row in rows]).squeeze()
    if matlab_class == "cell":
        cells = np.empty(array.shape, object)
        for index, reference in np.ndenumerate(array):
            item = _read_matlab_dataset(dataset.file[reference], h5py, is_cell_item=True)
            if item is None:
                return None
            cells[index] = item if item.ndim else item.item()
        return cells.squeeze()
    is_complex = array.dtype.names == ("real", "imag")
    return (array["real"] + 1j * array["imag"] if is_complex else array).squeeze()
