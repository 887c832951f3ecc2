"""The grid reservoir's forward and backward passes on the CPU. Each image stays in the cache."""

import numba
import numpy as np

from hwrc.jit import compile_cached

_compile_kernel = compile_cached(parallel=True, fastmath={"contract", "nnan", "nsz"})


@numba.njit(inline="always")
def _get_grid_position(direction: int, line: int, step: int, step_count: int) -> tuple[int, int]:
    """Return the row and column of `step` on `line`. `direction` indexes down, up, right, left."""
    offset = step_count - 1 - step if direction & 1 else step
    return (offset, line) if direction < 2 else (line, offset)


@_compile_kernel
def scan_forward(
    drive: np.ndarray, ring: np.ndarray, maximum: np.float32, scale: np.float32, states: np.ndarray
) -> None:
    """Fill `states [batch, height, width, directions, units]` from `drive [batch, …, units]`.

    `ring` is `[2, units]`: each unit's weight on itself and on the previous unit. States are
    clipped to `[−1, maximum]`, and rounded to multiples of `1 / scale` unless `scale` is 0.
    """
    batch_size, height, width, units = drive.shape
    self_weights, neighbour_weights = ring[0], ring[1]
    lsb = np.float32(1) / max(scale, np.float32(1))
    for image in numba.prange(batch_size):
        # Each line's previous state, preceded by a copy of its last unit to close the ring.
        previous = np.empty((max(height, width), units + 1), np.float32)
        for direction in range(states.shape[3]):
            step_count, line_count = (height, width) if direction < 2 else (width, height)
            previous[:] = 0
            for step in range(step_count):
                for line in range(line_count):
                    row, column = _get_grid_position(direction, line, step, step_count)
                    for i in range(units):
                        x = drive[image, row, column, i] + self_weights[i] * previous[line, i + 1]
                        x += neighbour_weights[i] * previous[line, i]
                        x = np.rint(x * scale) * lsb if scale else x
                        x = min(max(x, np.float32(-1)), maximum)
                        states[image, row, column, direction, i] = x
                    for i in range(units):
                        previous[line, i + 1] = states[image, row, column, direction, i]
                    previous[line, 0] = states[image, row, column, direction, units - 1]


@_compile_kernel
def scan_backward(
    state_gradient: np.ndarray,
    states: np.ndarray,
    ring: np.ndarray,
    maximum: np.float32,
    drive_gradient: np.ndarray,
) -> None:
    """Fill `drive_gradient` from `state_gradient`. A clipped state propagates no gradient."""
    batch_size, height, width, units = drive_gradient.shape
    self_weights, next_weights = ring[0], np.concatenate((ring[1, 1:], ring[1, :1]))
    for image in numba.prange(batch_size):
        drive_gradient[image] = 0
        carried = np.empty((max(height, width), units), np.float32)
        masked = np.empty(units + 1, np.float32)
        for direction in range(states.shape[3]):
            step_count, line_count = (height, width) if direction < 2 else (width, height)
            carried[:] = 0
            for step in range(step_count - 1, -1, -1):
                for line in range(line_count):
                    row, column = _get_grid_position(direction, line, step, step_count)
                    for i in range(units):
                        x = states[image, row, column, direction, i]
                        total = state_gradient[image, row, column, direction, i] + carried[line, i]
                        masked[i] = total * np.float32((x > np.float32(-1)) & (x < maximum))
                    masked[units] = masked[0]
                    for i in range(units):
                        drive_gradient[image, row, column, i] += masked[i]
                    for i in range(units):
                        carried[line, i] = (
                            self_weights[i] * masked[i] + next_weights[i] * masked[i + 1]
                        )
