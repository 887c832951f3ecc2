"""The registry of export targets. It imports neither NumPy nor any target's implementation."""

from pathlib import Path
from pkgutil import resolve_name

from hwrc.errors import SettingsError
from hwrc.targets.base import Kit, Platform, Target

TARGET_CLASSES = [
    "hwrc.targets.onnx.target:OnnxTarget",
    "hwrc.targets.c.target:CTarget",
    "hwrc.targets.verilog.target:VerilogTarget",
]


def get_targets() -> dict[str, Target]:
    """Return every registered target by its name."""
    return {target.name: target() for target in map(resolve_name, TARGET_CLASSES)}


def get_target(name: str) -> Target:
    """Return the target called `name`, or raise `SettingsError`."""
    targets = get_targets()
    SettingsError.require(
        name in targets, f"unknown export format {name!r}; use one of {', '.join(targets)}"
    )
    return targets[name]


def find_target(path: Path) -> Target | None:
    """Return the target that the suffix of `path` selects, or None."""
    targets = get_targets().values()
    return next((target for target in targets if path.suffix.lower() in target.suffixes), None)


def get_kits() -> dict[str, tuple[Target, Kit]]:
    """Return every kit and its target by the kit's name."""
    return {kit.name: (target, kit) for target in get_targets().values() for kit in target.kits}


def get_platforms() -> dict[str, tuple[Target, Platform]]:
    """Return every profiling platform and its target by the platform's name."""
    return {
        platform.name: (target, platform)
        for target in get_targets().values()
        for platform in target.platforms
    }


def get_runtime_names() -> list[str]:
    """Return the values of `hwrc verify --runtime`."""
    return list(
        dict.fromkeys(name for target in get_targets().values() for name in target.runtimes)
    )
