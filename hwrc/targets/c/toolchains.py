"""C compilers, and the user-mode emulators that run their output."""

from __future__ import annotations

import os
import platform
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hwrc.targets.tools import run_tool

if TYPE_CHECKING:
    from hwrc.targets.c.exported import CExport


@dataclass(frozen=True)
class Toolchain:
    """A compiler with its flags, and the emulator for its output if the host cannot run that."""

    compiler: tuple[str, ...]
    package: str = "a C compiler, such as gcc"
    """What to install if the compiler is missing."""
    emulator: tuple[str, ...] = ()

    def add_flags(self, *flags: str) -> Toolchain:
        """Return a copy that also passes `flags` to the compiler."""
        return replace(self, compiler=(*self.compiler, *flags))

    def compile_export(self, export: CExport, output_path: Path, *arguments: str | Path) -> None:
        """Compile and link `export`, its runner and further `arguments` into `output_path`."""
        run_tool(
            [*self.compiler, "-std=c99", *export.compiler_arguments, *arguments, "-o", output_path],
            package=self.package,
            error_prefix=f"{export.source_path}: compilation failed",
            cwd=output_path.parent,
        )


ARM64 = Toolchain(
    ("aarch64-linux-gnu-gcc", "-O3", "-static"),
    "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross",
    ("qemu-aarch64",),
)


def get_native_toolchain() -> Toolchain:
    """Return `$CC`, or else `cc`, with all instruction sets of the host enabled."""
    cpu_flag = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    return Toolchain((*compiler, "-O3", cpu_flag, "-DHWRC_NO_DISPATCH"))
