"""Fingerprints of the training data, by which evaluation recognizes it in any file.

A sample's fingerprint is a 64-bit hash, which re-encoding changes in only a few bits. A
recording with per-step targets has hashes of short excerpts instead, so that any part of it is
recognized. The fingerprints are stored in model files, so their definitions must not change.
"""

import base64
import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hwrc.data.duplicates.descriptors import compute_thumbnails, has_thumbnails
from hwrc.data.overlap import hash_samples
from hwrc.data.samples import Inputs, Samples
from hwrc.errors import ModelFileError

_MAX_HAMMING_DISTANCE = 8
_FALSE_MATCH_QUANTILE = 0.02
_MIN_SIMHASH_VALUES = 32
_CELLS_PER_STD = 2, 16
_BIN_COUNT = 1024
_COMPARISONS_PER_BATCH = 2**22

_EXCERPT_VALUES, _MAX_EXCERPT_CHANNELS = 24, 8
_MIN_EXCERPT_STRIDE, _MAX_EXCERPT_COUNT = 8, 1024
_MAX_UNMATCHED_EXCERPTS = 8
"""A run of up to this many edited excerpts between two recognized ones is training data too."""


def record_fingerprints(train: Samples, test: Samples) -> dict[str, Any]:
    """Return JSON by which `find_training_data` recognizes `train`, and nothing of `test`."""
    return (_record_steps if train.has_step_targets else _record_samples)(train, test)


def add_adaptation_fingerprints(
    origin: Mapping[str, Any], inputs: Inputs, has_step_targets: bool
) -> dict[str, Any]:
    """Return `origin` with fingerprints of the `inputs` that a model adapts on, for `load_test`.

    `inputs` are as in `Samples`: an array of images, or a list of `[time, channels]`.
    """
    samples, training_record = Samples(inputs), origin.get("fingerprints") or {}
    if has_step_targets:
        record = _record_steps(samples, Samples([]))
    else:
        record = {"radius": -1, "cell_width": 0}
        record |= {key: training_record[key] for key in record.keys() & training_record.keys()}
        if record["radius"] < 0:
            hashes = _compute_exact_hashes(samples)
        else:
            hashes = _compute_similarity_hashes(samples, record["cell_width"])
        record |= {"hashes": _encode_hashes(hashes), "exceptions": ""}
    return {
        **origin,
        "adaptation_fingerprints": [*origin.get("adaptation_fingerprints", ()), record],
    }


def find_training_data(
    samples: Samples, record: Mapping[str, Any]
) -> np.ndarray | list[np.ndarray]:
    """Return a mask of the training samples in `samples`, or one of training steps per series."""
    try:
        if "stride" in record:
            return _match_steps(samples, record)
        return _match_samples(samples, record)
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise ModelFileError(
            f"settings.data.fingerprints is malformed ({error!r}); train the model again, or pass "
            "--include-training"
        ) from None


