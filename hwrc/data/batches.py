"""Apply a function of equal-length batches to samples of any lengths."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hwrc.data.storage import Images
from hwrc.errors import DataError

MAX_BATCH_VALUES = 2**18
"""The limit on input values per batch. A larger sample is a batch of its own."""
MAX_BATCH_STEPS = 2**15
"""The limit on time steps per batch. A model's memory scales with these at any channel count."""


def iterate_batches(
    inputs: Images | Sequence[np.ndarray], batch_size: int = 256
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield `(indices, batch)`, where `batch` stacks up to `batch_size` samples of one length."""
    indices_by_length: dict[int, list[int]] = defaultdict(list)
    for index in range(len(inputs)):
        length = inputs.shape[1] if isinstance(inputs, Images) else len(inputs[index])
        indices_by_length[length].append(index)
    for length, indices in indices_by_length.items():
        value_count = max(inputs[indices[0]].size, 1)
        max_size = min(MAX_BATCH_VALUES // value_count, MAX_BATCH_STEPS // max(length, 1))
        size = max(min(batch_size, max_size), 1)
        for start in range(0, len(indices), size):
            batch_indices = indices[start : start + size]
            if isinstance(inputs, Images):
                batch = inputs[start : start + size]
            elif len(batch_indices) == 1:
                batch = inputs[batch_indices[0]][None]
            else:
                batch = np.stack([inputs[index] for index in batch_indices])
            yield np.array(batch_indices), batch


def map_batches(
    function: Callable[[np.ndarray], np.ndarray],
    inputs: Images | Sequence[np.ndarray],
    batch_size: int = 256,
) -> np.ndarray | list[np.ndarray]:
    """Apply `function` to batches of `inputs`, and return the results in the order of `inputs`.

    Results of `[batch, outputs]` give one array `[count, outputs]`. For a list of series,
    results of `[batch, time, outputs]` give a list of `[time, outputs]`.
    """
    DataError.require(len(inputs) > 0, "the input has no samples; pass at least one")
    results_by_index: dict[int, np.ndarray] = {}
    for indices, batch in iterate_batches(inputs, batch_size):
        results_by_index.update(zip(indices.tolist(), np.asarray(function(batch)), strict=True))
    results = [results_by_index[index] for index in range(len(inputs))]
    is_per_step = results[0].ndim == 2 and inputs[0].ndim == 2
    return results if is_per_step else np.stack(results)
