"""Convert in-memory arrays to `Samples`.

Class indices follow `np.unique(y)`, so `np.unique(y)[index]` is the caller's original label.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwrc.data.labels import encode_values
from hwrc.data.readers.options import RowType
from hwrc.data.samples import Samples
from hwrc.errors import DataError, prefix_errors
from hwrc.program.ports import ImageInput

BINARY_PIXELS_MESSAGE = (
    "the pixels are all 0 or 1 out of 255; multiply them by 255, or pass a bool array"
)


def images_from_arrays(X: Any, y: Any = None, port: ImageInput | None = None) -> Samples:
    """Convert `X` to uint8 images, with one class label each if `y` is given.

    `X` is `[count, height, width]`, or has 1 or 3 channels on its second or last axis. Pixels are
    integers from 0 to 255, or floats from 0 to 1. A list of Pillow images is converted like image
    files, to the size of `port` or else of the first image.
    """
    if isinstance(X, list | tuple) and X and all(map(is_pillow_image, X)):
        X = _stack_pillow_images(X, port)
    pixels = _convert_to_numbers(X, "X")
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    DataError.require(
        pixels.ndim == 4 and pixels.size,
        f"images must have the shape [count, height, width, channels]; got {list(pixels.shape)}",
    )
    if pixels.shape[1] in (1, 3) and pixels.shape[3] > 4:
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.dtype.kind in "fb" and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = np.rint(pixels * np.float32(255))
    samples = Samples(np.ascontiguousarray(ImageInput(*pixels.shape[1:]).validate_batch(pixels)))
    return samples if y is None else _attach_sample_targets(samples, y, has_classes=True)


def has_binary_pixels(images: Iterable[np.ndarray]) -> bool:
    """Return whether the maximum of the uint8 `images` is 1, as in a mask that was not scaled."""
    has_ones = False
    for image in images:
        if (maximum := image.max()) > 1:
            return False
        has_ones |= maximum == 1
    return bool(has_ones)


def is_pillow_image(value: Any) -> bool:
    """Return whether `value` is a Pillow image, without importing Pillow."""
    return hasattr(value, "getbands")


def series_from_arrays(
    X: Any, y: Any = None, *, classes: bool = False, rows: RowType = "steps"
) -> Samples:
    """Convert `X` to float32 series. `y` has class labels if `classes` is true, and else values.

    | `X` | Read as | `y` |
    |---|---|---|
    | `[time]`, `[time, channels]`, a data frame | one series | per step |
    | `[count, time]` with `rows="samples"` | series of one channel | per series or per step |
    | `[count, time, channels]` | series of equal length | per series or per step |
    | a list of `[time, channels]`, or of unequal `[time]` | any series | per series or per step |

    `y` is per step if each of its entries is as long as the corresponding series.
    """
    if is_single_series(X, rows):
        names = _get_column_names(X)
        samples = Samples([convert_to_series(X, "X", names)], channel_names=names)
        return samples if y is None else _attach_step_targets(samples, [y], classes)
    series = list(X if isinstance(X, list | tuple) else np.asarray(X))
    DataError.require(series, "X has no samples")
    names = _get_column_names(series[0])
    DataError.require(
        all(_get_column_names(x) == names for x in series),
        f"every series in X must have the same columns as X[0], which has {list(names)}",
    )
    inputs = [convert_to_series(x, f"X[{i}]", names) for i, x in enumerate(series)]
    for i, x in enumerate(inputs):
        DataError.require(
            x.shape[1] == inputs[0].shape[1],
            f"X[{i}] has {x.shape[1]} channels, but X[0] has {inputs[0].shape[1]}; "
            "pass each series as [time, channels]",
        )
    samples = Samples(inputs, channel_names=names)
    if y is None:
        return samples
    targets = list(y if isinstance(y, list | tuple) else np.atleast_1d(y))
    target_lengths = [np.shape(target)[:1] for target in targets]
    if target_lengths == [x.shape[:1] for x in inputs]:
        return _attach_step_targets(samples, targets, classes)
    DataError.require(
        len(set(target_lengths)) <= 1,
        "the entries of y differ in length, so each y[i] must be as long as X[i]",
    )
    return _attach_sample_targets(samples, y, classes)


def is_single_series(X: Any, rows: RowType = "steps") -> bool:
    """Return whether `series_from_arrays` reads `X` as one series rather than as several."""
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim):
        shapes = {np.shape(entry) for entry in X}
        if len(shapes) != 1:
            return False
        ndim = 1 + len(shapes.pop())
    else:
        ndim = np.ndim(X)
    return ndim < 2 or (ndim == 2 and rows == "steps")


def convert_to_series(values: Any, location: str, names: tuple[str, ...] = ()) -> np.ndarray:
    """Return `values` as finite float32 `[time, channels]`.

    An error starts with `location`, counts rows from 0 and identifies a column by `names`.
    """
    numbers = _convert_to_numbers(values, location)
    DataError.require(
        numbers.ndim in (1, 2) and numbers.size,
        f"{location} has the shape {list(numbers.shape)}; a series is [time] or [time, channels]",
    )
    numbers = numbers.reshape(len(numbers), -1)
    with np.errstate(over="ignore"):
        series = np.ascontiguousarray(numbers, np.float32)
    if not np.isfinite(series).all():
        row, column = np.argwhere(~np.isfinite(series))[0]
        value = "NaN" if np.isnan(numbers[row, column]) else numbers[row, column]
        raise DataError(
            f"{location} has {value} at row {row}, column {names[column] if names else column}; "
            "fill in or drop that row"
        )
    return series


def _stack_pillow_images(images: Sequence[Any], port: ImageInput | None) -> np.ndarray:
    """Return uint8 pixels. `np.asarray` would keep palette indices and ignore the orientation."""
    from hwrc.data.pixels import ImageDecodeError, decode_pixels, get_upright_size, is_grayscale

    if port is None:
        channels = 1 if all(map(is_grayscale, images)) else 3
        port = ImageInput(*get_upright_size(images[0]), channels, keeps_aspect_ratio=True)
    size = port.height, port.width
    with prefix_errors("X", ImageDecodeError):
        return np.stack(
            [decode_pixels(image, size, port.channels, port.keeps_aspect_ratio) for image in images]
        )


def _convert_to_numbers(values: Any, location: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OSU":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{location} is not an array of numbers: {error}") from None
    DataError.require(
        array.dtype.kind in "biuf", f"{location} has {array.dtype} values, not real numbers"
    )
    return array


def _get_column_names(values: Any) -> tuple[str, ...]:
    """Return the column names of a data frame if all are strings, and otherwise `()`."""
    names = tuple(getattr(values, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _convert_to_labels(y: Any, location: str) -> np.ndarray:
    """Return `y` as a vector of class labels, none of which is NaN or `None`."""
    labels = np.atleast_1d(y)
    DataError.require(
        labels.size == len(labels),
        f"{location} has the shape {list(labels.shape)}; "
        "pass one class label per row, not one-hot rows",
    )
    labels = labels.ravel()
    is_missing = labels != labels
    if labels.dtype == object:
        is_missing |= np.array([label is None for label in labels], bool)
    if is_missing.any():
        raise DataError(f"{location} has NaN for a class at row {is_missing.argmax()}")
    return labels


def _attach_sample_targets(samples: Samples, y: Any, has_classes: bool) -> Samples:
    if has_classes:
        targets, labels = encode_values(_convert_to_labels(y, "y"))
    else:
        targets, labels = convert_to_series(y, "y"), ()
    DataError.require(
        len(targets) == len(samples), f"X has {len(samples)} samples, but y has {len(targets)}"
    )
    return replace(samples, targets=targets, labels=labels, target_names=_get_column_names(y))


def _attach_step_targets(samples: Samples, ys: list[Any], has_classes: bool) -> Samples:
    locations = ["y"] if len(ys) == 1 else [f"y[{i}]" for i in range(len(ys))]
    convert_target = _convert_to_labels if has_classes else convert_to_series
    targets = [convert_target(y, location) for y, location in zip(ys, locations, strict=True)]
    for x, y, location in zip(samples.inputs, targets, locations, strict=True):
        DataError.require(len(x) == len(y), f"X has {len(x)} steps, but {location} has {len(y)}")
        DataError.require(
            y.shape[1:] == targets[0].shape[1:],
            f"{location} and y[0] must have the same number of columns; "
            f"got the shapes {list(y.shape)} and {list(targets[0].shape)}",
        )
    labels: tuple[str, ...] = ()
    if has_classes:
        indices, labels = encode_values(np.concatenate(targets))
        targets = np.split(indices, np.cumsum([len(y) for y in targets[:-1]], dtype=int))
    return replace(samples, targets=targets, labels=labels, target_names=_get_column_names(ys[0]))
