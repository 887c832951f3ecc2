"""The float recurrence of a leaky reservoir."""

from collections.abc import Callable

import numba
import numpy as np

from hwrc.errors import DataError
from hwrc.jit import compile_cached
from hwrc.reservoirs.matrix import RealMatrix

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "saturate": lambda x: x.clip(-1, 1),
    "relu": lambda x: x.clip(0, 1),
}


def run_recurrence(
    matrix: RealMatrix,
    drive: np.ndarray,
    state: np.ndarray,
    activation: Callable[[np.ndarray], np.ndarray] | str,
    leak: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Run `x(t) = (1 − leak) x(t − 1) + leak × activation(drive(t) + matrix × x(t − 1))`.

    `drive` is `[batch, time, units]`, and the initial `state` is `[batch, units]`. Return all
    states and the last one, in float64. `activation` is a function, or one of `tanh`, `saturate`
    and `relu`. A named activation with a sparse matrix runs in a compiled loop.
    """
    units = matrix.shape[0]
    DataError.require(
        drive.shape[2:] == (units,) and state.shape == (len(drive), units),
        f"a reservoir of {units} units requires a drive [batch, time, {units}] and a state "
        f"[batch, {units}]; got {list(drive.shape)} and {list(state.shape)}",
    )
    if isinstance(activation, str) and not isinstance(matrix, np.ndarray):
        state = np.array(state, np.float64, order="C")
        states = _run_sparse_recurrence(
            (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data),
            np.ascontiguousarray(drive, np.float64),
            state,
            np.full(units, leak, np.float64),
            activation == "tanh",
            0.0 if activation == "relu" else -1.0,
        )
        return states, state
    activate = _ACTIVATIONS[activation] if isinstance(activation, str) else activation
    states = np.empty(drive.shape)
    for t in range(drive.shape[1]):
        state = (1 - leak) * state + leak * activate(drive[:, t] + (matrix @ state.T).T)
        states[:, t] = state
    return states, state


@numba.njit(inline="always", error_model="numpy")
def _approximate_tanh(z: float) -> float:
    """Return `tanh(z)` to about 10⁻¹⁵, without a library call that would prevent vectorization.

    Lambert's continued fraction gives `p / q = tanh(z / 32)`, and five doublings give `tanh(z)`.
    """
    z = min(max(z, -20.0), 20.0) / 32
    square = z * z
    p = z * (135135 + square * (17325 + square * (378 + square)))
    q = 135135 + square * (62370 + square * (3150 + square * 28))
    for _ in range(5):
        p, q = 2 * p * q, p * p + q * q
    return p / q


@compile_cached(nogil=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _run_sparse_recurrence(
    csr_arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    drive: np.ndarray,
    state: np.ndarray,
    leak: np.ndarray,
    is_tanh: bool,
    minimum: float,
) -> np.ndarray:
    """Return all states, and update `state` in place. Unless `is_tanh`, clip at `minimum` and 1."""
    row_starts, columns, values = csr_arrays
    states, sums = np.empty_like(drive), np.empty(drive.shape[2])
    has_one_entry_per_row = (row_starts == np.arange(len(row_starts))).all()
    for b in range(len(drive)):
        x = state[b]
        for t in range(drive.shape[1]):
            if has_one_entry_per_row:
                for i in range(len(x)):
                    sums[i] = drive[b, t, i] + values[i] * x[np.uint64(columns[i])]
            else:
                for i in range(len(x)):
                    total = drive[b, t, i]
                    for k in range(np.uint64(row_starts[i]), np.uint64(row_starts[i + 1])):
                        total += values[k] * x[np.uint64(columns[k])]
                    sums[i] = total
            if is_tanh:
                for i in range(len(x)):
                    sums[i] = _approximate_tanh(sums[i])
            else:
                for i in range(len(x)):
                    sums[i] = min(max(sums[i], minimum), 1.0)
            for i in range(len(x)):
                states[b, t, i] = x[i] = x[i] + leak[i] * (sums[i] - x[i])
    return states
