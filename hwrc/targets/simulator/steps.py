"""For each op, the function that runs it on one chunk. The fallback is the op's NumPy reference."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from hwrc.program import (
    Add,
    Concat,
    Frames,
    LayerNorm,
    Lookup,
    MatMul,
    Multiply,
    Op,
    Patches,
    Pool,
    Range,
    Rescale,
    Reshape,
    Scan,
    TensorType,
)
from hwrc.program.dispatch import OpTable
from hwrc.program.ops import OpState
from hwrc.program.ops.scan import DIRECTIONS
from hwrc.program.ops.spectrum import LogSpectrum
from hwrc.targets.simulator import kernels
from hwrc.targets.simulator.compiler import LANES
from hwrc.targets.simulator.layouts import (
    INT16,
    ProductWorkspace,
    create_aligned_zeros,
    pack_tables,
    pack_weight,
    pad_to_panels,
)
from hwrc.targets.simulator.scan import ScanParameters, compute_scan
from hwrc.targets.simulator.spectrum import SpectrumTables, compute_log_spectrum

Invoker = Callable[..., object]
"""`operator.call`, or a recorder. A compiled step makes every arithmetic call through it."""

StepFunction = Callable[[Sequence[np.ndarray], OpState, Invoker], np.ndarray]
"""Like `Op.run_reference`, on C-contiguous arrays of any integer dtype. It mutates the state."""

StepBuilder = Callable[[Op, list[TensorType], np.dtype], StepFunction]
"""Takes an op, its input types, and the dtype that its consumers prefer for its result."""

_NO_STATE = np.zeros((0, 0), np.int64)
_LIMB_BITS = 15


@dataclass(frozen=True)
class ReferenceStep:
    """Runs `op.run_reference`. It bypasses the invoker, so it cannot be recorded."""

    op: Op
    needs_int64: bool = True
    """False only for an op that moves values without arithmetic, which cannot overflow."""

    def __call__(self, values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        inputs = [x.astype(np.int64) for x in values] if self.needs_int64 else values
        next_state = dict(state)
        y = self.op.run_reference(inputs, next_state)
        for name, vectors in next_state.items():
            state[name][...] = vectors
        return np.ascontiguousarray(y)


class FramesStep(ReferenceStep):
    """Runs `Frames` by copying strided windows, without widening its input to int64."""

    op: Frames

    def __call__(self, values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        (x,), op, history = values, self.op, state["history"]
        batch_size, step_count, channels = x.shape
        dtype = np.promote_types(x.dtype, np.int16)
        samples = x.reshape(batch_size, step_count * channels)
        extended = np.concatenate([history, samples], axis=1, dtype=dtype)
        frame_count, frame_size = op.count_output_steps(step_count, state), op.length * channels
        first_start = (op.hop - 1 - int(state["phase"].max(initial=0))) * channels
        strides = extended.strides[0], op.hop * channels * dtype.itemsize, dtype.itemsize
        frames = as_strided(
            extended[:, first_start:], (batch_size, frame_count, frame_size), strides
        )
        history[...] = extended[:, step_count * channels :]
        state["phase"][...] = (state["phase"] + step_count) % op.hop
        return frames.copy()


SIMULATOR_OPS: OpTable[StepBuilder] = OpTable("simulator", lambda op, *_: ReferenceStep(op))


def select_storage_dtype(value_range: Range) -> np.dtype:
    """Return the narrowest signed dtype of at least 16 bits that holds `value_range`."""
    return np.promote_types(value_range.dtype, np.int16)


def select_drive_dtype(op: Scan, drive: TensorType) -> np.dtype:
    """Return the dtype in which `op` sums, and in which its kernel therefore takes the drive."""
    return _select_lane_dtype(op.get_sum_range(drive.range), int(max(op.shift, op.drive_shift)))


def _select_lane_dtype(value_range: Range, shift: int) -> np.dtype:
    """Return int32 if it holds `value_range` plus the rounding offset of `shift`, else int64."""
    return np.dtype(np.int32 if value_range.max_magnitude + (2 << shift) <= 1 << 31 else np.int64)


def _cast_array(x: np.ndarray, dtype: DTypeLike, invoke: Invoker) -> np.ndarray:
    if x.dtype == dtype:
        return x
    y = np.empty(x.shape, dtype)
    invoke(np.copyto, y, x, "unsafe")
    return y


def _apply_ufunc(
    ufunc: np.ufunc, a: np.ndarray, b: np.ndarray | int, invoke: Invoker
) -> np.ndarray:
    y = np.empty_like(a)
    invoke(ufunc, a, b, y)
    return y


@SIMULATOR_OPS.register(Frames)
def _build_frames_step(op: Frames, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    return FramesStep(op, needs_int64=False)


@SIMULATOR_OPS.register(Patches, Reshape)
def _build_layout_step(op: Op, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    return ReferenceStep(op, needs_int64=False)


@SIMULATOR_OPS.register(MatMul)
def _build_matmul_step(op: MatMul, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    if not (matrix := pack_weight(op.weight)):
        return ReferenceStep(op)
    dtype = np.promote_types(dtype, np.int32)
    zero_bias = pad_to_panels(np.zeros(matrix.rows), dtype)
    bias = zero_bias if op.bias is None else pad_to_panels(op.bias, dtype)
    workspace, input_range = ProductWorkspace(matrix, dtype), inputs[0].range
    low_limb_count = 0 if input_range.is_within(INT16) else (input_range.bits - 1) // _LIMB_BITS

    def multiply_limb(x: np.ndarray, bias: np.ndarray, invoke: Invoker) -> np.ndarray:
        y = np.empty((*x.shape[:-1], matrix.rows), dtype)
        flat = _cast_array(x, np.int16, invoke).ravel()
        invoke(kernels.compute_matmul, flat, matrix, bias, workspace.arrays, y.ravel())
        return y

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        # An input wider than int16 is multiplied limb by limb, most significant first.
        x = (
            _cast_array(values[0], select_storage_dtype(input_range), invoke)
            if low_limb_count
            else values[0]
        )
        top_limb = (
            _apply_ufunc(np.right_shift, x, low_limb_count * _LIMB_BITS, invoke)
            if low_limb_count
            else x
        )
        y = multiply_limb(top_limb, zero_bias if low_limb_count else bias, invoke)
        for limb_index in reversed(range(low_limb_count)):
            limb = _apply_ufunc(np.right_shift, x, limb_index * _LIMB_BITS, invoke)
            invoke(np.bitwise_and, limb, (1 << _LIMB_BITS) - 1, limb)
            invoke(np.left_shift, y, _LIMB_BITS, y)
            invoke(np.add, y, multiply_limb(limb, zero_bias if limb_index else bias, invoke), y)
        return y

    return run_step


@SIMULATOR_OPS.register(Rescale)
def _build_rescale_step(op: Rescale, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    channels = inputs[0].channels
    shifts = op.get_channel_shifts(channels)
    left_shifts, right_shifts = np.maximum(-shifts, 0), np.maximum(shifts, 0)
    lane_dtype = _select_lane_dtype(
        inputs[0].range.shift_left(int(left_shifts.max())), int(np.abs(shifts).max())
    )
    dtype = dtype if dtype == np.int16 else lane_dtype
    low, high = (
        max(op.range.low, np.iinfo(lane_dtype).min),
        min(op.range.high, np.iinfo(lane_dtype).max),
    )
    arguments = (
        channels,
        pad_to_panels(left_shifts, lane_dtype),
        pad_to_panels(right_shifts, lane_dtype),
        low,
        high,
    )

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        y = np.empty(values[0].shape, dtype)
        invoke(
            kernels.compute_rescale,
            _cast_array(values[0], lane_dtype, invoke).ravel(),
            *arguments,
            y.ravel(),
        )
        return y

    return run_step


@SIMULATOR_OPS.register(Add)
def _build_add_step(op: Add, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        terms = [_cast_array(x, dtype, invoke) for x in values]
        y = _apply_ufunc(np.left_shift, terms[0], int(op.shifts[0]), invoke)
        for x, shift in zip(terms[1:], op.shifts[1:], strict=True):
            invoke(np.add, y, _apply_ufunc(np.left_shift, x, int(shift), invoke) if shift else x, y)
        return y

    return run_step


@SIMULATOR_OPS.register(Multiply)
def _build_multiply_step(op: Multiply, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        a, b = (_cast_array(x, dtype, invoke) for x in values)
        return _apply_ufunc(np.multiply, a, b, invoke)

    return run_step


@SIMULATOR_OPS.register(Concat)
def _build_concat_step(op: Concat, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    channels = sum(x.channels for x in inputs)

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        y = np.empty((*values[0].shape[:-1], channels), dtype)
        invoke(np.concatenate, values, -1, y)
        return y

    return run_step


@SIMULATOR_OPS.register(Lookup)
def _build_lookup_step(op: Lookup, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    input_dtype, dtype = select_storage_dtype(inputs[0].range), select_storage_dtype(op.table.range)
    arguments = op.table.values.astype(np.int32), int(op.table.low), int(op.table.shift)

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        y = np.empty(values[0].shape, dtype)
        invoke(
            kernels.compute_lookup,
            _cast_array(values[0], input_dtype, invoke).ravel(),
            *arguments,
            y.ravel(),
        )
        return y

    return run_step


@SIMULATOR_OPS.register(LayerNorm)
def _build_layer_norm_step(
    op: LayerNorm, inputs: list[TensorType], dtype: np.dtype
) -> StepFunction:
    input_dtype, shape = select_storage_dtype(inputs[0].range), (-1, inputs[0].channels)
    arguments = int(op.fraction_bits), int(op.epsilon), op.range.low, op.range.high

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        x, y = _cast_array(values[0], input_dtype, invoke), np.empty(values[0].shape, dtype)
        invoke(kernels.compute_layer_norm, x.reshape(shape), *arguments, y.reshape(shape))
        return y

    return run_step


@SIMULATOR_OPS.register(Pool)
def _build_pool_step(op: Pool, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    input_dtype = select_storage_dtype(inputs[0].range)
    kind = {"mean": kernels.MEAN, "max": kernels.MAX, "last": kernels.LAST}[op.kind]

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        batch, *positions, channels = values[0].shape
        x = _cast_array(values[0], input_dtype, invoke).reshape(
            batch, math.prod(positions), channels
        )
        y = np.zeros((batch, channels), np.int64)
        total = state["total"] if state else y
        count = state["count"] if state else np.zeros((batch, 1), np.int64)
        invoke(kernels.compute_pool, x, kind, int(op.fraction_bits), total, count, y)
        return y

    return run_step


@SIMULATOR_OPS.register(Scan)
def _build_scan_step(op: Scan, inputs: list[TensorType], dtype: np.dtype) -> StepFunction:
    fits_int16 = op.state_range.is_within(INT16) and op.feedback_range.is_within(INT16)
    if not fits_int16 or not (matrix := pack_weight(op.weight)):
        return ReferenceStep(op)
    lane_dtype, channels = select_drive_dtype(op, inputs[0]), op.units * len(op.directions)
    activations = [op.activation] if op.activation else []
    parameters = ScanParameters(
        int(op.drive_shift),
        int(op.shift),
        op.range.low,
        op.range.high,
        int(op.guard_bits),
        pad_to_panels([] if op.leak is None else op.leak, np.int32),
        len(activations),
        *pack_tables([*activations, *op.feedback]),
    )
    workspace = ProductWorkspace(matrix, lane_dtype)
    directions = [(*DIRECTIONS[name], i * op.units) for i, name in enumerate(op.directions)]

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        drive, positions = _cast_array(values[0], lane_dtype, invoke).ravel(), values[0].shape[:-1]
        y = np.empty((*positions, channels), np.int16)
        stream_registers = state.get("register", _NO_STATE)
        arrays = workspace.arrays, workspace.registers, stream_registers, y.reshape(-1, channels)
        for axis, is_backward, first_channel in directions if y.size else ():
            traversal = positions[axis + 1], math.prod(positions[axis + 2 :]), is_backward
            invoke(compute_scan, drive, *traversal, matrix, parameters, *arrays, first_channel)
        return y

    return run_step


@SIMULATOR_OPS.register(LogSpectrum)
def _build_log_spectrum_step(
    op: LogSpectrum, inputs: list[TensorType], dtype: np.dtype
) -> StepFunction:
    tables, band_count = SpectrumTables.from_op(op), op.floors.size

    def run_step(values: Sequence[np.ndarray], state: OpState, invoke: Invoker) -> np.ndarray:
        x = _cast_array(values[0], np.int16, invoke)
        y = np.empty((*x.shape[:-1], band_count), np.int16)
        work = create_aligned_zeros((op.size * LANES,), np.int32)
        invoke(compute_log_spectrum, x.ravel(), tables, work, y.reshape(-1, band_count))
        return y

    return run_step
