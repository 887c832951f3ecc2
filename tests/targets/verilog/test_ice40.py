import shutil
import subprocess
from pathlib import Path

import pytest

from hwrc.errors import LimitError, ToolError
from hwrc.program import ModelFile
from hwrc.targets.verilog import ice40
from tests.targets.verilog.helpers import (
    build_classifier,
    build_regressor,
    build_ring_and_sign_case,
    create_builder,
    export_case,
)
from tests.toolchain import require_tool

pytestmark = pytest.mark.toolchain


@pytest.fixture(autouse=True)
def require_ice40_tools():
    for tool in ("yosys", "nextpnr-ice40"):
        require_tool(tool, tool)


def test_folded_model_uses_one_dsp():
    report = ice40.measure(ModelFile(build_classifier().program))
    assert (report.device, report.dsps) == ("up5k", 1)
    assert 300 < report.luts <= report.logic_cells < 1500
    assert report.block_rams >= 1
    assert report.fmax_mhz > 24
    assert report.samples_per_second == report.fmax_mhz * 1e6 / report.clocks_per_sample


def test_unrolled_model_uses_no_dsp_and_exceeds_50_mhz():
    report = ice40.measure(ModelFile(build_ring_and_sign_case().program), shape="unrolled")
    assert (report.device, report.dsps, report.block_rams) == ("hx8k", 0, 0)
    assert report.flip_flops > 7 * 8
    assert report.samples_per_second > 50e6


@pytest.mark.parametrize(("shape", "resource"), [("folded", "block RAMs"), ("unrolled", "LUTs")])
def test_oversized_model_is_rejected_before_synthesis(shape, resource):
    file = ModelFile(create_builder(160).add_matmul(160).build_case("large").program)
    with pytest.raises(LimitError, match=f"needs at least .* {resource}, and an iCE40"):
        ice40.measure(file, shape=shape)


@pytest.mark.parametrize(
    ("build_case", "shape"), [(build_classifier, "folded"), (build_regressor, "unrolled")]
)
def test_synthesized_netlist_passes_the_bench(build_case, shape, tmp_path):
    """Yosys's block RAM, DSP and carry cells compute the same integers as the source."""
    require_tool("iverilog", "iverilog")
    export_case(build_case(), tmp_path, shape)
    cells = Path(shutil.which("yosys")).resolve().parents[1] / "share/yosys/ice40/cells_sim.v"
    script = "synth_ice40 -dsp -top hwrc_model; splitnets; write_verilog -noattr netlist.v"
    for command in (
        ["yosys", "-q", "-p", script, "model.v"],
        ["iverilog", "-DNO_ICE40_DEFAULT_ASSIGNMENTS", "model_tb.v", "netlist.v", cells],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    run = subprocess.run(["vvp", "a.out"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.startswith("PASS")


def test_router_is_stuck_after_20_iterations_per_arc(tmp_path):
    log_path = tmp_path / "nextpnr.log"
    for iteration_count, expected in ((2000, False), (3000, True)):
        log_path.write_text(f"Info: Routing 100 arcs.\nInfo:       {iteration_count} |  1  2 |\n")
        assert ice40._is_router_stuck(log_path) is expected


def test_synthesis_timeout_raises_tool_error(monkeypatch):
    monkeypatch.setattr(ice40, "BUILD_TIMEOUT_SECONDS", 0)
    with pytest.raises(ToolError, match="yosys exceeded its timeout of 0 seconds"):
        ice40.measure(ModelFile(build_regressor().program))
