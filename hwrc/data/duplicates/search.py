"""Finding the near copies among samples in O(n log n) time.

A forest of random projection trees proposes similar pairs from short descriptors. Each proposal
is verified by correlating the two samples, and verified pairs are merged into clusters.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hwrc.data.duplicates.descriptors import (
    THUMBNAIL_SIDE,
    compute_thumbnails,
    has_thumbnails,
    normalize_rows,
)
from hwrc.data.overlap import find_first_copies
from hwrc.data.samples import Samples

_TREE_COUNT, _LEAF_SIZE = 8, 256
_MIN_IMAGE_SIMILARITY, _MIN_AUDIO_SIMILARITY = 0.93, 0.7
"""The cosine similarity of two descriptors from which the pair is verified."""
_MIN_CORRELATION = 0.92
_MAX_FREQUENCY = 6
_MAX_SHIFT = 3
"""In thumbnail pixels, which is about a tenth of the image."""
_BATCH_SIZE = 1024
_PEAK_SPACING_SECONDS, _EXCERPT_LENGTH = 0.1, 64
_MAX_PEAKS_PER_CLIP = 32
_MIN_OVERLAP_SECONDS = 0.1


class _Descriptors(NamedTuple):
    """Unit vectors `[count, size]`, of which a sample may have several."""

    vectors: np.ndarray
    sample_indices: np.ndarray
    min_similarity: float
    correlate: Callable[[np.ndarray], np.ndarray]
    """Maps `[pairs, 2]` indices into `vectors` to the correlation of each pair's samples."""


def find_near_copies(samples: Samples) -> np.ndarray:
    """Return, for each sample, the lowest index in its cluster of exact and near copies.

    Near copies are re-encoded, resized or shifted images, and audio clips that overlap. They are
    searched for within each class, as a copy in another class cannot raise a score.
    """
    clusters = find_first_copies(samples)
    if not (has_thumbnails(samples) or samples.sample_rate):
        return clusters
    has_classes = samples.labels and not samples.has_step_targets
    classes = np.asarray(samples.targets) if has_classes else np.zeros(len(samples))
    for class_index in np.unique(classes):
        members = np.flatnonzero(classes == class_index)
        describe = _describe_audio if samples.sample_rate else _describe_images
        descriptors = describe(samples.take(members))
        clusters = _merge_verified_pairs(clusters, members[descriptors.sample_indices], descriptors)
    return clusters


def _merge_verified_pairs(
    clusters: np.ndarray, sample_indices: np.ndarray, descriptors: _Descriptors
) -> np.ndarray:
    """Merge `clusters` through each vector's most similar vector in another cluster, per tree."""
    from scipy.sparse import coo_array, csgraph

    rng, vectors, count = np.random.default_rng(0), descriptors.vectors, len(clusters)
    tested_pairs: set[tuple[int, int]] = set()
    for _ in range(_TREE_COUNT if len(vectors) else 0):
        candidates: set[tuple[int, int]] = set()
        for leaf in _partition_vectors(vectors, np.arange(len(vectors)), rng):
            leaf_clusters, similarity = (
                clusters[sample_indices[leaf]],
                vectors[leaf] @ vectors[leaf].T,
            )
            similarity[leaf_clusters[:, None] == leaf_clusters] = 0
            pairs = np.sort(np.column_stack([leaf, leaf[similarity.argmax(1)]]))
            is_similar = similarity.max(1) >= descriptors.min_similarity
            candidates.update(map(tuple, pairs[is_similar].tolist()))
        pairs = np.array(sorted(candidates - tested_pairs), np.intp).reshape(-1, 2)
        tested_pairs |= candidates
        for start in range(0, len(pairs), _BATCH_SIZE):
            batch = pairs[start : start + _BATCH_SIZE]
            edges = clusters[
                sample_indices[batch[descriptors.correlate(batch) >= _MIN_CORRELATION]]
            ]
            if len(edges):
                graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count))
                components = csgraph.connected_components(graph, directed=False)[1]
                clusters = np.unique(components, return_index=True)[1][components][clusters]
    return clusters


