"""Small-worldness: Eqs. 16 to 20 of the ViR paper, on the undirected graph of the weights."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from hwrc.reservoirs.matrix import RealMatrix

_SOURCE_BATCH_SIZE = 256
_MIN_DENSE_FRACTION = 0.05
"""From this edge density, a breadth-first search by matrix products is faster than Dijkstra."""


def compute_small_worldness(weights: RealMatrix) -> dict[str, Any]:
    """Return `path_length`, `clustering`, their values in a regular network, and Eq. 20's ratio.

    The regular network is the ring lattice with the same size and mean degree. The ratio is None
    if that has no triangles, or `weights` has no edges. The path length is the mean over connected
    pairs, by Eq. 16 if there are self-loops and otherwise by Eq. 17.
    """
    adjacency = weights != 0 if isinstance(weights, np.ndarray) else (weights != 0).toarray()
    units, has_self_loops = len(adjacency), bool(adjacency.diagonal().any())
    adjacency = adjacency | adjacency.T
    np.fill_diagonal(adjacency, False)
    degree = float(adjacency.sum() / units)
    result: dict[str, Any] = {"units": units, "degree": degree, "small_worldness": None}
    if not degree:
        return result
    distance_sum, pair_count = _sum_distances(adjacency)
    path_length = distance_sum / (pair_count + 2 * units * has_self_loops)
    clustering = _compute_clustering(adjacency)
    regular_path_length, regular_clustering = _measure_ring_lattice(units, degree, has_self_loops)
    if regular_clustering:
        clustering_ratio = clustering / regular_clustering
        result["small_worldness"] = clustering_ratio * regular_path_length / path_length
    return result | {
        "connected": pair_count == units * (units - 1),
        "path_length": path_length,
        "clustering": clustering,
        "regular_path_length": regular_path_length,
        "regular_clustering": regular_clustering,
    }


def _measure_ring_lattice(units: int, degree: float, has_self_loops: bool) -> tuple[float, float]:
    """Return the path length and clustering of a ring lattice, whose units are all equivalent."""
    radius, offsets = max(round(degree / 2), 1), np.arange(1, units)
    distances = np.minimum(offsets, units - offsets)
    path_length = np.ceil(distances / radius).sum() / (units - 1 + 2 * has_self_loops)
    neighbours = offsets[distances <= radius]
    separations = np.abs(neighbours[:, None] - neighbours)
    is_adjacent = np.minimum(separations, units - separations) <= radius
    edge_count = np.count_nonzero(is_adjacent) - len(neighbours)
    return float(path_length), float(edge_count / max(len(neighbours) * (len(neighbours) - 1), 1))


def _sum_distances(adjacency: np.ndarray) -> tuple[int, int]:
    """Return the sum of the distances between connected ordered pairs, and the pair count."""
    if adjacency.mean() < _MIN_DENSE_FRACTION:
        graph, distance_sum, pair_count = scipy.sparse.csr_array(adjacency), 0, -len(adjacency)
        for sources in np.array_split(
            np.arange(len(adjacency)), -(-len(adjacency) // _SOURCE_BATCH_SIZE)
        ):
            distances = scipy.sparse.csgraph.dijkstra(graph, indices=sources, unweighted=True)
            is_reachable = np.isfinite(distances)
            distance_sum, pair_count = (
                distance_sum + int(distances.sum(where=is_reachable)),
                pair_count + int(is_reachable.sum()),
            )
        return distance_sum, pair_count
    transition, frontier = adjacency.astype(np.float32), adjacency
    visited = adjacency | np.eye(len(adjacency), dtype=bool)
    distance_sum = distance = 0
    while frontier.any():
        distance += 1
        distance_sum += distance * int(frontier.sum())
        frontier = (
            ~visited if visited.all() else (frontier.astype(np.float32) @ transition > 0) & ~visited
        )
        visited |= frontier
    return distance_sum, int(visited.sum()) - len(adjacency)


def _compute_clustering(adjacency: np.ndarray) -> float:
    """Return Eq. 19, normalized by each unit's own degree as in Watts and Strogatz."""
    edges = (
        scipy.sparse.csr_array(adjacency) if adjacency.mean() < _MIN_DENSE_FRACTION else adjacency
    )
    edges = edges.astype(np.float32)
    closed_path_counts, degrees = ((edges @ edges) * edges).sum(1, np.float64), adjacency.sum(1)
    return float(np.mean(closed_path_counts / np.maximum(degrees * (degrees - 1), 1)))
