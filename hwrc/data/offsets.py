"""Detection of constant offsets that would use up the precision of float32."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwrc.data.samples import Samples

_MIN_RANGE_ULPS = 2**12
"""A column whose range spans fewer float32 ULPs than this has its offset removed."""


def find_large_offsets(values: np.ndarray) -> np.ndarray:
    """Return the float64 offset to subtract from each column of `[rows, columns]` before float32.

    It is 0 for a constant column, and for one whose variation float32 resolves to 12 bits or more.
    Otherwise it is the middle of the column's range, rounded to a power of ten above that range.
    NaN values are ignored.
    """
    low = np.fmin.reduce(values, 0, np.float64, initial=np.inf)
    high = np.fmax.reduce(values, 0, np.float64, initial=-np.inf)
    offsets = np.zeros(values.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        centre, extent = low / 2 + high / 2, high - low
        is_large = (extent > 0) & (extent < _MIN_RANGE_ULPS * 2.0**-23 * np.abs(centre))
    for index in np.flatnonzero(is_large):
        offsets[index] = round(float(centre[index]), -int(np.ceil(np.log10(extent[index]))))
    return offsets


def remove_array_offsets(
    samples: Samples, X: Any, y: Any = None, origin: Mapping[str, Any] | None = None
) -> tuple[Samples, dict[str, list[float]]]:
    """Return the series `samples`, converted again from `X` and `y` without their large offsets.

    Also return those offsets under their keys in a data origin. If `origin` is set, its offsets
    are used. `y` is ignored if it holds classes.
    """
    offsets: dict[str, list[float]] = {}
    columns: list[tuple[str, str, Any]] = [("inputs", "input_offsets", X)]
    if y is not None and not samples.labels:
        columns.append(("targets", "target_offsets", y))
    for field_name, key, source in columns:
        converted = getattr(samples, field_name)
        blocks = converted if isinstance(converted, list) else [converted]
        if not (_may_have_offset(blocks) if origin is None else origin.get(key)):
            continue
        parts = source if isinstance(source, list | tuple) else [source]
        rows = np.concatenate([np.asarray(part, np.float64).ravel() for part in parts])
        rows = rows.reshape(-1, blocks[0].shape[1])
        offset = find_large_offsets(rows) if origin is None else np.array(origin[key])
        if offset.any():
            offsets[key] = offset.tolist()
            blocks = np.split(
                (rows - offset).astype(np.float32), np.cumsum([*map(len, blocks)])[:-1]
            )
            changes: dict[str, Any] = {
                field_name: blocks if isinstance(converted, list) else blocks[0]
            }
            samples = replace(samples, **changes)
    return samples, offsets


def _may_have_offset(blocks: Sequence[np.ndarray]) -> bool:
    """Return whether a column of the first float32 block varies so little that it may have one."""
    rows = blocks[0][:4096].astype(np.float64)
    return bool((np.ptp(rows, 0) < 2 * _MIN_RANGE_ULPS * 2.0**-23 * np.abs(rows[0])).any())
