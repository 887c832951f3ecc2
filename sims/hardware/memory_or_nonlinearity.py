"""Do R²SP's static layers escape the trade of memory against non-linearity?

    python -m sims.hardware.memory_or_nonlinearity

Both models have the same number of neurons, in fixed point. A stronger drive makes a
reservoir more non-linear and shortens its memory.
"""

import argparse
from pathlib import Path

import numpy as np

from hwrc.data.tasks import narma10
from hwrc.settings.signals import SignalSettings
from hwrc.studies.analysis import measure
from hwrc.studies.plots import create_figure
from hwrc.studies.subprograms import FixedPointDynamics, extract_reservoir
from hwrc.training.signals import fit_signals
from sims.tables import print_table

SCALINGS = (1 / 64, 1 / 16, 1 / 4, 1)
MODELS = {
    "ESN": {},
    "R²SP": {"model": "r2sp"},
    "R²SP, no input layer": {"model": "r2sp", "input_units": 0},
}
UNITS, SEED_COUNT, BITS = 150, 2, (16, 8)


def measure_capacities(scaling: float, **options: object) -> np.ndarray:
    """Return the memory and non-linear capacity, averaged over the seeds."""
    results = []
    for seed in range(SEED_COUNT):
        settings = SignalSettings(
            units=UNITS, seed=seed, input_scaling=scaling, spectral_radius=0.9375, tune=False,
            **options,
        )  # fmt: skip
        # The data only calibrates the fixed layers; the readout is not used.
        program = fit_signals(narma10(1000), settings).file.program
        measures = measure(FixedPointDynamics(extract_reservoir(program, "reservoir"), scaling))
        results.append([measures["memory_capacity"], measures["nonlinear_capacity"]])
    return np.mean(results, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("runs/memory-or-nonlinearity.png"))
    output = parser.parse_args().output
    table = []
    with create_figure(
        output, f"{UNITS} neurons, from a weak drive to a strong one", len(BITS)
    ) as row:
        for axes, bits in zip(row, BITS, strict=True):
            means = {
                name: np.array(
                    [measure_capacities(s, state_bits=bits, **options) for s in SCALINGS]
                )
                for name, options in MODELS.items()
            }
            for i, scaling in enumerate(SCALINGS):
                cells = ("{:.1f}, {:.1f}".format(*rows[i]) for rows in means.values())
                table.append([bits, f"{scaling:.2g}", *cells])
            for name, rows in means.items():
                axes.plot(*rows.T, "o-", label=name)
            axes.set(xlabel="memory capacity", ylabel="capacity of degrees 2 and 3")
            axes.legend(title=f"{bits}-bit states")
    print_table(["State bits", "Input scaling", *MODELS], table, 0)


if __name__ == "__main__":
    main()
