"""The microcontroller cores on which an export can be measured, and their QEMU machines."""

from dataclasses import dataclass, replace

from hwrc.errors import SettingsError
from hwrc.targets.c.toolchains import Toolchain
from hwrc.targets.tools import Dependencies


@dataclass(frozen=True)
class QemuMachine:
    """A QEMU machine with 4 MiB of flash at `flash_address` and 4 MiB of RAM at `ram_address`."""

    name: str
    clock_mhz: int = 25
    """The frequency of SysTick."""
    flash_address: int = 0
    ram_address: int = 0x2000_0000
    data_address: int = 0x2100_0000
    """The start of 16 MiB of additional RAM, for the input batch and its results."""
    emulator: str = "qemu-system-arm"


@dataclass(frozen=True)
class McuCore:
    """A processor core: the toolchain that compiles for it and the machine that emulates it."""

    label: str
    toolchain: Toolchain
    machine: QemuMachine

    @property
    def required_tools(self) -> dict[str, str]:
        """The Debian package of each executable that a measurement runs."""
        emulator = self.machine.emulator
        return {self.toolchain.compiler[0]: self.toolchain.package, emulator: emulator}

    @property
    def is_available(self) -> bool:
        """Whether all of `required_tools` are installed."""
        return not Dependencies(self.required_tools).get_install_hint()

    def add_flags(self, *flags: str) -> "McuCore":
        """Return a copy that also passes `flags` to the compiler."""
        return replace(self, toolchain=self.toolchain.add_flags(*flags))


def _build_arm_toolchain(cpu: str, fpu: str | None = None) -> Toolchain:
    """Return a bare-metal GCC for `cpu`, with hardware float if `fpu` is set."""
    compiler = (
        *("arm-none-eabi-gcc", "-O2", "-mthumb", "-ffreestanding", "-nostdlib"),
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", f"-mcpu={cpu}"),
        *(("-mfloat-abi=hard", f"-mfpu={fpu}") if fpu else ()),
    )
    return Toolchain(compiler, "gcc-arm-none-eabi")


_M3_MACHINE = QemuMachine("mps2-an385")
"""It also runs M0 and M0+ code, whose instructions are a subset of the M3's."""

_M33_MACHINE = QemuMachine(
    "mps2-an505",
    clock_mhz=20,
    flash_address=0x1000_0000,
    ram_address=0x3800_0000,
    data_address=0x8000_0000,
)
"""The core starts in the secure state, so flash and RAM are at their secure addresses."""

CORES = {
    "cortex-m0": McuCore("Cortex-M0", _build_arm_toolchain("cortex-m0"), _M3_MACHINE),
    "cortex-m0plus": McuCore("Cortex-M0+", _build_arm_toolchain("cortex-m0plus"), _M3_MACHINE),
    "cortex-m3": McuCore("Cortex-M3", _build_arm_toolchain("cortex-m3"), _M3_MACHINE),
    "cortex-m4": McuCore(
        "Cortex-M4", _build_arm_toolchain("cortex-m4", "fpv4-sp-d16"), QemuMachine("mps2-an386")
    ),
    "cortex-m7": McuCore(
        "Cortex-M7",
        _build_arm_toolchain("cortex-m7", "fpv5-sp-d16"),
        QemuMachine("mps2-an500", data_address=0x6000_0000),
    ),
    "cortex-m33": McuCore(
        "Cortex-M33",
        _build_arm_toolchain("cortex-m33", "fpv5-sp-d16"),
        _M33_MACHINE,
    ),
}


def get_core(core: str | McuCore) -> McuCore:
    """Return the entry of `CORES` with the key `core`, or `core` itself if it is a `Core`."""
    if isinstance(core, McuCore):
        return core
    SettingsError.require(core in CORES, f"unknown core {core!r}; use one of {', '.join(CORES)}")
    return CORES[core]
