"""Run an export as bare-metal firmware under QEMU, and measure its instructions and memory."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import DataError, LimitError
from hwrc.program import ModelFile, Program
from hwrc.targets import KITS_DIRECTORY
from hwrc.targets.c.cores import McuCore, get_core
from hwrc.targets.c.estimate import (
    PCM_BLOCK_STEPS,
    count_input_bytes,
    estimate_memory,
    has_pcm_input,
)
from hwrc.targets.c.export import export_c
from hwrc.targets.c.exported import (
    RUNNER_DIRECTORY,
    CExport,
    PackedBatch,
    load_c_export,
    pack_batch,
)
from hwrc.targets.tools import run_tool

_KIT_DIRECTORY = KITS_DIRECTORY / "cortex-m"

_REGION_BYTES = 4 << 20
"""The size of the emulated flash, and of the emulated RAM."""

_DATA_BYTES = 16 << 20
"""The size of the RAM at `QemuMachine.data_address`."""

_ICOUNT_SHIFT = 6
"""QEMU advances its virtual clock by `2**_ICOUNT_SHIFT` ns for each instruction."""


@dataclass(frozen=True, eq=False)
class FirmwareMeasurement:
    """The result and the cost of one emulated run. Instructions are not cycles."""

    integers: np.ndarray
    instructions: int
    """The mean for one image or one complete series, from raw input to integer result."""
    flash_bytes: int
    """The complete ELF: the model, the start-up code and the loop that calls the model."""
    ram_bytes: int
    """Static data, the peak stack usage, and one image, sample or PCM block of input."""
    stack_bytes: int
    weight_bytes: int
    """The layers' constants in the ELF: weights, biases, shifts and tables."""


def measure(
    file: ModelFile, raw: ArrayLike, core: str | McuCore = "cortex-m4"
) -> FirmwareMeasurement:
    """Export `file`, compile it for `core` (a key of `CORES`), and run it on the batch `raw`."""
    with tempfile.TemporaryDirectory() as directory:
        export_c(file, Path(directory, "model.c"))
        return measure_exported(directory, file.program, raw, core)


def measure_exported(
    path: str | Path, program: Program, raw: ArrayLike, core: str | McuCore = "cortex-m4"
) -> FirmwareMeasurement:
    """Compile the export at `path` for `core`, and run it on the batch `raw`."""
    export, is_pcm = load_c_export(path, program), has_pcm_input(program)
    if is_pcm:
        export = replace(export, runner_macros=(f"BLOCK_STEPS={PCM_BLOCK_STEPS}",))
    return measure_packed(export, pack_batch(program, raw, is_quantized=is_pcm), core)


def measure_packed(
    export: CExport, batch: PackedBatch, core: str | McuCore = "cortex-m4"
) -> FirmwareMeasurement:
    """Compile `export` with its runner for `core`, and run `batch`."""
    core, program = get_core(core), export.program
    machine = core.machine
    results_offset = -(-len(batch.data) // 8) * 8
    DataError.require(batch.result_shape[0], "the input batch is empty; pass at least one sample")
    _check_capacity(program, results_offset + 8 * int(np.prod(batch.result_shape)))
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        core.toolchain.compile_export(
            export,
            directory / "firmware.elf",
            f"-DBATCH_ADDRESS={machine.data_address}u",
            f"-DRESULTS_ADDRESS={machine.data_address + results_offset}u",
            f"-Wl,--defsym=flash_origin={machine.flash_address}",
            f"-Wl,--defsym=ram_origin={machine.ram_address}",
            *(RUNNER_DIRECTORY / "device.c", "-I", _KIT_DIRECTORY, _KIT_DIRECTORY / "board.c"),
            *("-T", _KIT_DIRECTORY / "board.ld", "-lgcc"),
        )
        (directory / "batch").write_bytes(batch.data)
        command = [
            *(machine.emulator, "-M", machine.name, "-nic", "none", "-display", "none"),
            *("-semihosting", "-icount", f"shift={_ICOUNT_SHIFT},sleep=off"),
            *("-kernel", "firmware.elf"),
            *("-device", f"loader,file=batch,addr={machine.data_address},force-raw=on"),
        ]
        error_prefix = f"{export.source_path}: emulation failed"
        run_tool(command, package=machine.emulator, error_prefix=error_prefix, cwd=directory)
        tick_count, stack_bytes = np.fromfile(directory / "costs", np.uint64).tolist()
        text_bytes, data_bytes, bss_bytes, weight_bytes = _read_section_sizes(directory)
        ticks_per_instruction = (machine.clock_mhz << _ICOUNT_SHIFT) / 1000
        return FirmwareMeasurement(
            integers=batch.read_results(directory / "results", export.source_path),
            instructions=round(tick_count / ticks_per_instruction / batch.result_shape[0]),
            flash_bytes=text_bytes + data_bytes,
            ram_bytes=data_bytes + bss_bytes + stack_bytes + count_input_bytes(program),
            stack_bytes=stack_bytes,
            weight_bytes=weight_bytes,
        )


def _check_capacity(program: Program, data_bytes: int) -> None:
    """Raise `LimitError` if the model, or `data_bytes` of input and results, exceed the machine."""
    estimate = estimate_memory(program)
    LimitError.require(
        max(estimate.flash_bytes, estimate.ram_bytes) <= _REGION_BYTES,
        f"the model needs about {estimate.flash_bytes:,} bytes of flash and "
        f"{estimate.ram_bytes:,} of RAM, but the emulated board has {_REGION_BYTES:,} of each; "
        "train a smaller model",
    )
    LimitError.require(
        data_bytes <= _DATA_BYTES,
        f"the input batch and its results need {data_bytes:,} bytes, but the emulated board has "
        f"{_DATA_BYTES:,}; pass fewer or shorter samples",
    )


def _read_section_sizes(directory: Path) -> tuple[int, int, int, int]:
    """Return the bytes of text, data, bss and layer constants in `directory / "firmware.elf"`."""

    def read_table(*command: str) -> list[list[str]]:
        output = run_tool(
            [*command, "firmware.elf"],
            package="binutils-arm-none-eabi",
            error_prefix=f"{command[0]} failed on the firmware",
            cwd=directory,
        ).stdout
        return [line.split() for line in output.splitlines()]

    text_bytes, data_bytes, bss_bytes = map(int, read_table("arm-none-eabi-size")[1][:3])
    symbols = read_table("arm-none-eabi-nm", "--size-sort")
    weight_bytes = sum(
        int(size, 16) for size, _, name in symbols if name[0] == "v" and name[1].isdigit()
    )
    return text_bytes, data_bytes, bss_bytes, weight_bytes
