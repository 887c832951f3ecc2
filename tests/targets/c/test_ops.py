"""An op without a C lowering is decomposed or rejected."""

from dataclasses import dataclass

import pytest

from hwrc.errors import UnsupportedOpError
from hwrc.program import ImageInput, ModelFile, Multiply, Op, Range, SeriesInput
from hwrc.targets.c import export_c, run_exported
from hwrc.targets.c.estimate import estimate_memory
from hwrc.targets.c.export import check_program
from tests.targets.c.support import get_gcc_toolchain
from tests.targets.simulator.test_steps import Square, build_program


@dataclass(frozen=True, eq=False)
class DecomposedSquare(Op):
    """`Square`, with a decomposition into `Multiply`."""

    infer_type = Square.infer_type
    run_reference = Square.run_reference
    count_cost = Square.count_cost

    def decompose(self, builder, inputs):
        return builder.add(Multiply(), inputs[0], inputs[0])


@pytest.mark.parametrize(
    ("port", "raw", "expected"),
    [
        (ImageInput(1, 1, 1), [[[[255]]]], [65_025]),
        (SeriesInput([0], [0], Range.signed(16)), [[[-32_768], [3]]], [1 << 30, 9]),
    ],
)
def test_op_without_lowering_is_exported_as_its_decomposition(port, raw, expected, tmp_path):
    program = build_program(port, DecomposedSquare())
    _, source = export_c(ModelFile(program), tmp_path / "m.c")
    assert run_exported(source, program, raw, get_gcc_toolchain()).ravel().tolist() == expected


def test_op_without_lowering_or_decomposition_raises_unsupported_op_error(tmp_path):
    program = build_program(ImageInput(1, 1, 1), Square())
    with pytest.raises(UnsupportedOpError, match="Square"):
        export_c(ModelFile(program), tmp_path / "m.c")
    assert not list(tmp_path.iterdir())
    for function in (check_program, estimate_memory):
        with pytest.raises(UnsupportedOpError, match="Square"):
            function(program)
