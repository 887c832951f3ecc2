"""Convert named arrays of many samples, such as `X` and `y` or `x_train` to `y_test`."""

import re
from dataclasses import replace

import numpy as np

from hwrc.data.arrays import images_from_arrays, series_from_arrays
from hwrc.data.labels import is_one_hot
from hwrc.data.readers.options import ReaderOptions, RowType
from hwrc.data.samples import Samples
from hwrc.data.tables.matrices import NamedArrays
from hwrc.data.tables.targets import is_class_target
from hwrc.errors import DataError, SettingsError, prefix_errors
from hwrc.progress import log_info

_INPUT_NAMES = ("x", "u", "data", "input", "inputs", "images", "features", "signals")
_TARGET_NAMES = ("y", "label", "labels", "target", "targets", "output", "outputs")


def select_split_arrays(arrays: NamedArrays, split_pattern: str) -> NamedArrays:
    """Return the `arrays` whose names contain `split_pattern`, renamed as `X_train` to `X`."""
    selected = {}
    for name, array in arrays.items():
        base_name = re.sub(rf"(?i)[_.]?({split_pattern})[_.]?", "", name)
        # `strain` must not match "train".
        is_separate_word = re.search(rf"(?i)(?<![a-z])({split_pattern})(?![a-z])", name)
        is_known_name = base_name != name and base_name.lower() in _INPUT_NAMES + _TARGET_NAMES
        if is_separate_word or is_known_name:
            selected[base_name] = array
    return selected


def convert_sample_arrays(path: str, arrays: NamedArrays, options: ReaderOptions) -> Samples | None:
    """Return the samples in `arrays`, or `None` if `arrays` are the columns of one recording."""
    x_name, y_name = _find_input_and_target(arrays, options)
    if x_name is None:
        return None
    x = arrays[x_name]
    DataError.require(
        y_name or not options.is_labelled,
        f"{path} has samples of shape {list(x.shape)} but no targets; "
        "save both in one .npz or .mat file as X and y, each with its samples on the first axis",
    )
    y = arrays[y_name] if y_name and options.is_labelled else None
    if y is not None and options.target_type != "values" and _has_one_hot_classes(x, y):
        y, options = y.argmax(axis=1), replace(options, target_type="classes")
    with prefix_errors(path):
        samples = _build_samples(x, y, y_name or "y", options)
    if y is None or samples.targets is None:
        return samples
    output_count = 1 if samples.labels else samples.targets[0].shape[-1]
    names = [f"{y_name}[{i}]" for i in range(output_count)] if output_count > 1 else [str(y_name)]
    return replace(samples, target_names=tuple(names))


def _build_samples(
    x: np.ndarray, y: np.ndarray | None, y_name: str, options: ReaderOptions
) -> Samples:
    if options.image_size:
        is_single_image = x.ndim == 2 or (x.ndim == 3 and x.shape[2] in (1, 3))
        return images_from_arrays(x[None] if is_single_image else x, y)
    if not options.has_fixed_inputs:
        if x.ndim == 4 or (x.ndim == 3 and _is_grayscale_stack(x)):
            return images_from_arrays(x, y)
        if x.ndim == 3 and x.shape[2] > x.shape[1]:
            log_info(
                f"Reading X of shape {list(x.shape)} as [count, time, channels]; "
                "transpose it if its axes are in another order."
            )
    has_classes = y is not None and _has_classes(y, y_name, options)
    row_type = _infer_row_type(x, y, has_classes, options)
    return series_from_arrays(x, y, classes=has_classes, rows=row_type)


