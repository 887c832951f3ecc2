"""Small programs and tool wrappers for the Verilog tests."""

import subprocess

import numpy as np

from hwrc.program import Concat, MatMul, ModelFile, Multiply, Pool, Range, Rescale, Ring, Scan, Sign
from hwrc.targets.verilog.export import export_verilog
from tests.conformance.builder import CaseBuilder
from tests.toolchain import require_tool

INT8 = Range.signed(8)


def create_builder(channels=2, **options):
    return CaseBuilder.for_series(np.random.default_rng(0), channels, **{"steps": 8} | options)


def build_classifier(max_steps=1 << 22):
    builder = (
        create_builder().add_matmul(6).add_scan("ring", table_bits=6, leaky=True, guard_bits=2)
    )
    states = builder.last_value
    pools = Pool("mean", 2, max_steps), Pool("max"), Pool("last")
    builder.add(Concat(), *(builder.add(pool, states) for pool in pools))
    return builder.add_matmul(3).build_case("classifier", labelled=True)


def build_regressor():
    builder = create_builder().add_matmul(5).add_scan("ring")
    states = builder.last_value
    builder.add(Multiply(), states, states)
    builder.append_op(Rescale(7, INT8)).add(Concat(), states, builder.last_value)
    return builder.add_matmul(2).build_case("regressor")


def build_ring_and_sign_case():
    """Return a case with only ring and sign weights, whose magnitudes are not powers of two."""
    builder = create_builder(3)
    signs = builder.rng.choice([-1, 1], (7, 7))
    builder.append_op(MatMul(Sign.from_dense(23 * signs[:, :3], 23)))
    builder.append_op(Scan(Ring((1,), 115 * signs[:1]), 7, INT8, 1))
    return builder.append_op(MatMul(Sign.from_dense(5 * signs[:2], 5))).build_case("ring and sign")


def export_case(case, directory, shape="folded"):
    """Export `case` as `model.v` in `directory`, and return that path."""
    export_verilog(ModelFile(case.program), directory / "model.v", shape=shape)
    return directory / "model.v"


def assert_lint_clean(*paths):
    """Assert that Verilator reports no warning, except about a module's file name.

    All of `paths` must be in one directory.
    """
    require_tool("verilator", "verilator")
    assert not any("lint_off" in path.read_text("utf-8") for path in paths)
    options = "--lint-only", "-Wall", "-Wno-DECLFILENAME", "--default-language", "1364-2001"
    command = ["verilator", *options, *(path.name for path in paths)]
    assert subprocess.run(command, cwd=paths[0].parent, capture_output=True).stderr.decode() == ""
