"""Compiling and running a test bench with Icarus Verilog or Verilator."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hwrc.errors import LimitError, MissingDependencyError
from hwrc.progress import log_info
from hwrc.targets.tools import DEFAULT_TIMEOUT_SECONDS, run_tool
from hwrc.targets.verilog.target import BUILD_TIMEOUT_SECONDS


@dataclass(frozen=True)
class SimulatorSpec:
    """The commands and limits of a Verilog simulator. Work is clocks × statements."""

    build_command: tuple[str, ...]
    run_command: tuple[str, ...]
    max_clocks: int
    """The limit of one run, which then takes a folded design about twenty minutes."""
    min_work_per_second: float
    """A rate well below the simulator's own, from which a run's timeout follows."""


SIMULATORS = {
    "iverilog": SimulatorSpec(
        ("iverilog", "-g2005", "-o", "bench"), ("vvp", "-n", "bench"), 5 * 10**7, 2e5
    ),
    "verilator": SimulatorSpec(
        ("verilator", "--binary", "-Wno-fatal", "-o", "bench", "-MAKEFLAGS", "OPT_FAST=-O1"),
        ("obj_dir/bench",),
        10**10,
        5e7,
    ),
}
"""By the name of each one's Debian package."""

_MAX_ICARUS_WORK = 10**7
"""The work that Icarus completes in the time that Verilator takes to compile."""

_MEMORY_INITIALIZER = re.compile(
    rb"(?<=  initial begin\n)    (\w+)\[0\] = (\d+)'h[0-9a-f]+;\n"
    rb"(?:    \1\[\d+\] = \2'h[0-9a-f]+;\n){256,}+(?=  end\n)"
)


class BenchRunner:
    """A test bench and its design in a temporary directory. Each simulator compiles them once."""

    def __init__(self, design_path: Path, bench: bytes, design: bytes) -> None:
        self.design_path = design_path
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="hwrc-")
        self.directory = Path(self._temporary_directory.name)
        (self.directory / "bench.v").write_bytes(bench)
        (self.directory / "design.v").write_bytes(
            _MEMORY_INITIALIZER.sub(self._move_initializer_to_file, design)
        )
        clocks = re.search(rb"CLOCKS_PER_SAMPLE = (\d+)", bench)
        self._clocks_per_sample = int(clocks[1]) if clocks else 1
        statement_count = design.count(b" assign ") + design.count(b" always ")
        self._work_per_sample = self._clocks_per_sample * statement_count
        self._total_work = 0
        self._compiled_simulators: set[str] = set()

    def run_bench(self, simulator: str, arguments: Sequence[str], sample_count: int) -> str:
        """Run the bench on `sample_count` samples, and return its log."""
        spec = SIMULATORS[simulator]
        if simulator not in self._compiled_simulators:
            run_tool(
                [*spec.build_command, "bench.v", "design.v"],
                package=simulator,
                error_prefix=f"{self.design_path}: {simulator} cannot build it",
                cwd=self.directory,
                timeout_seconds=BUILD_TIMEOUT_SECONDS,
            )
            self._compiled_simulators.add(simulator)
        run_seconds = sample_count * self._work_per_sample / spec.min_work_per_second
        return run_tool(
            [*spec.run_command, *arguments],
            package=simulator,
            error_prefix=f"{self.design_path}: the simulation did not finish",
            cwd=self.directory,
            timeout_seconds=DEFAULT_TIMEOUT_SECONDS + int(run_seconds),
            check=False,  # The log holds the verdict.
        ).stdout

    def select_simulator(self, sample_count: int) -> str:
        """Return Icarus, which starts at once, until the total work favours Verilator."""
        clock_count = sample_count * self._clocks_per_sample
        self._total_work += sample_count * self._work_per_sample
        has_icarus = shutil.which("iverilog")
        if has_icarus and self._total_work < _MAX_ICARUS_WORK:
            return "iverilog"
        MissingDependencyError.require(
            has_icarus or self._has_verilator,
            "simulating Verilog requires Icarus, or Verilator 5 with make and g++: "
            "run `apt install iverilog verilator make g++`",
        )
        simulator = "verilator" if self._has_verilator else "iverilog"
        max_clocks = SIMULATORS[simulator].max_clocks
        hint = "" if self._has_verilator else ", or install Verilator 5, make and g++"
        LimitError.require(
            clock_count <= max_clocks,
            f"{self.design_path}: {sample_count:,} samples take {clock_count:,} clocks, and the "
            f"limit in {simulator} is {max_clocks:,}; verify on less data{hint}",
        )
        if clock_count > max_clocks // 20:
            log_info(f"Simulating {clock_count:,} clocks may take minutes; use less data{hint}.")
        return simulator

    @cached_property
    def _has_verilator(self) -> bool:
        """Whether Verilator 5 is usable. Earlier versions cannot run a bench written in Verilog."""
        if not all(map(shutil.which, ("verilator", "make", "g++"))):
            return False
        result = run_tool(
            ["verilator", "--version"],
            package="verilator",
            error_prefix="cannot read Verilator's version",
            check=False,
        )
        version = re.search(r"\d+", result.stdout)
        return version is not None and int(version[0]) >= 5

    def _move_initializer_to_file(self, initializer: re.Match[bytes]) -> bytes:
        """Write a memory's words to a file, and return the `$readmemh` that loads it.

        As assignment statements, the words are slow to compile.
        """
        name = f"memory_{initializer.start()}.hex"
        words = re.finditer(rb"\[(\d+)\] = \d+'h(\w+)", initializer[0])
        with (self.directory / name).open("wb") as file:
            file.writelines(b"@%x %s\n" % (int(word[1]), word[2]) for word in words)
        return b'    $readmemh("%s", %s);\n' % (name.encode(), initializer[1])
