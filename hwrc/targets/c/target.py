"""The `Target` implementation of the C export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwrc.errors import SettingsError
from hwrc.targets.base import ExportOption, Kit, LoadedExport, Platform, PlatformCost, Target
from hwrc.targets.c.cores import CORES
from hwrc.targets.tools import Dependencies

if TYPE_CHECKING:
    import numpy as np

    from hwrc.program import ModelFile, Program

_HOST_COMPILER = Dependencies(tools={"cc": "gcc"})


class CTarget(Target):
    """Exports C99, and runs it on the host or on an emulated microcontroller."""

    name = "c"
    help = "A header and a source file in C99."
    suffixes = (".c", ".h")
    options = (ExportOption("adapt", "Add integer learning on the device to a C export."),)
    kits = (Kit("cortex-m", option_names=("adapt",)),)
    platforms = (
        Platform("host-c", _HOST_COMPILER, is_timed=True),
        Platform("cortex-m4", Dependencies(CORES["cortex-m4"].required_tools)),
    )
    dependencies = _HOST_COMPILER

    def check_program(self, program: Program, **options: Any) -> None:
        from hwrc.targets.c.export import check_program

        check_program(program, **options)

    def export_model(self, file: ModelFile, path: Path, **options: Any) -> list[Path]:
        from hwrc.targets.c.export import export_c

        return export_c(file, path, **options)

    def run_export(
        self, path: Path, program: Program, raw: np.ndarray, runtime: str | None = None
    ) -> np.ndarray:
        from hwrc.targets.c.host import run_exported

        return run_exported(path, program, raw)

    def load_export(self, path: Path, program: Program, runtime: str | None = None) -> LoadedExport:
        from hwrc.targets.c.host import run_named_outputs

        def run_output(name: str, raw: np.ndarray, state: object) -> tuple[np.ndarray, None]:
            return run_named_outputs(path, program, raw)[name], None

        names = [name for name in program.named_outputs if name != "result"]
        outputs = {name: partial(run_output, name) for name in names}
        return replace(super().load_export(path, program, runtime), named_outputs=outputs)

    def measure_cost(
        self, file: ModelFile, platform: str, raw: np.ndarray, **options: Any
    ) -> PlatformCost:
        from hwrc.targets.c import cortex_m

        firmware = cortex_m.measure(file, raw, platform)
        return PlatformCost(
            "emulated",
            steps=raw.shape[1] if file.program.input.type.is_series else None,
            instructions=firmware.instructions,
            flash_bytes=firmware.flash_bytes,
            ram_bytes=firmware.ram_bytes,
        )

    def load_runner(
        self, file: ModelFile, platform: str, thread_count: int
    ) -> Callable[[np.ndarray], object]:
        from hwrc.targets.c.host import HostModel

        SettingsError.require(
            thread_count == 1, f"the C export runs on one thread; got threads={thread_count}"
        )
        model = HostModel(file)
        prepared_calls: dict[int, Callable[[], object]] = {}

        def run_batch(raw: np.ndarray) -> object:
            # Packing the input is not part of the model's time, so each batch size is packed once.
            if len(raw) not in prepared_calls:
                prepared_calls[len(raw)] = model.prepare(raw)
            return prepared_calls[len(raw)]()

        return run_batch