def _partition_vectors(
    vectors: np.ndarray, indices: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the leaves of a tree that halves `indices` between two of its random vectors."""
    if len(indices) <= _LEAF_SIZE:
        yield indices
        return
    first, second = vectors[rng.choice(indices, 2, replace=False)]
    for half in np.array_split(indices[np.argsort(vectors[indices] @ (first - second))], 2):
        yield from _partition_vectors(vectors, half, rng)


def _describe_images(samples: Samples) -> _Descriptors:
    """Describe each image by its low-frequency Fourier magnitudes, which a shift preserves."""
    thumbnails = compute_thumbnails(samples)
    taper = np.sqrt(np.hanning(THUMBNAIL_SIDE + 4)[2:-2], dtype=np.float32)
    window, row_frequencies = np.outer(taper, taper), np.r_[-_MAX_FREQUENCY : _MAX_FREQUENCY + 1]
    magnitudes = [
        np.abs(np.fft.rfft2(batch * window)[:, row_frequencies, : _MAX_FREQUENCY + 1])
        for batch in np.array_split(thumbnails, len(thumbnails) // _BATCH_SIZE + 1)
    ]
    vectors = normalize_rows(np.concatenate(magnitudes).reshape(len(samples), -1))
    inner = slice(_MAX_SHIFT, -_MAX_SHIFT)

    def correlate(pairs: np.ndarray) -> np.ndarray:
        """Return the highest correlation of the first image's center with the second, by shift."""
        center = np.ascontiguousarray(thumbnails[pairs[:, 0], inner, inner], np.float32)
        shifted = np.lib.stride_tricks.sliding_window_view(
            thumbnails[pairs[:, 1]].astype(np.float32), center.shape[1:], (1, 2)
        )
        products = np.einsum("pyx,pijyx->pij", center, shifted)
        energies = np.einsum("pijyx,pijyx->pij", shifted, shifted)
        energies *= np.einsum("pyx,pyx->p", center, center)[:, None, None]
        return (products / np.sqrt(energies + 1e-20)).max((1, 2))

    return _Descriptors(vectors, np.arange(len(samples)), _MIN_IMAGE_SIMILARITY, correlate)


def _describe_audio(samples: Samples) -> _Descriptors:
    """Describe each clip by the waveform at its largest peaks, which an overlapping clip shares."""
    from scipy.ndimage import maximum_filter1d

    def get_signal(index: int) -> np.ndarray:
        # The first difference flattens the spectrum, so that a common hum or pitch is no match.
        return np.diff(samples.inputs[index][:, 0])

    spacing = max(round(_PEAK_SPACING_SECONDS * samples.sample_rate), 1)
    excerpts, locations = [], []
    for index in range(len(samples)):
        signal = get_signal(index)
        if len(signal) <= _EXCERPT_LENGTH:
            continue
        magnitudes = np.abs(signal[:-_EXCERPT_LENGTH])
        peaks = np.flatnonzero(
            (magnitudes == maximum_filter1d(magnitudes, spacing)) & (magnitudes > 0)
        )
        peaks = peaks[np.argsort(-magnitudes[peaks], kind="stable")[:_MAX_PEAKS_PER_CLIP]]
        excerpts.append(signal[peaks[:, None] + np.arange(_EXCERPT_LENGTH)])
        locations += [(index, peak) for peak in peaks.tolist()]

    def correlate_at_peaks(first: int, second: int) -> float:
        """Return the correlation of two clips over their overlap, when the two peaks coincide."""
        lead = min(locations[first][1], locations[second][1])
        a, b = (
            get_signal(index)[peak - lead :]
            for index, peak in (locations[first], locations[second])
        )
        a, b = a[: len(b)], b[: len(a)]
        if len(a) < _MIN_OVERLAP_SECONDS * samples.sample_rate:
            return 0.0
        return float(a @ b / np.sqrt(float(a @ a) * float(b @ b)))

    return _Descriptors(
        normalize_rows(np.concatenate(excerpts or [np.empty((0, _EXCERPT_LENGTH))])),
        np.array([index for index, _ in locations], np.intp),
        _MIN_AUDIO_SIMILARITY,
        lambda pairs: np.array([correlate_at_peaks(*pair) for pair in pairs.tolist()]),
    )
