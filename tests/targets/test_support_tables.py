"""The tables in docs/targets.md agree with what the targets support."""

import re

import pytest

from hwrc.errors import UnsupportedOpError
from hwrc.program import ModelFile, Op
from hwrc.targets.c.export import MAX_WEIGHT_BYTES
from hwrc.targets.registry import get_target, get_targets
from hwrc.targets.verilog import lowering
from tests.conformance.cases import CASES
from tests.docs import ROOT

PAGE = (ROOT / "docs" / "targets.md").read_text("utf-8")


def read_table(heading):
    """Map each name in the first column of a section's first table to its cells by column."""
    text = re.search(rf"^## {heading}\n\n(.*?)\n\n", PAGE, re.DOTALL | re.MULTILINE)[1]
    header, _, *rows = (line.strip("| ").split(" | ") for line in text.splitlines())
    return {
        name: dict(zip(map(str.lower, header), row, strict=True))
        for row in rows
        for name in re.findall(r"`(.*?)`", row[0])
    }


def test_every_op_and_onnx_runtime_has_a_row():
    ops = {op.__name__ for op in Op.__subclasses__() if op.__module__.startswith("hwrc.")}
    assert read_table("Ops").keys() == ops
    assert read_table("ONNX runtimes").keys() == set(get_target("onnx").runtimes)


def test_verilog_supports_the_listed_ops():
    rows = read_table("Ops")
    for op in (node.op for case in CASES for node in case.program.nodes):
        rules = {"on a series": True, "no": False, "with a hop of 1": getattr(op, "hop", 0) == 1}
        assert lowering.is_supported(op) == rules[rows[type(op).__name__]["verilog"]]


@pytest.mark.parametrize("name", sorted(read_table("Models").keys() - {"vit", "resnet8"}))
def test_targets_support_the_listed_models(name):
    program = ModelFile.load(ROOT / "tests" / "version_1" / f"{name}.hwrc").program
    for target in get_targets().values():
        if read_table("Models")[name].get(target.name) == "no":
            with pytest.raises(UnsupportedOpError, match=f"(?i){target.name} target"):
                target.check_program(program)
        elif target.name in read_table("Models")[name]:
            target.check_program(program)


def test_listed_size_limits_match_the_targets():
    assert f"{MAX_WEIGHT_BYTES:,} bytes of weights" in PAGE
    assert all(f"{size:,} {shape}" in PAGE for shape, size in lowering.MAX_SIZE.items())
