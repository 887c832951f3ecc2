"""Detect samples that share data, which must stay on the same side of a split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from hwrc.data.samples import Samples

_MIN_OVERLAP_STEPS = 4
"""Two windows overlap if they share this many steps, with this many distinct values."""
_STRIDE_PROBE_COUNT = 9
_SEGMENT_LENGTH = 32
_SEGMENT_COUNT = 20


def hash_samples(samples: Samples) -> list[bytes]:
    """Return the SHA-1 digest of each input of `samples`."""
    return [_hash_array(sample) for sample in samples.inputs]


def find_first_copies(samples: Samples) -> np.ndarray:
    """Return, for each sample, the index of the first sample with an identical input."""
    first_indices: dict[bytes, int] = {}
    hashes = hash_samples(samples)
    return np.array([first_indices.setdefault(digest, i) for i, digest in enumerate(hashes)])


def estimate_overlap_fraction(train: Samples, test: Samples) -> float:
    """Estimate the fraction of the scored steps of `test`, with their targets, also in `train`."""
    train_bytes, test_steps = _stack_scored_steps(train).tobytes(), _stack_scored_steps(test)
    starts = np.linspace(0, max(len(test_steps) - _SEGMENT_LENGTH, 0), _SEGMENT_COUNT, dtype=int)
    segments = [test_steps[start : start + _SEGMENT_LENGTH] for start in starts]
    # A constant or coarsely quantized segment can match by chance.
    segments = [x for x in segments if 2 * len(np.unique(x, axis=0)) > _SEGMENT_LENGTH]
    return sum(x.tobytes() in train_bytes for x in segments) / max(len(segments), 1)


def find_window_starts(samples: Samples) -> np.ndarray | None:
    """Return each sample's first step in its recording, or `None` unless they overlap as windows.

    `samples` are distinct and in any order. Steps count through the concatenated recordings.
    """
    windows = samples.inputs
    if not isinstance(windows, list) or samples.is_ragged:
        return None
    stride = _estimate_stride(windows)
    if not stride:
        return None
    indices_by_prefix = {_hash_array(x[:-stride]): index for index, x in enumerate(windows)}
    successors = [indices_by_prefix.get(_hash_array(x[stride:])) for x in windows]
    if 3 * sum(index is not None for index in successors) < len(windows):
        return None
    starts, step = np.full(len(windows), -1), 0
    # Windows with no predecessor come first. A periodic signal's windows all have one.
    for first_index in sorted(range(len(windows)), key=set(successors).__contains__):
        index: int | None = first_index
        while index is not None and starts[index] < 0:
            starts[index], step, index = step, step + stride, successors[index]
        step += len(windows[0])
    return starts


def _stack_scored_steps(samples: Samples) -> np.ndarray:
    """Return float32 `[steps, channels + outputs]` of all inputs and targets after the warm-up."""
    assert samples.targets is not None
    arrays = (
        np.concatenate([x[samples.warmup_steps :] for x in series])
        for series in (samples.inputs, samples.targets)
    )
    return np.column_stack([array.astype(np.float32, copy=False) for array in arrays])


def _estimate_stride(windows: Sequence[np.ndarray]) -> int:
    """Return the most common offset from a probed window to an overlapping one, or 0 if none."""
    windows_by_prefix = defaultdict(list)
    for window in windows:
        windows_by_prefix[window[:_MIN_OVERLAP_STEPS].tobytes()].append(window)

    def find_offset(window: np.ndarray) -> int:
        for offset in range(1, len(window) - _MIN_OVERLAP_STEPS + 1):
            prefix = window[offset : offset + _MIN_OVERLAP_STEPS]
            candidates = windows_by_prefix.get(prefix.tobytes())
            # A constant signal matches itself at any offset.
            if candidates and len(np.unique(prefix, axis=0)) > 1:
                suffix = window[offset:]
                has_match = any(
                    np.array_equal(suffix, x[:-offset]) for x in candidates[:_STRIDE_PROBE_COUNT]
                )
                if has_match and len(np.unique(suffix)) >= _MIN_OVERLAP_STEPS:
                    return offset
        return 0

    probes = windows[:: len(windows) // _STRIDE_PROBE_COUNT + 1]
    offset_counts = Counter(filter(None, map(find_offset, probes)))
    return offset_counts.most_common(1)[0][0] if offset_counts else 0


def _hash_array(array: np.ndarray) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(array).data, usedforsecurity=False).digest()