def _find_input_and_target(
    arrays: NamedArrays, options: ReaderOptions
) -> tuple[str | None, str | None]:
    """Return the names of the input array and the target array, each `None` if there is none."""
    stack_names = [name for name, array in arrays.items() if _is_sample_stack(array, options)]
    if len(arrays) == 1 and not stack_names:
        ((name, array),) = arrays.items()
        expects_row_series = options.channel_count == 1 and options.has_step_targets is False
        is_wide = array.ndim == 2 and array.shape[1] > 4
        has_target_column = options.target_names and options.row_type == "samples"
        return (name if expects_row_series and is_wide and not has_target_column else None), None
    input_names = [name for name in arrays if name.lower().rpartition(".")[2] in _INPUT_NAMES]
    expects_steps = options.row_type == "steps" or options.input_names
    has_unnamed_stack = stack_names and set(stack_names).isdisjoint(input_names)
    if expects_steps and has_unnamed_stack and len(arrays) > len(stack_names) + 1:
        return None, None  # The stack is auxiliary data beside one recording's columns.
    x_names = [name for name in input_names if name in stack_names or not stack_names]
    x_name = next(iter(x_names or stack_names), None)
    if x_name is None:
        return None, None
    other_names = [n for n in arrays if n != x_name and len(arrays[n]) == len(arrays[x_name])]
    y_names = [name for name in other_names if name in options.target_names] or [
        name for name in other_names if name.lower().rpartition(".")[2] in _TARGET_NAMES
    ]
    y_name = next(iter(y_names), None)
    if stack_names:
        return x_name, y_name or (other_names[0] if len(other_names) == 1 else None)
    # With a third array, such as an accelerometer's z, x and y are columns of a table.
    is_pair = other_names == [y_name] and set(options.target_names) <= {y_name}
    if is_pair and not options.horizon and not options.input_names:
        return x_name, y_name
    return None, None


def _is_sample_stack(array: np.ndarray, options: ReaderOptions) -> bool:
    """Return whether `array` is ragged or has more axes than one recording can have."""
    is_ragged = array.dtype == object and np.ndim(array.flat[0]) > 0
    return is_ragged or array.ndim > (1 if options.image_size else 2)


def _has_one_hot_classes(x: np.ndarray, y: np.ndarray) -> bool:
    """Return whether `y` has one-hot rows. Rows as long as the series `x` are per-step targets."""
    return y.ndim == 2 and not (x.ndim == 3 and y.shape[1] == x.shape[1]) and is_one_hot(y)


def _is_grayscale_stack(x: np.ndarray) -> bool:
    """Return whether the 3-D `x` is `[count, height, width]`, not `[count, time, channels]`."""
    is_normalized_square = x.shape[1] == x.shape[2] and x.min() >= 0 and x.max() <= 1
    return bool(x.shape[2] >= 8 and (x.dtype == np.uint8 or is_normalized_square))


def _has_classes(y: np.ndarray, name: str, options: ReaderOptions) -> bool:
    values = np.concatenate([np.ravel(entry) for entry in y]) if y.dtype == object else y
    return values.dtype.kind not in "iuf" or is_class_target(values, name, options)


def _infer_row_type(
    x: np.ndarray, y: np.ndarray | None, has_classes: bool, options: ReaderOptions
) -> RowType:
    """Return "steps" if the matrix `x` is `[time, channels]`, or "samples" if `[count, time]`."""
    if options.row_type or x.ndim != 2:
        return options.row_type or "steps"
    if options.has_fixed_inputs:
        return "samples" if options.channel_count == 1 < x.shape[1] else "steps"
    if y is None or x.shape[1] < 8:
        return "steps"
    row_type: RowType = "steps"
    if has_classes:
        change_count = np.count_nonzero(np.ravel(y)[1:] != np.ravel(y)[:-1])
        SettingsError.require(
            change_count >= len(np.unique(y)),
            f"the rows of X, of shape {list(x.shape)}, are sorted by class, so each may be "
            "a step or a whole series; specify --rows steps or --rows samples",
        )
        row_type = "samples" if change_count > len(y) / 5 else "steps"
    log_info(f"Reading the rows of X as {row_type}; --rows steps or --rows samples overrides this.")
    return row_type
