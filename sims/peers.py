"""Time the fit and the prediction of an ESN in hwrc, ReservoirPy, rclib, resdag and PyRCN.

    pip install ".[peers]"
    python -m sims.peers

The task is NARMA-10, with fixed settings and no tuning. Every run builds and fits a new model,
then predicts another series once. The fastest run of each is shown. All get the same 10% sparse
matrix except rclib, which does not accept one and generates its own within its fit time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import rclib
import resdag
import scipy.sparse
import torch
from pyrcn.base.blocks import InputToNode, NodeToNode
from pyrcn.echo_state_network import ESNRegressor
from pyrcn.linear_model import IncrementalRegression
from reservoirpy.nodes import Reservoir, Ridge
from threadpoolctl import threadpool_limits

import hwrc
from hwrc.data.tasks import narma10
from sims.tables import print_table

CONNECTIVITY, SPECTRAL_RADIUS, LEAK, WASHOUT = 0.1, 0.875, 0.875, 100
INPUT_SCALING, BIAS_SCALING = 0.125, 0.25
"""The standard deviation of a neuron's input drive, and the maximum bias."""
INPUT_WEIGHT = INPUT_SCALING * 3**0.5
"""The bound of uniform weights that turn a standardized input into that drive."""
ALPHA, RELATIVE_RIDGE = 1e-6, 1e-8
"""The peers' ridge constant, and hwrc's approximately equivalent `ridge` for 10,000 steps."""

SparseMatrix = scipy.sparse.csr_array
PredictFunction = Callable[[np.ndarray], np.ndarray]

FIRST_CALL_SCRIPT = """
import time, numpy, torch, hwrc
model, x = hwrc.ESNRegressor(units=100, tune=False), numpy.sin(numpy.arange(1000))
start = time.perf_counter()
model.fit(x, x).predict(x)
print(time.perf_counter() - start)
"""


def fit_hwrc(
    matrix: SparseMatrix, x: np.ndarray, y: np.ndarray, topology: str = ""
) -> PredictFunction:
    topology_settings = {"topology": topology, "spectral_radius": SPECTRAL_RADIUS}
    model = hwrc.ESNRegressor(
        units=matrix.shape[0],
        **(topology_settings if topology else {"recurrent_matrix": matrix}),
        leak=LEAK,
        input_scaling=INPUT_SCALING,
        bias_scaling=BIAS_SCALING,
        ridge=RELATIVE_RIDGE,
        washout=WASHOUT,
        tune=False,
        device="cpu",
    )
    return model.fit(x, y).predict


def fit_rclib(matrix: SparseMatrix, x: np.ndarray, y: np.ndarray) -> PredictFunction:
    settings = matrix.shape[0], SPECTRAL_RADIUS, CONNECTIVITY, LEAK, INPUT_WEIGHT
    model = rclib.ESN()
    model.add_reservoir(rclib.reservoirs.RandomSparse(*settings, include_bias=True))
    model.set_readout(rclib.readouts.Ridge(ALPHA, include_bias=True, solver="cholesky"))
    model.fit(x, y, WASHOUT)
    return model.predict


def fit_reservoirpy(matrix: SparseMatrix, x: np.ndarray, y: np.ndarray) -> PredictFunction:
    weights, bias = draw_input_weights(matrix)
    # A dense product is the faster one at the smallest size.
    recurrent = matrix if matrix.shape[0] > 100 else matrix.toarray()
    reservoir, readout = Reservoir(W=recurrent, Win=weights, bias=bias, lr=LEAK), Ridge(ALPHA)
    readout.fit(reservoir.run(x), y, warmup=WASHOUT)
    return lambda series: readout.run(reservoir.run(series))


@torch.inference_mode()
def fit_resdag(matrix: SparseMatrix, x: np.ndarray, y: np.ndarray) -> PredictFunction:
    units, (weights, _) = matrix.shape[0], draw_input_weights(matrix)
    reservoir = resdag.ESNLayer(
        units,
        feedback_size=1,
        bias_scaling=BIAS_SCALING,
        leak_rate=LEAK,
        sparse="auto",
        feedback_initializer=lambda rows, columns: weights,
        topology=lambda size: matrix.toarray(),
        seed=0,
    )
    readout = resdag.RidgeReadoutLayer(units, 1, alpha=ALPHA)
    x_batch, y_batch = (torch.tensor(a[None], dtype=torch.float32) for a in (x, y))
    readout.fit(reservoir(x_batch)[:, WASHOUT:], y_batch[:, WASHOUT:])

    @torch.inference_mode()
    def predict(series: np.ndarray) -> np.ndarray:
        return readout(reservoir(torch.tensor(series[None], dtype=torch.float32)))[0].numpy()

    return predict


