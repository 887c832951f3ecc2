"""Time the simulator on one streaming step, and on 10,000 images.

    python -m sims.simulator_speed

Time does not depend on the weights, so each model is fitted briefly on random data.
"""

import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np

import hwrc
from hwrc.targets.simulator import Simulator
from sims.tables import print_table

IMAGE_COUNT = 10_000
IMAGE_MODELS = {
    "vir-grid, 28 × 28 × 1": ((28, 28, 1), {"model": "vir-grid"}),
    "vir-grid, 32 × 32 × 3": ((32, 32, 3), {"model": "vir-grid"}),
    "vir of 1,000 units, 32 × 32 × 3": ((32, 32, 3), {"model": "vir", "units": 1000}),
}


def measure_microseconds(call: partial) -> str:
    call()
    return f"{min(timeit.repeat(call, number=500, repeat=10)) / 500 * 1e6:.1f}"


def time_steps(rng: np.random.Generator) -> Iterator[list[str]]:
    x = rng.normal(size=(20, 100, 1)).astype(np.float32)
    estimators = {
        "ESN, ring": (hwrc.ESNRegressor(), x),
        "ESN, 10% sparse": (hwrc.ESNRegressor(topology="sparse"), x),
        "R²SP": (hwrc.R2SPRegressor(), x),
        "ESN classifier, pooled": (hwrc.ESNClassifier(), np.arange(len(x)) % 2),
    }
    for name, (estimator, y) in estimators.items():
        model = estimator.set_params(units=200, tune=False).fit(x, y).model_
        step = x[:1, :1]
        _, state = model.stream(step)
        calls = (
            partial(runner.stream, step, state) for runner in (Simulator(model.program), model)
        )
        yield [name, *map(measure_microseconds, calls)]


def time_images(rng: np.random.Generator) -> Iterator[list[str]]:
    for name, (shape, settings) in IMAGE_MODELS.items():
        images = rng.integers(256, size=(IMAGE_COUNT, *shape), dtype=np.uint8)
        estimator = hwrc.ViRClassifier(epochs=1, quantized_epochs=0, **settings)
        program = estimator.fit(images[:20], np.arange(20) % 10).model_.program
        Simulator(program).run(images[:1])
        runs = (partial(Simulator(program, threads).run, images) for threads in (1, None))
        seconds = (f"{timeit.timeit(run, number=1):.2f}" for run in runs)
        yield [name, *seconds]


if __name__ == "__main__":
    header = "One step at 200 units", "`Simulator.stream`, µs", "`Model.stream`, µs"
    print_table(header, time_steps(np.random.default_rng(0)))
    print()
    header = f"{IMAGE_COUNT:,} images", "One thread, s", "All cores, s"
    print_table(header, time_images(np.random.default_rng(0)))
