"""How do spectral radius and input scaling set the ViR reservoir's stability and memory?

    python -m sims.hardware.edge_of_chaos [--units 1000]

These are the paper's Figures 5 and 7. As there, the drive is Gaussian and 5% of the input weights
are set, uniform within ± the input scaling. The paper does not give its input's size or variance;
here it is one channel of variance 1.
"""

import argparse
from pathlib import Path

import numpy as np

from hwrc.reservoirs.analysis import compute_capacities, compute_lyapunov_exponent
from hwrc.reservoirs.dynamics import FloatReservoir
from hwrc.reservoirs.topologies import build_vir_matrix
from hwrc.studies.plots import create_figure, set_log_scale
from sims.tables import print_table

RADII = (0.5, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0)
SCALINGS = (0.01, 0.1, 1.0, 10.0)
INPUT_DENSITY = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--units", type=int, default=300)
    parser.add_argument("--output", type=Path, default=Path("runs/edge-of-chaos.png"))
    args = parser.parse_args()
    rng, units = np.random.default_rng(0), args.units
    matrix = build_vir_matrix(units, 1.0, rng).to_dense()
    matrix /= np.abs(np.linalg.eigvals(matrix)).max()
    weights = rng.uniform(-1, 1, (units, 1)) * (rng.random((units, 1)) < INPUT_DENSITY)
    drive = rng.standard_normal((12 * units, 1))

    exponents, memories = np.empty((2, len(RADII), len(SCALINGS)))
    for i, radius in enumerate(RADII):
        for j, scaling in enumerate(SCALINGS):
            reservoir = FloatReservoir(matrix * radius, weights * scaling)
            states = reservoir.advance(drive[None])[0][0]
            memories[i, j] = compute_capacities(
                drive[:, 0], states, units, degree=1
            ).memory_capacity
            exponents[i, j] = compute_lyapunov_exponent(reservoir, drive[:600])
    rows = (
        [f"{radius:g}", *map("{:+.3f}, {:.1f}".format, exponents[i], memories[i])]
        for i, radius in enumerate(RADII)
    )
    print_table(["Radius", *(f"Scaling {s:g}: λ, MC" for s in SCALINGS)], rows, 0)

    with create_figure(args.output, f"The ViR topology, {units} units", 4) as axes:
        for k, (name, values) in enumerate(
            {"Lyapunov exponent": exponents, "MC": memories}.items()
        ):
            axes[k].plot(RADII, values, "o-", label=[f"scaling {s:g}" for s in SCALINGS])
            axes[k].set(xlabel="spectral radius", ylabel=name, title="Figure 5")
            axes[k + 2].plot(SCALINGS, values.T, "o-", label=[f"radius {r:g}" for r in RADII])
            axes[k + 2].set(xlabel="input scaling", ylabel=name, title="Figure 7")
            set_log_scale(axes[k + 2], "x")
        axes[1].legend()
        axes[3].legend()


if __name__ == "__main__":
    main()
