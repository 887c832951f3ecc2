"""The instruction count, memory usage and section placement of Cortex-M firmware."""

import re
import subprocess

import numpy as np
import pytest

from hwrc.errors import SettingsError
from hwrc.program import ModelFile
from hwrc.program.cost import count_program
from hwrc.settings.presets import PRESETS
from hwrc.targets.c import cortex_m, export_c
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.estimate import estimate_memory
from tests.conformance.builder import STRUCTURES, CaseBuilder
from tests.targets.c.support import FAST_PATH_CASES, build_grid_case, require_cortex_m_tools

pytestmark = pytest.mark.toolchain


@pytest.fixture(autouse=True)
def require_tools():
    require_cortex_m_tools()


def test_micro_preset_meets_instruction_flash_and_ram_limits():
    case = build_grid_case(PRESETS["micro"].stages, 32)
    firmware = cortex_m.measure(ModelFile(case.program), case.raw)
    counts = count_program(case.program).totals
    assert np.array_equal(firmware.integers, case.expected)
    assert counts["macs"] / 2 < firmware.instructions <= 7_000_000
    assert counts["weight_bytes"] < firmware.flash_bytes <= 100_000
    assert counts["activation_bytes"] + firmware.stack_bytes < firmware.ram_bytes <= 48_000


@pytest.mark.parametrize(
    ("structure", "max_weight"), [*((name, 100) for name in STRUCTURES), ("dense", 1), ("dense", 7)]
)
def test_counted_weight_bytes_match_elf_symbols(structure, max_weight):
    builder = CaseBuilder.for_series(np.random.default_rng(0), 128, steps=2)
    case = builder.add_matmul(128, structure, max_weight, bias=False).build_case(structure)
    firmware = cortex_m.measure(ModelFile(case.program), case.raw)
    counted_bytes = count_program(case.program).totals["weight_bytes"]
    assert firmware.weight_bytes == pytest.approx(counted_bytes, rel=0.05)


@pytest.mark.parametrize("core", CORES)
def test_instruction_count_is_exact(core, tmp_path):
    """Inserts a loop of known length, during which SysTick wraps around."""
    case = FAST_PATH_CASES[2]
    _, source = export_c(ModelFile(case.program), tmp_path / "model.c")
    base_count = cortex_m.measure_exported(source, case.program, case.raw, core).instructions
    assembly = ".syntax unified; movs r0, #0x70; lsls r0, #16; 1: subs r0, #1; bne 1b"
    loop = f'__asm__ volatile("{assembly}" ::: "r0", "cc");'
    source.write_text(
        source.read_text().replace("SELECT_VECTOR_VARIANT(run_stage_1)", f"{loop} run_stage_1")
    )
    count_with_loop = cortex_m.measure_exported(source, case.program, case.raw, core).instructions
    assert count_with_loop - base_count == pytest.approx(2 * 0x700000, rel=1e-4)


def test_default_build_has_no_test_vectors_or_undefined_symbols(tmp_path):
    _, source = export_c(ModelFile(FAST_PATH_CASES[2].program), tmp_path / "model.c")
    flags = ["-O2", "-mthumb", "-mcpu=cortex-m4", "-ffreestanding", "-DHWRC_NO_FLOAT"]
    subprocess.run(["arm-none-eabi-gcc", *flags, "-c", source], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["arm-none-eabi-nm", "model.o"], cwd=tmp_path, text=True)
    assert "T model_predict" in symbols
    assert " U " not in symbols
    assert "self_test" not in symbols


RODATA_IN_RAM_SCRIPT = """
MEMORY { FLASH : ORIGIN = 0x60000000, LENGTH = 1M  RAM : ORIGIN = 0x20000000, LENGTH = 512K }
SECTIONS {
    .text : { *(.text*) *(.progmem*) } > FLASH
    .data : { *(.rodata*) *(.data*) } > RAM AT > FLASH
}
"""
"""Like a Teensy 4's linker script, it keeps only the `.progmem` constants out of RAM."""

TEENSY_FLAGS = ["-D__IMXRT1062__", "-DTEENSYDUINO=159"]


@pytest.mark.parametrize(
    ("flags", "expected_region"),
    [
        (TEENSY_FLAGS, "flash"),
        ([*TEENSY_FLAGS, "-x", "c++", "-fno-exceptions"], "flash"),
        ([*TEENSY_FLAGS, "-DHWRC_FLASH="], "ram"),
        ([], "ram"),
    ],
)
def test_constants_are_linked_into_flash_on_teensy_4(flags, expected_region, tmp_path):
    export_c(ModelFile(FAST_PATH_CASES[1].program), tmp_path / "m.c")
    (tmp_path / "script.ld").write_text(RODATA_IN_RAM_SCRIPT)
    options = "-O0 -mthumb -mcpu=cortex-m7 -ffreestanding -nostdlib -DHWRC_SELF_TEST -Werror"
    command = ["arm-none-eabi-gcc", *options.split(), *flags, "m.c", "-T", "script.ld", "-lgcc"]
    subprocess.run([*command, "-o", "m.elf"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["arm-none-eabi-nm", "-C", "m.elf"], cwd=tmp_path, text=True)
    addresses = {name: int(address, 16) for address, name in re.findall(r"(\w+) . (.+)", symbols)}
    arrays = re.findall(r"^static const \w+ (\w+)\[", (tmp_path / "m.c").read_text(), re.MULTILINE)
    regions = {"flash" if addresses[name] >= 0x6000_0000 else "ram" for name in arrays}
    assert regions == {expected_region}


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4"])
@pytest.mark.parametrize("case", FAST_PATH_CASES, ids=repr)
def test_memory_estimate_is_close_upper_bound(case, core):
    measured = cortex_m.measure(ModelFile(case.program), case.raw, core)
    estimate = estimate_memory(case.program)
    assert 0 <= estimate.flash_bytes - measured.flash_bytes < 8192
    assert 0 <= estimate.ram_bytes - measured.ram_bytes < 640


def test_measure_rejects_unknown_core():
    with pytest.raises(SettingsError, match=r"unknown core 'z80'.*cortex-m4"):
        cortex_m.measure(ModelFile(FAST_PATH_CASES[0].program), FAST_PATH_CASES[0].raw, "z80")
