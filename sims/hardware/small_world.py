"""Does the ViR paper's Table 2 follow from its Eqs. 16 to 20?

    python -m sims.hardware.small_world

The paper does not say what degree its regular network has. Both readings are shown: the degree
of its own nearly complete graph, and the sparse one that gives its row for a random network.
"""

import numpy as np

from hwrc.reservoirs.analysis import compute_small_worldness
from hwrc.reservoirs.topologies import build_vir_matrix
from sims.tables import print_table

UNITS, SPARSE_DEGREE = 1000, 16
PAPER = {"ViR": (0.98, 0.99, 1.02), "Random": (0.09, 0.02, 0.20)}


def draw_random_graph(degree: float, rng: np.random.Generator) -> np.ndarray:
    return np.triu(rng.random((UNITS, UNITS)) < degree / (UNITS - 1), 1)


def main() -> None:
    rng = np.random.default_rng(0)
    vir = compute_small_worldness(build_vir_matrix(UNITS, 0.9, rng).to_dense())
    dense, sparse = (
        compute_small_worldness(draw_random_graph(k, rng)) for k in (vir["degree"], SPARSE_DEGREE)
    )
    rows = [
        [name, "as printed in the paper", *(f"{value:.2f}" for value in row)]
        for name, row in PAPER.items()
    ]
    for name, graph, baseline in [
        ("ViR", vir, vir),
        ("Random", dense, dense),
        ("ViR", vir, sparse),
        ("Random", sparse, sparse),
    ]:
        path_length = graph["path_length"] / baseline["regular_path_length"]
        clustering = graph["clustering"] / baseline["regular_clustering"]
        names = f"{name}, degree {graph['degree']:.0f}", f"degree {baseline['degree']:.0f}"
        rows.append(
            [
                *names,
                *(f"{value:.3f}" for value in (path_length, clustering, clustering / path_length)),
            ]
        )
    print_table(["Graph", "Regular network", "l / l₀", "C / C₀", "δ"], rows, 2)


if __name__ == "__main__":
    main()
