"""The C lowering of each op. `C_OPS` decomposes or rejects an op that has none."""

from typing import Generic, TypeVar, cast

import numpy as np

from hwrc.program import (
    Add,
    ArgMax,
    Concat,
    Frames,
    Latest,
    LayerNorm,
    Lookup,
    MatMul,
    Multiply,
    Op,
    Patches,
    Pool,
    Rescale,
    Reshape,
    Ring,
    Scan,
    SlidingPool,
    Softmax,
)
from hwrc.program.dispatch import OpTable
from hwrc.program.ops.spectrum import BIN_SHIFT, LOG_THRESHOLDS, LogSpectrum, compute_quarter_log2
from hwrc.targets.c.context import LoweringContext
from hwrc.targets.c.expressions import CExpression, LoopBody, WeightedTerm
from hwrc.targets.c.memory import POSITION_ARGUMENT, Buffer, BufferView, FunctionCall, TiledStage
from hwrc.targets.c.products import define_product
from hwrc.targets.c.scans import define_scan
from hwrc.targets.c.syntax import INT32, select_working_dtype

OpType = TypeVar("OpType", bound=Op)


class NodeLowering(Generic[OpType]):
    """The lowering of the node that outputs `value`. `x` is its first input's type, `y` its own.

    An element-wise op overrides `emit_expression`. Any other op overrides `lower_output`.
    """

    is_elementwise = False
    has_accumulation = False
    """Whether `lower_accumulation` runs at each input position, before `lower_output`."""
    starts_stage = False
    """Whether an output position depends on other input positions."""
    needs_own_stage = False

    def __init__(self, context: LoweringContext, value: int) -> None:
        self.context, self.source, self.value = context, context.source, value
        self.node, self.name = context.program.nodes[value - 1], context.get_value_name(value)
        self.op = cast(OpType, self.node.op)
        self.x, self.y = context.program.get_input_types(self.node)[0], context.program.types[value]

    @property
    def input_views(self) -> list[BufferView]:
        return [self.context.views[value] for value in self.node.inputs]

    def lower_accumulation(self, stage: TiledStage) -> None:
        """Add the calls that consume one input position to `stage`."""
        raise NotImplementedError

    def lower_output(self, stage: TiledStage) -> None:
        """Add the calls that compute one output position to `stage`."""
        body, inputs = LoopBody(self.source), self.node.inputs
        operands = {value: self.context.read_value(body, value) for value in dict.fromkeys(inputs)}
        expression = self.emit_expression(body, [operands[value] for value in inputs])
        self.context.write_value(stage, self.value, body, expression)

    def emit_expression(self, body: LoopBody, operands: list[CExpression]) -> CExpression:
        """Emit element `i` of the output into `body`, from element `i` of each input."""
        raise NotImplementedError

    def call_template(
        self, stage: TiledStage, template: str, inputs: list[BufferView | str], **variables: object
    ) -> None:
        """Define a function from `template`, and call it with `inputs` and a new output buffer."""
        output = self.context.create_output(self.value)
        variables |= {"op": self.op, "x": self.x, "y": self.y, "inputs": inputs, "output": output}
        name = self.source.define_function(template, f"compute_{self.name}", **variables)
        stage.calls.append(FunctionCall(name, [*inputs, output]))


C_OPS: OpTable[type[NodeLowering]] = OpTable("C")


@C_OPS.register(Rescale)
class _RescaleLowering(NodeLowering[Rescale]):
    is_elementwise = True

    def emit_expression(self, body: LoopBody, operands: list[CExpression]) -> CExpression:
        return body.emit_rescale(self.name, operands[0], self.op.shift, self.op.range)


@C_OPS.register(Add)
class _AddLowering(NodeLowering[Add]):
    is_elementwise = True

    def emit_expression(self, body: LoopBody, operands: list[CExpression]) -> CExpression:
        factors = [1 << shift for shift in self.op.shifts]
        return body.emit_sum(self.name, list(zip(operands, factors, strict=True)), self.y.range)


@C_OPS.register(Multiply)
class _MultiplyLowering(NodeLowering[Multiply]):
    is_elementwise = True

    def emit_expression(self, body: LoopBody, operands: list[CExpression]) -> CExpression:
        return body.emit_sum(self.name, [(operands[0], operands[1])], self.y.range)


@C_OPS.register(Lookup)
class _LookupLowering(NodeLowering[Lookup]):
    is_elementwise = True

    def emit_expression(self, body: LoopBody, operands: list[CExpression]) -> CExpression:
        return body.emit_lookup(self.name, operands[0], self.op.table)


