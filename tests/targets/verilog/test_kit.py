import runpy
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hwrc.program import ModelFile, Range, SeriesInput
from hwrc.targets import KITS_DIRECTORY
from hwrc.targets.kits import export_kit
from tests.targets.verilog.helpers import (
    assert_lint_clean,
    build_classifier,
    build_regressor,
    export_case,
)
from tests.toolchain import require_tool

pytestmark = pytest.mark.toolchain

KIT_DIRECTORY = KITS_DIRECTORY / "fpga"


class SimulatedPort:
    def __init__(self, process):
        self.process = process

    def write(self, message):
        print(len(message), *message, file=self.process.stdin, flush=True)

    def read(self, size):
        return bytes(map(int, self.process.stdout.readline().split()))


@contextmanager
def simulate_board(case, directory):
    """Yield the kit's `Board`, connected to a simulation of the kit's Verilog."""
    require_tool("iverilog", "iverilog")
    design = export_case(case, directory)
    sources = (
        Path(__file__).with_name("serial_bench.v"),
        KIT_DIRECTORY / "top.v",
        KIT_DIRECTORY / "uart.v",
        design,
    )
    subprocess.run(["iverilog", *sources], cwd=directory, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["vvp", "a.out"], cwd=directory, **pipes) as process:
        yield runpy.run_path(KIT_DIRECTORY / "host.py")["Board"](design, SimulatedPort(process))


def test_board_predicts_in_user_units_and_counts_clipping(tmp_path):
    port = SeriesInput(np.array([0.1, -1234.567]), np.array([5, -2]), Range.signed(8), ("a", "b"))
    program = replace(build_regressor().program, input=port)
    raw = (1.2 * build_regressor().raw / port.scale + port.offset).astype(np.float32)
    with simulate_board(replace(build_regressor(), program=program), tmp_path) as board:
        predictions = [board.predict(recording) for recording in raw]
        board.predict([[1e6, port.offset[1]], [-1e6, 1e6]])
    assert board.clipped_count == 3
    np.testing.assert_array_equal(predictions, program.output.dequantize(program.reference(raw)))


def test_board_predicts_labels_and_rejects_invalid_recordings(tmp_path):
    case = build_classifier(max_steps=8)
    with simulate_board(case, tmp_path) as board:
        with pytest.raises(ValueError, match="longer than the model can pool"):
            board.compute_integers(np.zeros((9, 2)))
        with pytest.raises(ValueError, match="rows of 2 finite numbers"):
            board.compute_integers([[0, np.nan]])
        np.testing.assert_array_equal(board.compute_integers(case.raw[0]), case.expected[:1])
        assert board.predict(case.raw[1]) == [[f"class {case.expected[1].argmax()}"]]


def test_make_builds_a_bitstream(tmp_path):
    for tool in ("make", "iverilog", "yosys", "nextpnr-ice40"):
        require_tool(tool, tool)
    require_tool("icepack", "fpga-icestorm")
    export_kit(ModelFile(build_regressor().program), tmp_path, "fpga")
    subprocess.run(["make", "check", "top.bin"], cwd=tmp_path, check=True)
    assert (tmp_path / "top.bin").stat().st_size > 100_000


def test_kit_passes_lint_as_verilog_2001(tmp_path):
    export_kit(ModelFile(build_classifier().program), tmp_path, "fpga")
    assert_lint_clean(*(tmp_path / name for name in ("top.v", "uart.v", "model.v")))


def test_read_recording_matches_columns_by_name(tmp_path):
    port = SeriesInput(np.zeros(2), np.zeros(2, int), Range.signed(8), ("a, x", "é"))
    design = export_case(
        replace(build_regressor(), program=replace(build_regressor().program, input=port)), tmp_path
    )
    board, path = (
        runpy.run_path(KIT_DIRECTORY / "host.py")["Board"](design, None),
        tmp_path / "a.csv",
    )
    for text in ('\ufeffé,time,"a, x"\r\n2,12:00,1\r\n\r\n4,12:01,3\r\n', "1,2\n3,4"):
        path.write_text(text, "utf-8")
        assert board.read_recording(path).tolist() == [[1, 2], [3, 4]]
    path.write_text("b,a\n1,2\n")
    with pytest.raises(ValueError, match="first row that names"):
        board.read_recording(path)
