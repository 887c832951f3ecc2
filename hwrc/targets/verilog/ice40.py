"""A model's cost on a Lattice iCE40, estimated by Yosys and nextpnr without a board."""

import json
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hwrc.errors import LimitError, SettingsError
from hwrc.program import ModelFile
from hwrc.targets.tools import run_tool
from hwrc.targets.verilog.design import build_core, render_design, render_template
from hwrc.targets.verilog.target import BUILD_TIMEOUT_SECONDS, ICE40_TOOLS

_BLOCK_RAM_BITS = 4096
_MAX_ROUTER_ITERATIONS_PER_ARC = 20
_PLACEMENT_SEEDS = (1, 2, 3)
_SIZE_HINT = "use fewer units or narrower widths"


@dataclass(frozen=True)
class Ice40Device:
    """An FPGA's data-sheet resources, and the clock frequency that place and route aims for."""

    package: str
    logic_cells: int
    block_rams: int
    dsps: int
    target_mhz: int


DEVICES = {
    "up5k": Ice40Device("sg48", 5280, 30, 8, 24),
    "hx8k": Ice40Device("ct256", 7680, 32, 0, 50),
}


@dataclass(frozen=True)
class Ice40Report:
    """The resources and the maximum clock frequency of a placed and routed design."""

    device: str
    shape: str
    luts: int
    flip_flops: int
    block_rams: int
    dsps: int
    logic_cells: int
    """Each holds a LUT and a flip-flop. Only this count includes the registers on the ports."""
    fmax_mhz: float
    clocks_per_sample: int
    clocks_per_sequence: int

    @property
    def samples_per_second(self) -> float:
        return self.fmax_mhz * 1e6 / self.clocks_per_sample


def measure(file: ModelFile, *, shape: str = "folded", device: str | None = None) -> Ice40Report:
    """Synthesize, place and route `file`'s program, or raise `LimitError` if it does not fit.

    `device` defaults to `up5k` for the folded shape, and to `hx8k` for the unrolled one.
    """
    device = device or ("up5k" if shape == "folded" else "hx8k")
    SettingsError.require(
        device in DEVICES, f"device must be {' or '.join(map(repr, DEVICES))}; got {device!r}"
    )
    core, capacity = build_core(file.program, shape), DEVICES[device]
    ICE40_TOOLS.check_installed("the iCE40 target")

    def check_fit(resource: str, required: int, available: int, qualifier: str = "") -> None:
        LimitError.require(
            required <= available,
            f"the {shape} design needs {qualifier}{required:,} {resource}, and an iCE40 "
            f"{device.upper()} has {available:,}; {_SIZE_HINT}",
        )

    min_block_rams = core.min_memory_bits // _BLOCK_RAM_BITS
    check_fit("block RAMs", min_block_rams, capacity.block_rams, "at least ")
    check_fit("LUTs", core.min_luts, capacity.logic_cells, "at least ")
    with tempfile.TemporaryDirectory(prefix="hwrc-") as directory_name:
        directory = Path(directory_name)
        port_bits = {"input_bits": len(core.in_data) + 4, "output_bits": len(core.out_data) + 4}
        (directory / "model.v").write_text(render_design(file, core, "model"))
        (directory / "harness.v").write_text(render_template("harness.v", core, **port_bits))
        cell_counts = _synthesize_design(directory, has_dsps=bool(capacity.dsps))
        luts, dsps, flip_flops, block_rams = (
            sum(count for cell_type, count in cell_counts.items() if cell_type.startswith(prefix))
            for prefix in ("SB_LUT4", "SB_MAC16", "SB_DFF", "SB_RAM")
        )
        check_fit("LUTs", luts, capacity.logic_cells)
        check_fit("flip-flops", flip_flops, capacity.logic_cells)
        check_fit("block RAMs", block_rams, capacity.block_rams)
        check_fit("DSPs", dsps, capacity.dsps)
        report = _place_and_route(directory, device)
    return Ice40Report(
        device=device,
        shape=shape,
        luts=luts,
        flip_flops=flip_flops - sum(port_bits.values()),
        block_rams=block_rams,
        dsps=dsps,
        logic_cells=report["utilization"]["ICESTORM_LC"]["used"],
        fmax_mhz=round(min(clock["achieved"] for clock in report["fmax"].values()), 2),
        clocks_per_sample=core.clocks_per_sample,
        clocks_per_sequence=core.clocks_per_sequence,
    )


def _synthesize_design(directory: Path, has_dsps: bool) -> Counter[str]:
    """Write `netlist.json` in `directory`, and return the number of cells of each type."""
    script = f"synth_ice40 {'-dsp' * has_dsps} -top harness -json netlist.json"
    run_tool(
        ["yosys", "-q", "-p", script, "harness.v", "model.v"],
        package="yosys",
        error_prefix="Yosys could not synthesize the design",
        cwd=directory,
        timeout_seconds=BUILD_TIMEOUT_SECONDS,
    )
    netlist = json.loads((directory / "netlist.json").read_text())["modules"]["harness"]
    return Counter(cell["type"] for cell in netlist["cells"].values())


def _place_and_route(directory: Path, device: str) -> dict[str, Any]:
    """Return nextpnr's report. Several seeds are tried, as on a few its router never ends."""
    command = [
        *("nextpnr-ice40", f"--{device}", "--package", DEVICES[device].package),
        *("--json", "netlist.json", "--report", "report.json"),
        *("--freq", str(DEVICES[device].target_mhz), "--timing-allow-fail"),
    ]
    for seed in _PLACEMENT_SEEDS:
        log_path = directory / f"nextpnr-{seed}.log"
        log_path.touch()
        result = run_tool(
            [*command, "--seed", str(seed), "--log", log_path.name],
            package="nextpnr-ice40",
            error_prefix="nextpnr could not place and route the design",
            cwd=directory,
            timeout_seconds=BUILD_TIMEOUT_SECONDS,
            check=False,
            should_abort=partial(_is_router_stuck, log_path),
        )
        if result.returncode == 0:
            return json.loads((directory / "report.json").read_text())
        if error := re.search(r"^ERROR.*", result.stderr, re.M):
            raise LimitError(
                f"the design does not fit an iCE40 {device.upper()} (nextpnr: {error[0]}); "
                f"{_SIZE_HINT}"
            )
    raise LimitError(
        f"nextpnr could not route the design with any of the seeds {_PLACEMENT_SEEDS}; {_SIZE_HINT}"
    )


def _is_router_stuck(log_path: Path) -> bool:
    """Return whether nextpnr's log shows too many router iterations for the number of arcs."""
    log = log_path.read_text(errors="replace")
    routing = re.search(r"^Info: Routing (\d+) arcs(.*)", log, re.M | re.S)
    if routing is None:
        return False
    iteration_counts = map(int, re.findall(r"^Info: +(\d+) \|", routing[2], re.M))
    return max(iteration_counts, default=0) > _MAX_ROUTER_ITERATIONS_PER_ARC * int(routing[1])