@C_OPS.register(MatMul)
class _MatMulLowering(NodeLowering[MatMul]):
    def __init__(self, context: LoweringContext, value: int) -> None:
        super().__init__(context, value)
        weight = self.op.weight
        is_diagonal = isinstance(weight, Ring) and weight.offsets == (0,)
        self._diagonal = cast(Ring, weight).values if is_diagonal else None
        self.is_elementwise = is_diagonal

    def lower_output(self, stage: TiledStage) -> None:
        body = LoopBody(self.source)
        term: WeightedTerm
        if self._diagonal is not None:
            operand = self.context.read_value(body, self.node.inputs[0])
            # On a grid the gains stay unpacked, which lets the compiler vectorize the loop.
            is_packed = stage.position_count == 1
            term = operand, body.read_constant(f"{self.name}_gains", self._diagonal, is_packed)
        else:
            sums = self._add_product_call(stage)
            if self.op.bias is None:
                return
            term = body.read_buffer(sums, self.y.range), 1
        terms = [term]
        if self.op.bias is not None:
            terms.append((body.read_constant(f"{self.name}_bias", self.op.bias), 1))
        expression = body.emit_sum(self.name, terms, self.y.range)
        self.context.write_value(stage, self.value, body, expression)

    def _add_product_call(self, stage: TiledStage) -> BufferView:
        """Add the product without its bias to `stage`, and return the buffer of its sums."""
        (view,) = self.input_views
        product = define_product(
            self.source, self.name, self.op.weight, view.dtype, self.x.range, stage.tile_sizes
        )
        sums = self.context.create_output(self.value, product.sum_dtype, "_sums")
        arguments = [view, sums, *([BufferView(product.scratch)] if product.scratch else [])]
        stage.calls.append(FunctionCall(product.function_name, arguments, is_batched=True))
        return sums


@C_OPS.register(Scan)
class _ScanLowering(NodeLowering[Scan]):
    def __init__(self, context: LoweringContext, value: int) -> None:
        super().__init__(context, value)
        self.needs_own_stage = not self.x.is_series

    def lower_output(self, stage: TiledStage) -> None:
        op, name = self.op, self.name
        registers = self.context.create_accumulator(
            self.x, f"{name}_registers", op.register_range.dtype, op.units
        )
        drive, states = self.input_views[0], self.context.create_output(self.value)
        stage.calls.append(define_scan(self.source, name, op, self.x, drive, states, registers))


@C_OPS.register(Pool)
class _PoolLowering(NodeLowering[Pool]):
    has_accumulation = starts_stage = True

    def lower_accumulation(self, stage: TiledStage) -> None:
        context, op, x, (view,) = self.context, self.op, self.x, self.input_views
        dtype = op.get_accumulator_range(x).dtype
        total = BufferView(context.create_accumulator(x, f"{self.name}_total", dtype, x.channels))
        count: BufferView | str = POSITION_ARGUMENT
        if x.is_series and op.kind != "last":
            count = BufferView(context.create_state_buffer(f"{self.name}_count", INT32, 1))
        name = self.source.define_function(
            "pool_accumulate", f"accumulate_{self.name}", op=op, x=x, input=view, total=total
        )
        stage.calls.append(FunctionCall(name, [view, total, *[count] * (op.kind != "last")]))
        self._accumulators = [total, *[count] * (x.is_series and op.kind == "mean")]

    def lower_output(self, stage: TiledStage) -> None:
        dtype = select_working_dtype(
            self.op.get_accumulator_range(self.x).shift_left(self.op.fraction_bits)
        )
        self.call_template(stage, "pool_result", self._accumulators, work_dtype=dtype)


@C_OPS.register(Frames)
class _FramesLowering(NodeLowering[Frames]):
    has_accumulation = True

    def lower_accumulation(self, stage: TiledStage) -> None:
        context, x, y, (view,) = self.context, self.x, self.y, self.input_views
        buffer = context.create_state_buffer(self.name, y.range.dtype, y.size)
        frame = context.views[self.value] = BufferView(buffer, y.channels)
        phase = context.create_phase_counter(self.name, x, y)
        name = self.source.define_function(
            "frames", f"append_{self.name}", op=self.op, x=x, input=view, frame=frame
        )
        stage.calls.append(FunctionCall(name, [view, frame, BufferView(phase)]))

    def lower_output(self, stage: TiledStage) -> None:
        """Add no call: the accumulated frame is the output."""


@C_OPS.register(Patches)
class _PatchesLowering(NodeLowering[Patches]):
    starts_stage = True

    def lower_output(self, stage: TiledStage) -> None:
        grid = BufferView(self.input_views[0].buffer)
        self.call_template(stage, "patches", [grid, POSITION_ARGUMENT])


@C_OPS.register(Reshape)
class _ReshapeLowering(NodeLowering[Reshape]):
    starts_stage = True

    def lower_output(self, stage: TiledStage) -> None:
        self.context.views[self.value] = BufferView(self.input_views[0].buffer, self.y.channels)


