"""Convert the named vectors and matrices of one recording to a table."""

from collections.abc import Mapping

import numpy as np

from hwrc.data.labels import format_names
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.table import Column, Table
from hwrc.errors import DataError
from hwrc.progress import log_info

NamedArrays = Mapping[str, np.ndarray]


def convert_arrays_to_table(path: str, arrays: NamedArrays, options: ReaderOptions) -> Table:
    """Return a table with a column for each vector, record field and matrix column of `arrays`."""
    if len(arrays) == 1 and (array := next(iter(arrays.values()))).dtype.names:
        arrays = {name: array[name] for name in array.dtype.names}
    stacks = [name for name, array in arrays.items() if array.squeeze().ndim > 2]
    if 0 < len(stacks) < len(arrays):
        log_info(f"Skipping {format_names(stacks)} in {path}: a column has at most two axes.")
        arrays = {name: array for name, array in arrays.items() if name not in stacks}
    matrices = {
        name: _orient_matrix(array, f"{path} {name}".strip(), options)
        for name, array in arrays.items()
    }
    row_count = max(map(len, matrices.values()))
    if skipped := [name for name, matrix in matrices.items() if len(matrix) < row_count]:
        log_info(
            f"Skipping {format_names(skipped)} in {path}: the other arrays have {row_count:,} rows."
        )
    matrices = {name: matrix for name, matrix in matrices.items() if name not in skipped}
    names, columns = [], []
    for name, matrix in matrices.items():
        for index, values in enumerate(matrix.T):
            indexed_name = f"{name}[{index}]" if len(matrices) > 1 else ""
            names.append(name if matrix.shape[1] == 1 else indexed_name)
            columns.append(Column.from_array(values))
    return Table.from_columns(path, names, columns)


def _orient_matrix(array: np.ndarray, location: str, options: ReaderOptions) -> np.ndarray:
    """Return `array` as `[time, channels]`, transposed if it is clearly `[channels, time]`."""
    DataError.require(
        array.dtype.kind != "c",
        f"{location} is complex; save its real and imaginary parts as separate channels",
    )
    array = array.squeeze() if array.ndim > 2 else array
    DataError.require(
        array.ndim <= 2 and all(np.ndim(cell) == 0 for cell in array.flat[:1]),
        f"{location} has the shape {list(array.shape)}; a recording is [time] or [time, channels]",
    )
    if array.ndim < 2:
        return array.reshape(-1, 1)
    row_count, column_count = array.shape
    has_channel_rows = (
        row_count in (1, options.channel_count) or column_count > max(16 * row_count, 64)
    ) and column_count > max(4 * row_count, 2 * options.channel_count)
    if options.row_type or not has_channel_rows:
        return array
    if row_count > 1 and not options.has_fixed_inputs:
        log_info(f"Reading {location} as [channels, time]; --rows steps keeps its rows as steps.")
    return array.T
