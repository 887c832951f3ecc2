"""An op without a simulator kernel runs as its int64 reference."""

from dataclasses import dataclass

import numpy as np
import pytest

from hwrc.program import Builder, ImageInput, Op, Output, Range, Rescale, SeriesInput, TensorType
from hwrc.program.ops.base import Cost
from hwrc.targets.simulator import Simulator


@dataclass(frozen=True, eq=False)
class Square(Op):
    """`y = x²`, with no decomposition."""

    def infer_type(self, inputs):
        return inputs[0].with_range(Range(0, inputs[0].range.max_magnitude ** 2))

    def run_reference(self, inputs, state):
        return inputs[0] * inputs[0]

    def count_cost(self, inputs, output, steps):
        return Cost(macs=output.count_elements(steps))


@dataclass(frozen=True, eq=False)
class RunningMaximum(Op):
    """The maximum of zero and all steps so far."""

    def infer_type(self, inputs):
        return inputs[0]

    def get_state_types(self, inputs):
        return {"maximum": TensorType((inputs[0].channels,), inputs[0].range)}

    def run_reference(self, inputs, state):
        steps = np.concatenate([state["maximum"][:, None], inputs[0]], axis=1)
        maxima = np.maximum.accumulate(steps, axis=1)
        state["maximum"] = maxima[:, -1]
        return maxima[:, 1:]

    def count_cost(self, inputs, output, steps):
        return Cost(additions=output.count_elements(steps))


def build_program(port, *ops):
    builder = Builder(port)
    for value, op in enumerate(ops):
        builder.add(op, value)
    return builder.finish(Output([1], [0]))


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ([Square()], 65_025),
        ([Square(), Square()], 4_228_250_625),
        ([Square(), Rescale(8, Range.unsigned(8))], 254),
    ],
)
def test_op_without_kernel_does_not_overflow(ops, expected):
    program = build_program(ImageInput(1, 1, 1), *ops)
    assert Simulator(program).run([[[[255]]]]).item() == expected


def test_stateful_op_without_kernel_streams_step_by_step():
    program = build_program(SeriesInput([0], [0], Range.signed(16)), Square(), RunningMaximum())
    simulator, state, results = Simulator(program), None, []
    for value in (3, -300, 5, 400):
        result, state = simulator.stream([[[value]]], state)
        results.append(result.item())
    assert results == [9, 90_000, 90_000, 160_000]