@C_OPS.register(Concat)
class _ConcatLowering(NodeLowering[Concat]):
    def lower_output(self, stage: TiledStage) -> None:
        self.call_template(stage, "concat", [*self.input_views])


@C_OPS.register(LayerNorm)
class _LayerNormLowering(NodeLowering[LayerNorm]):
    def lower_output(self, stage: TiledStage) -> None:
        max_centred = 2 * self.x.channels * self.x.range.max_magnitude << self.op.fraction_bits
        dtype = select_working_dtype(max_centred, self.op.range)
        self.call_template(stage, "layer_norm", [*self.input_views], work_dtype=dtype)


@C_OPS.register(SlidingPool)
class _SlidingPoolLowering(NodeLowering[SlidingPool]):
    has_accumulation = True

    def lower_accumulation(self, stage: TiledStage) -> None:
        context, op, x, y, (view,) = self.context, self.op, self.x, self.y, self.input_views
        size = op.slot_count * y.channels
        self._slots = context.create_state_buffer(f"{self.name}_slots", y.range.dtype, size)
        self._head = context.create_state_buffer(f"{self.name}_head", INT32, 1)
        buffers = self._slots, self._head, context.create_phase_counter(self.name, x, y)
        name = self.source.define_function(
            "sliding_pool", f"accumulate_{self.name}", op=op, x=x, input=view, slots=self._slots
        )
        stage.calls.append(FunctionCall(name, [view, *map(BufferView, buffers)]))

    def lower_output(self, stage: TiledStage) -> None:
        body = LoopBody(self.source)
        slots, head = (body.add_input(BufferView(b)) for b in (self._slots, self._head))
        text = f"{slots}[*{head} * {self.y.channels} + i]"
        expression = CExpression(text, self.y.range, self._slots.dtype)
        self.context.write_value(stage, self.value, body, expression)


@C_OPS.register(Latest)
class _LatestLowering(NodeLowering[Latest]):
    has_accumulation = True

    def lower_accumulation(self, stage: TiledStage) -> None:
        context, y, body = self.context, self.y, LoopBody(self.source)
        buffer = context.create_state_buffer(self.name, y.range.dtype, y.size)
        latest = context.views[self.value] = BufferView(buffer, y.channels)
        expression = context.read_value(body, self.node.inputs[0])
        context.add_loop(stage, f"store_{self.name}", body, expression, latest)

    def lower_output(self, stage: TiledStage) -> None:
        """Add no call: the stored step is the output."""


@C_OPS.register(Softmax)
class _SoftmaxLowering(NodeLowering[Softmax]):
    def lower_output(self, stage: TiledStage) -> None:
        table = self.source.define_table(f"{self.name}_table", self.op.table)
        dtype = select_working_dtype(2 * self.x.channels * self.op.table.range.high)
        self.call_template(stage, "softmax", [*self.input_views], table=table, work_dtype=dtype)


@C_OPS.register(ArgMax)
class _ArgMaxLowering(NodeLowering[ArgMax]):
    def lower_output(self, stage: TiledStage) -> None:
        self.call_template(stage, "arg_max", [*self.input_views])


@C_OPS.register(LogSpectrum)
class _LogSpectrumLowering(NodeLowering[LogSpectrum]):
    def lower_output(self, stage: TiledStage) -> None:
        op, source = self.op, self.source
        passes = [op.get_pass_twiddles(length)[1:].swapaxes(0, 1) for length in op.pass_lengths]
        constants = {
            "window": (op.window, np.int16),
            "block_order": (op.block_order, None),
            "pass_twiddles": (_pack_halfwords(np.concatenate(passes)), np.uint32),
            "bin_twiddles": (_pack_halfwords(op.twiddles[op.edges[0] : op.edges[-1]]), np.uint32),
            "lengths": (np.diff(op.edges), None),
            "floors": (op.floors, None),
            "floor_levels": (compute_quarter_log2(op.floors), None),
        }
        arrays = {
            key: source.define_array(f"{self.name}_{key}", values, dtype and np.dtype(dtype))
            for key, (values, dtype) in constants.items()
        }
        self.call_template(
            stage,
            "log_spectrum",
            [*self.input_views, BufferView(Buffer(f"{self.name}_bins", INT32, op.size))],
            node_name=self.name,
            arrays=arrays,
            bin_shift=BIN_SHIFT,
            log_kernel=source.define_kernel("compute_quarter_log2", thresholds=LOG_THRESHOLDS),
        )


def _pack_halfwords(pairs: np.ndarray) -> np.ndarray:
    """Return each int16 pair on the last axis as one word, with the first in the low half."""
    return pairs[..., 0] & 0xFFFF | (pairs[..., 1] & 0xFFFF) << 16
