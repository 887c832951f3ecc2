import pytest

from hwrc.program import Dense, MatMul, ModelFile, Node, Program
from tests.cli.models import build_brightness_classifier
from tests.targets.onnx.arm64 import require_arm64_python
from tests.toolchain import require_module, require_tool


@pytest.mark.parametrize("flags", ["--onnx", "--onnx --streaming"])
def test_verify_accepts_unmodified_onnx_export(cli, flags):
    (path,) = cli.run_json(f"export integrator.hwrc {flags} -o exports")["paths"]
    assert path == "exports/integrator.onnx"
    assert cli.run_json(f"verify integrator.hwrc {path}")["equal"]


@pytest.mark.toolchain
@pytest.mark.parametrize(("flag", "name"), [("--c", "e.c"), ("--c", "e"), ("--verilog", "e.v")])
def test_verify_accepts_c_and_verilog_exports(cli, flag, name):
    require_tool("cc", "gcc")
    require_tool("verilator", "verilator")
    require_module("amaranth", ".[verilog]")
    cli.run(f"export integrator.hwrc {flag} -o {name}")
    assert "Equal" in cli.run(f"verify integrator.hwrc {name}").stdout


@pytest.mark.toolchain
def test_verify_runs_onnx_export_on_arm64_runtime(cli):
    require_arm64_python("arm64")
    cli.run("export brightness.hwrc --onnx -o s.onnx")
    result = cli.run_json("verify brightness.hwrc s.onnx --data images --runtime arm64")
    assert (result["equal"], result["target"], result["samples"]) == (True, "arm64", 4)


def test_verify_accepts_unlabelled_data(cli):
    cli.run("export brightness.hwrc --onnx -o s.onnx")
    assert cli.run_json("verify brightness.hwrc s.onnx --data images/left/1.png")["samples"] == 1


def test_verify_reports_first_differing_output(cli):
    program = build_brightness_classifier().program
    weights = program.nodes[1].op.weight.to_dense().copy()
    weights[1, 0] += 1
    nodes = program.nodes[0], Node("changed", MatMul(Dense(weights)), (1,))
    ModelFile(Program(program.input, nodes, program.output)).save("other.hwrc")
    cli.run("export other.hwrc --onnx -o other.onnx")
    message = cli.expect_error("verify brightness.hwrc other.onnx --data images")
    assert "sample 0, output 1: the model gives 0 and the export 200" in message
