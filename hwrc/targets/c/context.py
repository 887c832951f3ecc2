"""What the lowerings of a program's nodes share: definitions, buffers and fused expressions."""

import numpy as np

from hwrc.program import Program, TensorType
from hwrc.targets.c.expressions import CExpression, LoopBody
from hwrc.targets.c.memory import Buffer, BufferView, FunctionCall, TiledStage
from hwrc.targets.c.source import SourceBuilder
from hwrc.targets.c.syntax import INT32


class LoweringContext:
    """The C definitions so far, and the location of each value of `program`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # An image model has many more layers, and most of its work is in the shared kernels.
        self.source = SourceBuilder(is_unrolling_enabled=program.input.type.is_series)
        self.views: dict[int, BufferView] = {}
        self.state_buffers: list[Buffer] = []
        self.phase_counters: dict[int, list[str]] = {1: []}
        """For each period, the counters that are all zero when a step of that period is due."""
        self.output_views: dict[int, BufferView] = {}
        """The destination of each value that is the result or a named output."""
        self.fused_values: set[int] = set()
        """The values that are computed in the loop of their only reader, and have no buffer."""
        self._fused_expressions: dict[int, tuple[LoopBody, CExpression]] = {}

    def get_value_name(self, value: int) -> str:
        """Return an identifier for `value`. Its number prevents clashes with keywords or macros."""
        return f"v{value}_{self.program.nodes[value - 1].name}"

    def create_output(
        self, value: int, dtype: np.dtype | None = None, suffix: str = ""
    ) -> BufferView:
        """Return a new buffer for `value`, by default of the narrowest `dtype` for its range."""
        y = self.program.types[value]
        buffer = Buffer(self.get_value_name(value) + suffix, dtype or y.range.dtype, y.size)
        self.views[value] = BufferView(buffer, y.channels)
        return self.views[value]

    def create_state_buffer(self, name: str, dtype: np.dtype, size: int) -> Buffer:
        """Return a new field of the state struct, which persists from one sample to the next."""
        self.state_buffers.append(Buffer(f"state->{name}", dtype, size, is_external=True))
        return self.state_buffers[-1]

    def create_phase_counter(self, name: str, x: TensorType, y: TensorType) -> Buffer:
        """Return a state field that counts the steps of `x` since the last step of `y`."""
        phase = self.create_state_buffer(f"{name}_phase", INT32, 1)
        self.phase_counters.setdefault(y.period, [*self.phase_counters[x.period], phase.name])
        return phase

    def create_accumulator(self, x: TensorType, name: str, dtype: np.dtype, size: int) -> Buffer:
        """Return a buffer that persists across the positions of `x`: a state field for a series."""
        create_buffer = self.create_state_buffer if x.is_series else Buffer
        return create_buffer(name, dtype, size)

    def read_value(self, body: LoopBody, value: int) -> CExpression:
        """Return element `i` of `value` in `body`, after inlining its statements if it is fused."""
        value_range = self.program.types[value].range
        if value not in self._fused_expressions:
            return body.read_buffer(self.views[value], value_range)
        fused_body, expression = self._fused_expressions.pop(value)
        body.append_body(fused_body)
        return CExpression(expression.text, value_range, expression.dtype)

    def write_value(
        self, stage: TiledStage, value: int, body: LoopBody, expression: CExpression
    ) -> None:
        """Make `expression` element `i` of `value`: in a new buffer, or fused into its reader."""
        if value in self.fused_values:
            self._fused_expressions[value] = body, expression
        else:
            output = self.output_views.get(value) or self.create_output(value)
            self.add_loop(stage, f"compute_{self.get_value_name(value)}", body, expression, output)

    def add_loop(
        self,
        stage: TiledStage,
        name: str,
        body: LoopBody,
        expression: CExpression,
        output: BufferView,
    ) -> None:
        """Define the function `name` that stores `expression` in `output`, and call it."""
        self.source.define_function(
            "elementwise", name, body=body, expression=expression, output=output
        )
        stage.calls.append(FunctionCall(name, [*body.inputs.values(), output]))
