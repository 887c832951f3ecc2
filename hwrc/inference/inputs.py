"""Conversion of a caller's `x` to the raw data of a model's input port."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.arrays import (
    images_from_arrays,
    is_pillow_image,
    is_single_series,
    series_from_arrays,
)
from hwrc.data.batches import iterate_batches
from hwrc.data.samples import Inputs
from hwrc.errors import DataError, DataWarning
from hwrc.program import ImageInput, SeriesInput
from hwrc.series_input import find_underscaled_channels, format_clipping_warning

Predictions = np.ndarray | list[np.ndarray]
"""An array, or one array per series if the series differ in length."""


class ClippedInputWarning(UserWarning):
    """Input values were outside of the range that the model's input format can represent."""


class InputScaleWarning(ClippedInputWarning):
    """A channel's values were so much smaller than in training that few bits represent them."""


def count_out_of_range(
    port: ImageInput | SeriesInput, inputs: Inputs, input_floor: Sequence[float] | None
) -> dict[str, int]:
    """Count the values that `port` clips, and the series with a channel below `input_floor`."""
    counts = {"clipped": 0, "underscaled": 0}
    if isinstance(port, SeriesInput):
        for _, batch in iterate_batches(inputs):
            counts["clipped"] += port.count_clipped(batch)
            if input_floor:
                is_underscaled = find_underscaled_channels(batch, input_floor).any(axis=1)
                counts["underscaled"] += int(is_underscaled.sum())
    return counts


def warn_clipped_inputs(count: int, stacklevel: int) -> None:
    """Issue `ClippedInputWarning` if `count` is not 0. `stacklevel` is relative to the caller."""
    if count:
        warnings.warn(format_clipping_warning(count), ClippedInputWarning, stacklevel + 1)


def extract_paths(x: Any) -> list[str | Path]:
    """Return `x` as a list of paths, or an empty list if `x` is data."""
    entries = x if isinstance(x, list | tuple) else [x]
    return list(entries) if all(isinstance(entry, str | Path) for entry in entries) else []


def convert_inputs(
    x: Any, port: ImageInput | SeriesInput, offsets: Sequence[float] = (), stacklevel: int = 3
) -> tuple[Inputs, bool]:
    """Return the samples in `x` in the format of `port`, and whether `x` has no batch axis."""
    if isinstance(port, ImageInput):
        is_single = _is_single_image(x, port)
        pixels = port.validate_batch(images_from_arrays([x] if is_single else x, port=port).inputs)
        if pixels.max() == 1:
            message = "all pixels are 0 or 1 out of 255; if 1 is white, pass a bool array"
            warnings.warn(message, DataWarning, stacklevel=stacklevel + 1)
        return pixels, is_single
    x = subtract_offsets(select_columns(x, port.names), offsets)
    # A row with several values cannot be one step of a one-channel series.
    is_row_per_sample = port.channels == 1 and not hasattr(x, "columns") and _count_columns(x) > 1
    rows: Any = "samples" if is_row_per_sample else "steps"
    samples = series_from_arrays(x, rows=rows)
    DataError.require(
        samples.channel_count == port.channels,
        f"the model takes series of shape [time, {port.channels}], "
        f"not {list(samples.inputs[0].shape)}",
    )
    return samples.inputs, is_single_series(x, rows)


def convert_chunk(
    chunk: Any, port: SeriesInput, offsets: Sequence[float] = ()
) -> tuple[np.ndarray, bool]:
    """Return `chunk` as `[batch, time, channels]`, and whether it has no batch axis."""
    raw = np.asarray(subtract_offsets(select_columns(chunk, port.names), offsets))
    if raw.ndim >= 3:
        return raw, False
    if raw.ndim == 2:
        return raw[None], True
    return raw.reshape((1, raw.size, 1) if port.channels == 1 else (1, 1, raw.size)), True


def subtract_offsets(x: Any, offsets: Sequence[float]) -> Any:
    """Subtract each channel's offset in float64. Input of another shape is left to the checks."""
    if not offsets:
        return x
    if isinstance(x, list | tuple) and x and np.ndim(x[0]):
        return [subtract_offsets(entry, offsets) for entry in x]
    has_channels = len(offsets) == 1 or np.shape(x)[-1:] == (len(offsets),)
    return np.asarray(x, np.float64) - np.squeeze(offsets) if has_channels else x


def _is_single_image(x: Any, port: ImageInput) -> bool:
    is_sequence = isinstance(x, list | tuple) and bool(x)
    if is_pillow_image(x[0] if is_sequence else x):
        return not is_sequence
    shape = (len(x), *np.shape(x[0])) if is_sequence else np.shape(x)
    return len(shape) == 2 or (len(shape) == 3 and (port.channels > 1 or shape == port.type.shape))


def _count_columns(x: Any) -> int:
    """Return the length of the first row if `x` is two-dimensional, and otherwise 0."""
    return len(x[0]) if is_single_series(x) and np.ndim(x) == 2 and len(x) else 0


def select_columns(x: Any, names: tuple[str, ...]) -> Any:
    """Reduce each data frame, mapping or data frame row in `x` to the columns `names`, in order."""
    if not names or isinstance(x, np.ndarray):
        return x
    if isinstance(x, list | tuple):
        return [select_columns(entry, names) for entry in x] if x and hasattr(x[0], "keys") else x
    if not (hasattr(x, "keys") and any(isinstance(key, str) for key in x.keys())):  # noqa: SIM118
        return x
    missing = [name for name in names if name not in x]
    DataError.require(not missing, f"the input lacks the columns {missing} of {list(names)}")
    return x[list(names)] if hasattr(x, "columns") else np.array([x[name] for name in names]).T