def _record_samples(train: Samples, test: Samples) -> dict[str, Any]:
    """Record the most tolerant hash that separates 98% of `test` from `train`.

    Its radius is half of the distance within which the other 2% lie. Test samples that match
    nevertheless are listed as exceptions.
    """
    for cell_width in _list_cell_widths(train):
        hashes = np.unique(_compute_similarity_hashes(train, cell_width))
        distances = _compute_min_distances(_compute_similarity_hashes(test, cell_width), hashes)
        if distance_limit := int(np.quantile(distances, _FALSE_MATCH_QUANTILE, method="lower")):
            radius = min(distance_limit // 2, _MAX_HAMMING_DISTANCE)
            exceptions = _compute_exact_hashes(test.take(np.flatnonzero(distances <= radius)))
            break
    else:
        hashes, radius, cell_width = np.unique(_compute_exact_hashes(train)), -1, 0
        exceptions = np.intersect1d(_compute_exact_hashes(test), hashes)
    return {
        "radius": radius,
        "cell_width": cell_width,
        "hashes": _encode_hashes(hashes),
        "exceptions": _encode_hashes(exceptions),
    }


def _list_cell_widths(samples: Samples) -> Iterator[float]:
    """Yield the values of `cell_width` that suit `samples`, the most tolerant first."""
    if samples.kind == "images":
        yield from [0] * has_thumbnails(samples)
        return
    if samples.inputs[0].size >= _MIN_SIMHASH_VALUES:
        yield 0
    std = float(np.concatenate([*samples.inputs[:100]]).std(0, dtype=np.float64).max())
    yield from (std / cells for cells in _CELLS_PER_STD if std)


def _match_samples(samples: Samples, record: Mapping[str, Any]) -> np.ndarray:
    hashes, exact_hashes = _decode_hashes(record["hashes"]), _compute_exact_hashes(samples)
    if record["radius"] < 0:
        is_match = _is_member(exact_hashes, hashes)
    else:
        sample_hashes = _compute_similarity_hashes(samples, record.get("cell_width", 0))
        is_match = _compute_min_distances(sample_hashes, hashes) <= record["radius"]
    return is_match & ~_is_member(exact_hashes, _decode_hashes(record["exceptions"]))


def _compute_exact_hashes(samples: Samples) -> np.ndarray:
    return np.frombuffer(b"".join(digest[:8] for digest in hash_samples(samples)), "<u8")


def _compute_similarity_hashes(samples: Samples, cell_width: float) -> np.ndarray:
    """Return uint64 `[count]`, with one bit for each of 64 fixed ±1 projections of a sample.

    With a `cell_width` of 0, a bit is the sign of a projection of the sample's detail (SimHash).
    Otherwise it is the parity of the cell in which a projection of its values lies. That separates
    short or similar series, and tolerates only changes well below `cell_width`.
    """
    details: Iterable[np.ndarray]
    if samples.kind == "images":
        details = compute_thumbnails(samples)
    else:
        details = (x if cell_width else np.diff(x, axis=0) for x in samples.inputs)
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"hwrc").digest(8 * _BIN_COUNT), np.uint8))
    projections = bits.reshape(_BIN_COUNT, 64).astype(np.float32) * 2 - 1
    hashes, phases = [], (np.arange(64) + 0.5) / 64
    for detail in details:
        bins = np.zeros((detail.size // _BIN_COUNT + 1, _BIN_COUNT), np.float32)
        bins.ravel()[: detail.size] = detail.ravel()
        values = bins.sum(0) @ projections
        if cell_width:
            values = np.floor(values / (cell_width * math.sqrt(detail.size)) + phases) % 2
        hashes.append(np.packbits(values > 0).tobytes())
    return np.frombuffer(b"".join(hashes), "<u8")


def _compute_min_distances(hashes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the Hamming distance from each of `hashes` to the nearest of `references`."""
    batches = np.array_split(hashes, len(hashes) * len(references) // _COMPARISONS_PER_BATCH + 1)
    return np.concatenate(
        [np.bitwise_count(batch[:, None] ^ references).min(1, initial=64) for batch in batches]
    )


def _record_steps(train: Samples, test: Samples) -> dict[str, Any]:
    """Record the excerpts at a fixed stride back from the end of each series.

    An excerpt that occurs twice, or in the scored steps of `test`, identifies nothing.
    """
    steps = np.concatenate([series[:, :_MAX_EXCERPT_CHANNELS] for series in train.inputs])
    stds = steps.std(0, dtype=np.float64)
    # The grid is as coarse as the signal's changes allow, for its excerpts to remain distinctive.
    changes = np.diff(steps, axis=0, prepend=steps[:1]).std(0, dtype=np.float64)
    exponents = np.frexp(np.maximum(changes / 4, stds / 64))[1].tolist()
    stride = max(_MIN_EXCERPT_STRIDE, len(steps) // _MAX_EXCERPT_COUNT)
    train_hashes = [_hash_excerpts(series, exponents) for series in train.inputs]
    test_hashes = [_hash_excerpts(series[test.warmup_steps :], exponents) for series in test.inputs]
    all_hashes, counts = np.unique(np.concatenate(train_hashes + test_hashes), return_counts=True)
    repeated = all_hashes[counts > 1]
    inner = np.concatenate([hashes[::-stride][1:] for hashes in train_hashes])
    final = np.concatenate([hashes[-1:] for hashes in train_hashes])
    return {
        "stride": stride,
        "exponents": exponents,
        "inner": _encode_hashes(np.unique(inner[~_is_member(inner, repeated)])),
        "final": _encode_hashes(np.unique(final[~_is_member(final, repeated)])),
    }


def _match_steps(samples: Samples, record: Mapping[str, Any]) -> list[np.ndarray]:
    """Mark the steps around each recognized excerpt, but none after a training series' last one."""
    stride, exponents = record["stride"], record["exponents"]
    inner, final = _decode_hashes(record["inner"]), _decode_hashes(record["final"])
    length, masks = _get_excerpt_length(len(exponents)), []
    for series in samples.inputs:
        hashes, mask = _hash_excerpts(series, exponents), np.zeros(len(series), bool)
        is_final, previous_end = _is_member(hashes, final), -math.inf
        for position in np.flatnonzero(is_final | _is_member(hashes, inner)).tolist():
            start = max(position - stride, 0)
            if start - previous_end <= _MAX_UNMATCHED_EXCERPTS * stride:
                start = min(start, int(previous_end))
            end = position + length + (0 if is_final[position] else stride)
            mask[start:end] = True
            previous_end = -math.inf if is_final[position] else end
        masks.append(mask)
    return masks


def _get_excerpt_length(channel_count: int) -> int:
    return math.ceil(_EXCERPT_VALUES / channel_count)


def _hash_excerpts(series: np.ndarray, exponents: list[int]) -> np.ndarray:
    """Return the uint64 hash of the excerpt at each step, on a grid of `2**exponents` per channel.

    The grid is coarse, so that most hashes survive a file's being saved with fewer digits.
    """
    # The irrational offset keeps decimal values away from the boundaries of the grid.
    levels = np.floor(np.ldexp(series[:, : len(exponents)], np.negative(exponents)) + 2**-0.5)
    codes = levels.clip(-(2**62), 2**62).astype(np.int64).view(np.uint64)
    length = _get_excerpt_length(len(exponents))
    hashes = np.zeros(max(len(series) - length + 1, 0), np.uint64)
    for offset in range(length):
        for column in codes[offset : offset + len(hashes)].T:
            hashes += column
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _is_member(hashes: np.ndarray, references: np.ndarray) -> np.ndarray:
    # NumPy 2.0's default method overflows on uint64 values from 2**63.
    return np.isin(hashes, references, kind="sort")


def _encode_hashes(hashes: np.ndarray) -> str:
    return base64.b64encode(hashes.astype("<u8").tobytes()).decode()


def _decode_hashes(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<u8")
