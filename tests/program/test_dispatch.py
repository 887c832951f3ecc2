"""Follows "Add an op" in docs/architecture.md, with ops that no target has a handler for."""

from dataclasses import dataclass

import numpy as np
import pytest

from hwrc.errors import UnsupportedOpError
from hwrc.program import Add, Lookup, ModelFile, Multiply, Op, Range, Table
from hwrc.program.cost import count_program
from hwrc.program.dispatch import OpTable
from hwrc.program.ops import Cost
from hwrc.program.ops.base import get_single_input
from hwrc.program.schema import stored_as
from hwrc.targets.registry import get_targets
from hwrc.targets.simulator import Simulator
from tests.conformance.builder import CaseBuilder
from tests.toolchain import require_dependencies


@stored_as("Square")
@dataclass(frozen=True, eq=False)
class Square(Op):
    """`y = x²`."""

    def infer_type(self, inputs):
        x = get_single_input(inputs)
        return x.with_range(Range(0, x.range.max_magnitude**2))

    def run_reference(self, inputs, state):
        return inputs[0] * inputs[0]

    def count_cost(self, inputs, output, steps):
        return Cost(macs=output.count_elements(steps))

    def decompose(self, builder, inputs):
        return builder.add(Multiply(), inputs[0], inputs[0])


@stored_as("FourthPower")
@dataclass(frozen=True, eq=False)
class FourthPower(Op):
    """`y = x⁴`. It decomposes into another composite op."""

    def infer_type(self, inputs):
        x = get_single_input(inputs)
        return x.with_range(Range(0, x.range.max_magnitude**4))

    def run_reference(self, inputs, state):
        return inputs[0] ** 4

    def count_cost(self, inputs, output, steps):
        return Cost(macs=2 * output.count_elements(steps))

    def decompose(self, builder, inputs):
        return builder.add(Square(), builder.add(Square(), inputs[0]))


@stored_as("Negate")
@dataclass(frozen=True, eq=False)
class Negate(Op):
    """`y = −x`, without a decomposition."""

    def infer_type(self, inputs):
        x = get_single_input(inputs)
        return x.with_range(Range(-x.range.high, -x.range.low))

    def run_reference(self, inputs, state):
        return -inputs[0]

    def count_cost(self, inputs, output, steps):
        return Cost(additions=output.count_elements(steps))


TARGETS = [
    pytest.param(target, id=name, marks=[pytest.mark.toolchain] * (name == "verilog"))
    for name, target in get_targets().items()
]


def build_series_case(*ops, bits=8):
    builder = CaseBuilder.for_series(np.random.default_rng(0), bits=bits)
    for op in ops:
        builder.append_op(op)
    return builder.build_case("new op")


def test_simulator_runs_reference_without_overflow():
    case = CaseBuilder.for_images(np.random.default_rng(0)).append_op(Square()).build_case("")
    assert Simulator(case.program).run(case.raw)[-1].min() == 255**2


def test_simulator_runs_op_without_decomposition():
    case = build_series_case(Negate())
    np.testing.assert_array_equal(Simulator(case.program).run(case.raw), -case.raw)


def test_new_op_is_saved_and_counted(tmp_path):
    ModelFile(build_series_case(Square()).program).save(tmp_path / "model.hwrc")
    program = ModelFile.load(tmp_path / "model.hwrc").program
    assert count_program(program, steps=10).totals["macs"] == 2 * 10


@pytest.mark.parametrize("target", TARGETS)
def test_target_exports_decomposition_exactly(target, tmp_path):
    require_dependencies(target.dependencies)
    case, path = build_series_case(FourthPower(), bits=4), tmp_path / f"model{target.suffixes[0]}"
    target.export_model(ModelFile(case.program), path)
    np.testing.assert_array_equal(target.run_export(path, case.program, case.raw), case.raw**4)


@pytest.mark.parametrize("target", TARGETS)
def test_target_rejects_op_without_handler_or_decomposition(target, tmp_path):
    require_dependencies(target.dependencies)
    model_file = ModelFile(build_series_case(Negate()).program)
    with pytest.raises(UnsupportedOpError, match="Negate"):
        target.export_model(model_file, tmp_path / f"model{target.suffixes[0]}")
    assert not list(tmp_path.iterdir())


def test_decomposition_keeps_the_declared_range():
    """`Multiply` infers negative products, which the table after `Square` does not cover."""
    case = build_series_case(Square(), Lookup(Table(np.arange(65), 0)), bits=4)
    table = OpTable("test", fallback=object())
    np.testing.assert_array_equal(table.legalize(case.program).reference(case.raw), case.raw**2)


def test_op_cannot_derive_from_another_op():
    with pytest.raises(TypeError, match="must derive directly from Op"):
        type("SaturatingAdd", (Add,), {})


def test_op_without_cost_cannot_be_instantiated():
    methods = {name: vars(Negate)[name] for name in ("infer_type", "run_reference")}
    with pytest.raises(TypeError, match="count_cost"):
        type("Uncounted", (Op,), methods)()
