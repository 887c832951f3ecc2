"""Read MATLAB's `.mat` files."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, matfile_version, whosmat

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.hdf5 import read_hdf5_arrays
from hwrc.errors import DataError
from hwrc.progress import log_info

_ITEM_BYTES = {"int8": 1, "uint8": 1, "logical": 1, "int16": 2, "uint16": 2, "single": 4}


def read_matlab_arrays(path: str) -> dict[str, np.ndarray]:
    """Return the arrays in `path` by name. A struct's fields are named `struct.field`."""
    with translate_read_errors(path, "a MATLAB file"):
        with Path(path).open("rb") as file:
            is_octave_text = file.read(9) == b"# Created"
        DataError.require(
            not is_octave_text,
            f"{path} is in Octave's text format, which is unsupported; save it with -v7",
        )
        if matfile_version(path)[0] == 2:  # Version 7.3.
            return read_hdf5_arrays(path, is_matlab=True)
        sizes = (math.prod(shape) * _ITEM_BYTES.get(dtype, 8) for _, shape, dtype in whosmat(path))
        check_data_size(path, sum(sizes))
        return dict(_flatten_struct(loadmat(path, simplify_cells=True), path))


def _flatten_struct(
    struct: Mapping[str, Any], path: str, prefix: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield `(dotted name, array)` for the nested fields of `struct`, skipping scalars."""
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten_struct(value, path, f"{prefix}{name}.")
        elif name.startswith("__") or np.isscalar(value):
            continue
        elif not isinstance(value, np.ndarray):
            log_info(f"Skipping {prefix + name!r} in {path}: it is not a dense array or a struct.")
        else:
            yield prefix + name, np.strings.strip(value) if value.dtype.kind == "U" else value
