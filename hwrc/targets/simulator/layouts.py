"""The memory layouts of weights and tables for the kernels."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hwrc.program import Hadamard, Range, Ring, Sparse, Table, Weight
from hwrc.targets.simulator.compiler import HAS_AVX512, LANES
from hwrc.targets.simulator.vectors import WINDOW_SIZE

INT16 = Range.signed(16)

DENSE, WINDOWS, RING, HADAMARD = range(4)

PANEL_ROWS = 2 * LANES
"""The number of rows of a dense weight that are multiplied together."""

BLOCK_LINES = 16
"""The number of input vectors (lines) that share each load of a weight."""

_GATHER_COST = 3 if HAS_AVX512 else 10
"""The time for one vector of sparse weights, relative to one vector of dense weights."""


class PackedWeight(NamedTuple):
    """A weight in one of four layouts. A single type minimizes the number of specializations.

    - DENSE: `values` is `[panels, terms, PANEL_ROWS, 2]`, with two neighbouring columns in a term.
    - WINDOWS: `values` and `offsets` are `[slices, terms, LANES, 2]`. A term holds up to two
      weights of each row in its slice, at the columns `starts[slice, term] + offsets`.
    - RING: `values` is `[terms, padded rows]`, and `starts` is where each diagonal begins in x.
    - HADAMARD: `values` holds the signs, padded with zeros to the transform's length, `term_count`.
    """

    layout: int
    rows: int
    columns: int
    term_count: int
    values: np.ndarray
    starts: np.ndarray = np.zeros(0, np.int32)
    offsets: np.ndarray = np.zeros(0, np.uint8)
    gain: int = 1


class ProductWorkspace(threading.local):
    """Thread-local operands and results of one weight, padded to complete SIMD vectors."""

    def __init__(self, matrix: PackedWeight, dtype: DTypeLike) -> None:
        length = round_up(max(matrix.rows, matrix.columns), PANEL_ROWS)
        self.arrays = (
            create_aligned_zeros(
                (BLOCK_LINES, round_up(matrix.columns, PANEL_ROWS) + WINDOW_SIZE), np.int16
            ),
            create_aligned_zeros((BLOCK_LINES, round_up(matrix.rows, PANEL_ROWS)), dtype),
            create_aligned_zeros((2 * length + LANES,), np.int32),
        )
        """The inputs, the sums, and scratch memory for a ring or a transform."""
        self.registers = create_aligned_zeros(self.arrays[1].shape, np.int32)


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def create_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros aligned to a cache line: a vector that crosses one takes twice as long."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def pad_to_panels(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return `values` flattened, aligned, and zero-padded to a multiple of `PANEL_ROWS`."""
    values = np.asarray(values)
    result = create_aligned_zeros((round_up(values.size, PANEL_ROWS),), dtype)
    result[: values.size].reshape(values.shape)[...] = values
    return result


def pack_weight(weight: Weight) -> PackedWeight | None:
    """Return the fastest layout of `weight`, or None if its entries do not fit int16."""
    rows, columns = weight.shape
    if isinstance(weight, Hadamard) and columns < 1 << 16:  # The transform works in int32.
        transform_length = max(weight.transform_length, PANEL_ROWS)
        signs = pad_to_panels(np.pad(weight.signs, (0, transform_length - columns)), np.int16)
        return PackedWeight(HADAMARD, rows, columns, transform_length, signs, gain=int(weight.gain))
    if not weight.range.is_within(INT16):
        return None
    if isinstance(weight, Ring):
        diagonals = pad_to_panels(np.pad(weight.values, [(0, 0), (0, -rows % LANES)]), np.int16)
        starts = -np.array(weight.offsets, np.int32) % np.int32(rows)
        return PackedWeight(RING, rows, columns, len(starts), diagonals, starts)
    if isinstance(weight, Sparse) and (windows := _pack_windows(weight)):
        return windows
    return _pack_dense(weight.to_dense(np.int16))


def _pack_dense(values: np.ndarray) -> PackedWeight:
    rows, columns = values.shape
    extended = np.zeros((round_up(rows, PANEL_ROWS), round_up(columns, 2)), np.int16)
    extended[:rows, :columns] = values
    panels = extended.reshape(len(extended) // PANEL_ROWS, PANEL_ROWS, -1, 2).swapaxes(1, 2)
    return PackedWeight(DENSE, rows, columns, panels.shape[1], pad_to_panels(panels, np.int16))


def _pack_windows(weight: Sparse) -> PackedWeight | None:
    """Return the WINDOWS layout of `weight`, or None if the DENSE layout would be faster."""
    rows, columns = weight.shape
    bounds = np.pad(weight.starts, (0, -rows % LANES), mode="edge")
    cursors, ends = bounds[:-1].reshape(-1, LANES, 1), bounds[1:].reshape(-1, LANES, 1)
    indices, entries = np.append(weight.indices, [0, 0]), np.append(weight.values, [0, 0])
    starts: list[np.ndarray] = []
    offsets, values = [], []
    while (cursors < ends).any():
        if len(starts) * _GATHER_COST > columns // 2:
            return None
        candidates = cursors + np.arange(2)
        is_in_row = candidates < ends
        candidate_columns = np.where(is_in_row, indices[candidates], columns - 1)
        start = candidate_columns.min(axis=(1, 2), keepdims=True)
        is_in_window = is_in_row & (candidate_columns < start + WINDOW_SIZE)
        starts.append(start)
        offsets.append((candidate_columns - start) * is_in_window)
        values.append(entries[candidates] * is_in_window)
        cursors = cursors + is_in_window.sum(axis=2, keepdims=True)
    if not starts:
        return PackedWeight(WINDOWS, rows, columns, 0, np.zeros(0, np.int16))
    return PackedWeight(
        WINDOWS,
        rows,
        columns,
        len(starts),
        pad_to_panels(np.stack(values, axis=1), np.int16),
        pad_to_panels(np.stack(starts, axis=1), np.int32),
        pad_to_panels(np.stack(offsets, axis=1), np.uint8),
    )


def pack_tables(tables: list[Table]) -> tuple[np.ndarray, np.ndarray]:
    """Return int16 `tables` as one int32 array, and each table's `[first entry, low, shift]`.

    An entry's upper half is the next value, so an interpolation needs only one load.
    """
    values = np.concatenate([*(table.values for table in tables), [0]])
    entries = (values[1:] << 16) | (values[:-1] & 0xFFFF)
    first_entries = np.cumsum([0, *(table.values.size for table in tables)])
    descriptors = [(first, t.low, t.shift) for first, t in zip(first_entries, tables, strict=False)]
    return entries.astype(np.int32), np.array(descriptors, np.int64).reshape(-1, 3)
