"""Common microcontroller boards, and whether a model fits their memory and speed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

CYCLES_PER_INSTRUCTION = 1.8
"""The assumed ratio on every core. It is the upper end of the range, 1.5 to 1.8, that is typical
of integer inference on a Cortex-M4."""

KIB = 1024

BoardStatus = Literal["fits", "exceeds flash", "exceeds RAM", "too slow", "speed unknown"]


@dataclass(frozen=True)
class Board:
    """A board's limits, as its default linker script and clock configuration set them."""

    name: str
    core: str
    """A key of `hwrc.targets.c.cores.CORES`."""
    clock_mhz: int
    flash_bytes: int
    """Program flash, excluding the bootloader."""
    ram_bytes: int
    """RAM for static data, excluding the reserved heap, stack and vector table."""


# stm32duino/Arduino_Core_STM32: sizes from boards.txt, and _Min_Heap_Size and _Min_Stack_Size
# from each variant's ldscript.ld.
_STM32_RESERVED = 0x200 + 0x400

BOARDS = (
    Board("Nucleo-L031K6", "cortex-m0plus", 32, 32 * KIB, 8 * KIB - _STM32_RESERVED),
    Board("Nucleo-F030R8", "cortex-m0", 48, 64 * KIB, 8 * KIB - _STM32_RESERVED),
    # arduino/ArduinoCore-renesas, variants/MINIMA: FLASH_IMAGE_START, BSP_CFG_HEAP_BYTES,
    # BSP_CFG_STACK_MAIN_BYTES and VECTOR_TABLE_LENGTH.
    Board("Arduino Uno R4", "cortex-m4", 48, 256 * KIB - 0x4000, 32 * KIB - 0x2000 - 0x400 - 0x100),
    Board("Nucleo-F401RE", "cortex-m4", 84, 512 * KIB, 96 * KIB - _STM32_RESERVED),
    # arduino/ArduinoCore-mbed, variants/ARDUINO_NANO33BLE/linker_script.ld: RAM_NVIC,
    # RAM_CRASH_DATA and the stack.
    Board("Arduino Nano 33 BLE", "cortex-m4", 64, 0xF0000, 256 * KIB - 0x100 - 0x100 - 0x400),
    # raspberrypi/pico-sdk: the second-stage bootloader and PICO_HEAP_SIZE. The stack is in
    # SCRATCH_Y, outside the RAM region.
    Board("Raspberry Pi Pico", "cortex-m0plus", 125, 2048 * KIB - 0x100, 256 * KIB - 0x800),
    Board("Nucleo-L4R5ZI", "cortex-m4", 120, 2048 * KIB, 640 * KIB - _STM32_RESERVED),
    # PaulStoffregen/cores, teensy4/imxrt1062_t41.ld: static data is in DTCM, which shares 512 KiB
    # with at least one 32 KiB block of code.
    Board("Teensy 4.1", "cortex-m7", 600, 7936 * KIB, 512 * KIB - 32 * KIB),
)
"""In order of increasing flash."""


class FirmwareCost(NamedTuple):
    """The resources that a model's firmware needs on one core."""

    flash_bytes: int
    ram_bytes: int
    instructions_per_sample: float | None = None
    """Per time step or per image. `None` if no firmware ran, so the sizes are estimates."""


@dataclass(frozen=True)
class BoardFit:
    """A model's requirements on one board. The speed fields are `None` if no firmware ran."""

    board: str
    status: BoardStatus
    flash_bytes: int
    ram_bytes: int
    instructions_per_sample: float | None
    max_sample_rate: float | None
    """The estimated time steps or images per second at a `load` of 1."""
    load: float | None
    """The estimated fraction of the processor's time, if the sample rate is known."""


@dataclass(frozen=True)
class ModelFit:
    """A model's fit on every board. `basis` and the sizes describe its Cortex-M4 firmware."""

    basis: Literal["emulated", "estimated"]
    flash_bytes: int
    ram_bytes: int
    boards: tuple[str, ...]
    """The names of the boards whose status is `fits`."""
    sample_rate: float | None
    instructions_per_second: float | None
    """For each second of signal at `sample_rate`."""
    by_board: tuple[BoardFit, ...]
    """In the order of `BOARDS`."""
    cycles_per_instruction: float = CYCLES_PER_INSTRUCTION


def estimate_seconds(instructions: float, clock_mhz: float) -> float:
    """Return the execution time of `instructions` at `CYCLES_PER_INSTRUCTION`."""
    return instructions * CYCLES_PER_INSTRUCTION / (clock_mhz * 1e6)


def evaluate_fit(core_costs: Mapping[str, FirmwareCost], sample_rate: float | None) -> ModelFit:
    """Compare each board's limits with the cost on its core, at `sample_rate` in Hz if known."""
    by_board = tuple(
        _evaluate_board(board, core_costs[board.core], sample_rate) for board in BOARDS
    )
    flash_bytes, ram_bytes, instructions = core_costs["cortex-m4"]
    return ModelFit(
        basis="emulated" if instructions else "estimated",
        flash_bytes=flash_bytes,
        ram_bytes=ram_bytes,
        boards=tuple(fit.board for fit in by_board if fit.status == "fits"),
        sample_rate=sample_rate,
        instructions_per_second=instructions * sample_rate
        if instructions and sample_rate
        else None,
        by_board=by_board,
    )


def _evaluate_board(board: Board, cost: FirmwareCost, sample_rate: float | None) -> BoardFit:
    instructions = cost.instructions_per_sample
    max_rate = 1 / estimate_seconds(instructions, board.clock_mhz) if instructions else None
    load = sample_rate / max_rate if sample_rate and max_rate else None
    status: BoardStatus
    if cost.flash_bytes > board.flash_bytes:
        status = "exceeds flash"
    elif cost.ram_bytes > board.ram_bytes:
        status = "exceeds RAM"
    elif not max_rate:
        status = "speed unknown"
    else:
        status = "too slow" if load and load > 1 else "fits"
    return BoardFit(board.name, status, *cost, max_rate, load)