def fit_pyrcn(matrix: SparseMatrix, x: np.ndarray, y: np.ndarray) -> PredictFunction:
    units, (weights, bias) = matrix.shape[0], draw_input_weights(matrix)
    model = ESNRegressor(
        input_to_node=InputToNode(
            hidden_layer_size=units,
            input_activation="identity",
            predefined_input_weights=weights.T,
            predefined_bias_weights=bias[:, None],
        ),
        node_to_node=NodeToNode(
            hidden_layer_size=units, leakage=LEAK, predefined_recurrent_weights=matrix.T.toarray()
        ),
        regressor=IncrementalRegression(alpha=ALPHA),
        washout=WASHOUT,
        verbose=False,
    )
    return model.fit(x, y).predict


PEERS = {
    "rclib": fit_rclib,
    "ReservoirPy": fit_reservoirpy,
    "resdag": fit_resdag,
    "PyRCN": fit_pyrcn,
}
HWRC_VARIANTS = {
    "hwrc, same matrix": fit_hwrc,
    "hwrc, ring": partial(fit_hwrc, topology="ring"),
    "hwrc, Hadamard": partial(fit_hwrc, topology="hadamard"),
}


def draw_matrix(units: int) -> SparseMatrix:
    rng = np.random.default_rng(0)
    dense = rng.uniform(-1, 1, (units, units)) * (rng.random((units, units)) < CONNECTIVITY)
    return SparseMatrix(dense * SPECTRAL_RADIUS / np.abs(np.linalg.eigvals(dense)).max())


def draw_input_weights(matrix: SparseMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return input weights `[units, 1]` and biases `[units]`."""
    weights, bias = np.random.default_rng(1).uniform(-1, 1, (2, matrix.shape[0]))
    return weights[:, None] * INPUT_WEIGHT, bias * BIAS_SCALING


def draw_series(step_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardized input and the target of NARMA-10."""
    samples = narma10(step_count, seed)
    (u,), (y,) = samples.inputs, samples.targets
    return (u.astype(float) - 0.25) * 48**0.5, y.astype(float)


def measure_library(
    fit: Callable[..., PredictFunction], matrix: SparseMatrix, step_count: int
) -> tuple[float, float, float]:
    """Return the minimum fit and prediction seconds over 2 seconds of runs, and the NRMSE."""
    train, (x, y) = draw_series(step_count, 0), draw_series(step_count, 1)
    timings = []
    while np.sum(timings) < 2:
        start = time.perf_counter()
        predict = fit(matrix, *train)
        fit_end = time.perf_counter()
        predicted = predict(x)
        timings.append((fit_end - start, time.perf_counter() - fit_end))
    errors = (predicted.reshape(y.shape) - y)[WASHOUT:]
    return *np.min(timings, axis=0), np.sqrt(np.mean(errors**2)) / y[WASHOUT:].std()


def time_first_calls() -> list[float]:
    """Return the seconds of a new process's first fit and prediction, uncached and cached."""
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", FIRST_CALL_SCRIPT], {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.check_output, command, env=os.environ | environment)
        return [float(run()), float(run())]


def compare_libraries(sizes: list[int], step_count: int) -> Iterator[list[str]]:
    for units in sizes:
        matrix = draw_matrix(units)
        rows = {
            name: measure_library(fit, matrix, step_count)
            for name, fit in (PEERS | HWRC_VARIANTS).items()
        }
        best_fit, best_predict, _ = np.min([rows[name] for name in PEERS], axis=0)
        for name, (fit_time, predict_time, error) in rows.items():
            figures = f"{fit_time:.3g}", f"{predict_time / step_count * 1e6:.2f}", f"{error:.3f}"
            speeds = f"{best_fit / fit_time:.2f}×", f"{best_predict / predict_time:.2f}×"
            yield [f"{units:,}", name, *figures, *speeds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--units", type=int, nargs="+", default=[100, 500, 2000])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    for fit in (PEERS | HWRC_VARIANTS).values():
        fit(draw_matrix(100), *draw_series(500, 0))(draw_series(500, 1)[0])
    threadpool_limits(options.threads)  # After the warm-up, which has loaded every library.

    figures = "Fit, s", "Predict, µs a step", "NRMSE", "Fit speed", "Predict speed"
    print_table(
        ["Units", "Library", *figures], compare_libraries(options.units, options.steps), left=2
    )
    uncached_seconds, cached_seconds = time_first_calls()
    print(f"\nSpeeds are relative to the fastest peer. Threads: {options.threads}.")
    print(
        f"hwrc's first call takes {uncached_seconds:.1f} s to compile, "
        f"and {cached_seconds:.1f} s once cached."
    )


if __name__ == "__main__":
    main()
