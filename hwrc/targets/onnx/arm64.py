"""An ARM64 Python with onnxruntime's official wheel, emulated by QEMU on a Debian host.

Install it into the user's cache directory with `python -m hwrc.targets.onnx.arm64`.
"""

import importlib.metadata
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from hwrc.errors import HwrcError, MissingDependencyError
from hwrc.targets.tools import run_tool

INSTALL_COMMAND = "python -m hwrc.targets.onnx.arm64"


@dataclass(frozen=True)
class Core:
    """A QEMU CPU model, with its `CPU part` and `Features` fields in /proc/cpuinfo."""

    name: str
    part_number: int
    features: str


CORES = {
    "arm64": Core("cortex-a72", 0xD08, "fp asimd"),
    "arm64-dotprod": Core("cortex-a76", 0xD0B, "fp asimd atomics fphp asimdhp asimdrdm asimddp"),
}
"""The cores of the Raspberry Pi 4 and 5, by runtime name."""


def get_install_directory() -> Path:
    """Return the directory that holds the emulated root file system and wheels."""
    return user_cache_path("hwrc") / "arm64"


def get_python_command(runtime: str = "arm64") -> list[str]:
    """Return the command that starts Python on the core `CORES[runtime]`.

    That Python has onnxruntime, NumPy and Pillow, and does not have hwrc.
    """
    core, directory = CORES[runtime], get_install_directory()
    MissingDependencyError.require(
        shutil.which("qemu-aarch64") and (directory / core.name).is_dir(),
        f"runtime {runtime} requires qemu-aarch64 and an ARM64 Python in {directory}; "
        f"on Debian, run `apt install qemu-user` and `{INSTALL_COMMAND}`",
    )
    return [
        *("qemu-aarch64", "-cpu", core.name, "-L", str(directory / core.name)),
        *("-E", f"PYTHONPATH={directory / 'site-packages'}", "-E", "ORT_DISABLE_TELEMETRY=1"),
        *(str(directory / "root/usr/bin/python3"), "-s"),
    ]


def install_python(directory: Path) -> None:
    """Build the emulated Python in `directory`, replacing an earlier one. Needs no root access."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        staging = Path(temporary_directory, "staging")
        _extract_debian_packages(Path(temporary_directory, "apt"), staging / "root")
        _install_wheels(staging / "root", staging / "site-packages")
        for core in CORES.values():
            _write_core_prefix(core, staging / core.name)
        shutil.rmtree(directory, ignore_errors=True)
        staging.rename(directory)


def _extract_debian_packages(apt_directory: Path, root: Path) -> None:
    """Download ARM64 Python and its dependencies with private apt state, and unpack into `root`."""
    for subdirectory in (apt_directory / "lists/partial", apt_directory / "archives/partial", root):
        subdirectory.mkdir(parents=True)
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": apt_directory,
        "Dir::State::status": os.devnull,
        "Dir::Cache": apt_directory,
        "Debug::NoLocking": "true",
    }
    apt_get = ["apt-get", "--yes", *(f"-o{key}={value}" for key, value in options.items())]
    _run_command(*apt_get, "update")
    _run_command(
        *apt_get, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6"
    )
    for package in (apt_directory / "archives").glob("*.deb"):
        _run_command("dpkg-deb", "--extract", package, root)
    if not (root / "lib").exists():  # Packages for a merged /usr do not contain this link.
        (root / "lib").symlink_to("usr/lib")


def _install_wheels(root: Path, site_packages: Path) -> None:
    """Install the host's onnxruntime version and Pillow, for the Python version in `root`."""
    python_version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    _run_command(
        *(sys.executable, "-m", "pip", "install", "--only-binary=:all:"),
        *("--target", site_packages, "--python-version", python_version),
        *(f"--platform=manylinux_2_{glibc_minor}_aarch64" for glibc_minor in range(17, 37)),
        *(f"onnxruntime=={importlib.metadata.version('onnxruntime')}", "pillow"),
    )


def _write_core_prefix(core: Core, prefix: Path) -> None:
    """Write the directory that QEMU overlays on `/` when it emulates `core`."""
    (prefix / "proc").mkdir(parents=True)
    for name in ("lib", "usr"):
        (prefix / name).symlink_to(Path("../root", name))
    # onnxruntime selects kernels by these fields, and crashes on an x86 /proc/cpuinfo.
    fields = {
        "Features": core.features,
        "CPU implementer": "0x41",
        "CPU architecture": "8",
        "CPU variant": "0x0",
        "CPU part": hex(core.part_number),
        "CPU revision": "0",
    }
    entry = "".join(f"{key}\t: {value}\n" for key, value in fields.items())
    entries = (f"processor\t: {index}\n{entry}\n" for index in range(os.cpu_count() or 1))
    (prefix / "proc/cpuinfo").write_text("".join(entries))


def _run_command(*command: str | Path) -> None:
    run_tool(command, package="Debian's apt and dpkg", error_prefix="ARM64 installation failed")


if __name__ == "__main__":
    try:
        install_python(get_install_directory())
    except HwrcError as error:
        sys.exit(str(error))
    print(f"Installed an ARM64 Python in {get_install_directory()}")
