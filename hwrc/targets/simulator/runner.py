"""Run a program in chunks that fit the processor cache, on several threads."""

import math
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hwrc.errors import DataError, SettingsError
from hwrc.program import Program, Range, Scan, SeriesInput, State
from hwrc.program.passes.liveness import compute_value_lifetimes
from hwrc.targets.simulator import kernels
from hwrc.targets.simulator.layouts import BLOCK_LINES
from hwrc.targets.simulator.replay import RecordedStep
from hwrc.targets.simulator.steps import (
    SIMULATOR_OPS,
    Invoker,
    ReferenceStep,
    select_drive_dtype,
    select_storage_dtype,
)

_CHUNK_ELEMENTS = 1 << 16
"""The size of a chunk's largest tensor, at which an op's input and output fit the L2 cache."""

_MAX_CHUNK_ELEMENTS = 1 << 22
"""Wide samples exceed `_CHUNK_ELEMENTS` to share each load of a weight, up to this size."""

_MIN_THREAD_ELEMENTS = 1 << 18
"""With fewer elements, a thread costs more time than it saves."""


class Simulator:
    """Computes exactly `Program.reference` with compiled kernels. It keeps no state between calls.

    A batch is split among `threads`: by default one per core, or `NUMBA_NUM_THREADS`.
    The `dtype` argument sets the result's type, which saves converting a large result.
    """

    def __init__(self, program: Program, threads: int | None = None) -> None:
        SettingsError.require(
            threads is None or threads >= 1, f"threads must be at least 1; got {threads}"
        )
        self.program, self.threads = program, threads
        port, types = program.input, program.types
        self._is_series = types[0].is_series
        self._state_vectors = [(key, t.size, t.range) for key, t in program.state_types.items()]
        if isinstance(port, SeriesInput):
            self._scaling = port.offset, port.scale, port.range.low, port.range.high

        dtypes = [select_storage_dtype(t.range) for t in types]
        for node in program.nodes:
            if isinstance(node.op, Scan):
                (drive,) = node.inputs
                dtypes[drive] = np.promote_types(
                    dtypes[drive], select_drive_dtype(node.op, types[drive])
                )
        lifetimes = compute_value_lifetimes(program)
        self._steps, self._is_recordable = [], self._is_series
        for index, (node, dtype) in enumerate(zip(program.nodes, dtypes[1:], strict=True)):
            inputs = program.get_input_types(node)
            step = SIMULATOR_OPS.get_handler(node.op)(node.op, inputs, dtype)
            self._is_recordable &= not isinstance(step, ReferenceStep)
            dead_values = [i for i in node.inputs if lifetimes[i][-1] == index]
            state_keys = {name: f"{node.name}.{name}" for name in node.op.get_state_types(inputs)}
            self._steps.append((step, node.inputs, dead_values, state_keys))
        self._thread_local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Simulator, (self.program, self.threads)

    def run(self, raw: ArrayLike, dtype: DTypeLike = np.int64) -> np.ndarray:
        """Return the integer result for a batch of `raw` images or series."""
        return self.stream(raw, None, dtype)[0]

    def stream(
        self, raw: ArrayLike, state: State | None = None, dtype: DTypeLike = np.int64
    ) -> tuple[np.ndarray, State]:
        """Return the result for the next chunk `raw[batch, time, channels]`, and the next state.

        The result of a pooled program covers all steps so far. `state` is not modified.
        """
        return self._run_batch(self._quantize_input(raw)[0], state, dtype)

    def stream_and_count(
        self, raw: ArrayLike, state: State | None = None
    ) -> tuple[np.ndarray, State, int]:
        """Return the results of `stream`, and the number of clipped values in `raw`."""
        x, clipped_count = self._quantize_input(raw)
        return *self._run_batch(x, state, np.int64), clipped_count

    def advance(
        self, quantized: np.ndarray, state: State | None = None, dtype: DTypeLike = np.int64
    ) -> tuple[np.ndarray, State]:
        """Return the results of `stream` for a chunk that is already `quantized`."""
        x, expected = np.asarray(quantized), self.program.types[0]
        sizes = x.shape[2:] if self._is_series else x.shape[1:]
        if sizes != expected.step_shape or not _is_integer_in_range(expected.range, x):
            raise DataError(
                f"quantized must be a batch of {expected.shape} integers in {expected.range}; "
                f"got {x.dtype} of shape {x.shape}"
            )
        return self._run_batch(x, state, dtype)

    def _quantize_input(self, raw: ArrayLike) -> tuple[np.ndarray, int]:
        """Return the quantized `raw`, and the number of clipped values."""
        port = self.program.input
        if isinstance(port, SeriesInput):
            with np.errstate(over="ignore"):
                series = np.array(raw, np.float32, order="C")
            x = np.empty(series.shape, np.int16)
            if series.shape[2:] == port.offset.shape:
                clipped_count = kernels.quantize_series(series, *self._scaling, x)
                if clipped_count >= 0:
                    return x, clipped_count
        return port.quantize(raw), 0  # For a series, this raises the specific error.

    def _copy_state(self, state: State, batch_size: int) -> State:
        """Validate `state` and return an int64 copy. The kernels do not check bounds."""
        copy = {}
        for key, size, limits in self._state_vectors:
            vectors = np.asarray(state.get(key, ()))
            if vectors.shape != (batch_size, size) or not _is_integer_in_range(limits, vectors):
                raise DataError(
                    f"the state {key!r} must be [{batch_size}, {size}] integers in {limits}; "
                    f"got {vectors.dtype} of shape {vectors.shape}. "
                    "Pass the state that this model returned for this batch"
                )
            copy[key] = vectors.astype(np.int64, order="C")
        return copy

    def _evaluate_chunk(
        self, x: np.ndarray, state: State, invoke: Invoker = operator.call
    ) -> np.ndarray:
        """Return the result for the chunk `x`, and update `state` in place."""
        values: list[Any] = [np.ascontiguousarray(x, np.int16)]
        for step, inputs, dead_values, state_keys in self._steps:
            chunk_state = {name: state[key] for name, key in state_keys.items()}
            values.append(step([values[i] for i in inputs], chunk_state, invoke))
            for i in dead_values:
                values[i] = None
        return values[-1]

    def _run_batch(
        self, x: np.ndarray, state: State | None, dtype: DTypeLike
    ) -> tuple[np.ndarray, State]:
        """Return the result for the valid quantized batch `x`, and the next state."""
        program, batch_size = self.program, len(x)
        step_count = x.shape[1] if self._is_series else 1
        if self._is_recordable and batch_size == step_count == 1:
            local = self._thread_local
            if not hasattr(local, "recorded_step"):
                local.recorded_step = RecordedStep(program, self._evaluate_chunk)
            if output := local.recorded_step.run_step(x, state or program.create_initial_state(1)):
                return output[0].astype(dtype), output[1]

        state = state and self._copy_state(state, batch_size)
        state = state or program.create_initial_state(batch_size)
        result, result_steps = program.result, program.count_result_steps(step_count, state)
        step_elements = program.chunk_plan.max_step_elements
        element_count = batch_size * step_count * step_elements
        if element_count <= _CHUNK_ELEMENTS:
            return self._evaluate_chunk(x, state).astype(dtype), state

        y = np.empty((batch_size, *(size or result_steps for size in result.shape)), dtype)
        max_threads = self.threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        thread_count = min(max_threads, batch_size, math.ceil(element_count / _MIN_THREAD_ELEMENTS))
        min_lines = max(min(_MAX_CHUNK_ELEMENTS // step_elements, BLOCK_LINES), 1)
        block_size = max(_CHUNK_ELEMENTS // (step_elements * step_count), min_lines)
        block_size = min(block_size, math.ceil(batch_size / thread_count))
        chunk_steps = max(_CHUNK_ELEMENTS // (step_elements * block_size), min_lines)

        def run_block(first_row: int) -> None:
            rows, written_steps = slice(first_row, first_row + block_size), 0
            chunk_state = {key: vectors[rows] for key, vectors in state.items()}
            for start in range(0, step_count, chunk_steps):
                chunk = x[rows, start : start + chunk_steps] if self._is_series else x[rows]
                chunk_result = self._evaluate_chunk(chunk, chunk_state)
                if result.is_series:
                    y[rows, written_steps : written_steps + chunk_result.shape[1]] = chunk_result
                    written_steps += chunk_result.shape[1]
                else:
                    y[rows] = chunk_result

        with ThreadPoolExecutor(thread_count) as executor:
            map_blocks = executor.map if thread_count > 1 else map
            list(map_blocks(run_block, range(0, batch_size, block_size)))
        return y, state


def _is_integer_in_range(limits: Range, values: np.ndarray) -> bool:
    """Return whether `values` has an integer dtype and lies within `limits`."""
    return values.dtype.kind in "iu" and kernels.is_in_range(
        values.ravel(), limits.low, limits.high
    )
