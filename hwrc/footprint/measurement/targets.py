"""The values of `hwrc profile --on`: host runtimes, and the platforms of the export targets."""

import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from hwrc.errors import SettingsError, UnsupportedModelError
from hwrc.footprint.measurement.benchmark_model import BenchmarkModel
from hwrc.footprint.measurement.runners import list_execution_providers
from hwrc.footprint.results import TargetResult
from hwrc.settings.profile import ProfileSettings
from hwrc.targets.registry import get_platforms

_RUNTIME_MODULES = {"openvino": "openvino", "torch-cpu": "torch", "simulator": "numba"}

_GPU_INSTALL_HINTS = {
    "onnxruntime-cuda": "requires an NVIDIA GPU, and onnxruntime-gpu instead of onnxruntime",
    "torch-cuda": "requires an NVIDIA GPU and a CUDA build of torch",
}


def detect_targets() -> tuple[list[str], dict[str, str]]:
    """Return the available targets, and the install instruction of each unavailable one."""
    providers = sorted(list_execution_providers(), key=lambda name: name != "onnxruntime-cpu")
    hints: dict[str, str | None] = dict.fromkeys(providers)
    for name, module in _RUNTIME_MODULES.items():
        hints[name] = None if find_spec(module) else f"run `pip install {module}`"
    for name, (_, target_platform) in get_platforms().items():
        hints[name] = target_platform.dependencies.get_install_hint()
    if _has_torch_cuda():
        hints["torch-cuda"] = None
    hints |= {name: hint for name, hint in _GPU_INSTALL_HINTS.items() if name not in hints}
    available = [name for name, hint in hints.items() if not hint]
    return available, {name: hint for name, hint in hints.items() if hint}


def select_targets(
    settings: ProfileSettings, available: list[str], install_hints: dict[str, str]
) -> list[str]:
    """Return the `available` targets that `settings` requests.

    A prefix such as `torch` selects every `torch-*` target, and `all` selects every target.
    """
    requested = list(settings.targets or ["onnxruntime"])
    if settings.training_batch and not any("torch" in name for name in requested):
        requested.append("torch")
    if settings.adapt and not any(name.startswith("cortex") for name in requested):
        requested.append("cortex-m4")
    known, selected = [*available, *install_hints], []
    for name in requested:
        matches = [
            other for other in known if name in ("all", other) or other.startswith(f"{name}-")
        ]
        SettingsError.require(
            matches, f"unknown target {name!r}; use all, or any of {', '.join(known)}"
        )
        selected += [target for target in matches if target in available]
    return list(dict.fromkeys(selected))


def is_timed_on_host(name: str) -> bool:
    """Return whether the target `name` is timed, rather than emulated or synthesized."""
    platforms = get_platforms()
    return name not in platforms or platforms[name][1].is_timed


def measure_on_platform(
    model: BenchmarkModel, name: str, settings: ProfileSettings
) -> TargetResult:
    """Return the cost of `model` on the emulated or synthesized platform `name`."""
    if not model.file:
        raise UnsupportedModelError(f"{name} requires a .hwrc file")
    target, _ = get_platforms()[name]
    options = {
        option.name: getattr(settings, option.name, option.default) for option in target.options
    }
    cost = target.measure_cost(model.file, name, model.inputs[0], **options)
    return TargetResult(name, model.profile.precision, **asdict(cost))


def describe_machine(targets: Sequence[str]) -> dict[str, str]:
    """Return the processor's name, and the version of hwrc and of each runtime in `targets`."""
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    machine = {"processor": names[0] if names else platform.machine(), "hwrc": version("hwrc")}
    for runtime in ("onnxruntime", "openvino", "torch"):
        if any(target.startswith(runtime) for target in targets):
            machine[runtime] = str(import_module(runtime).__version__)
    return machine


def _has_torch_cuda() -> bool:
    # Importing torch takes seconds, so the NVIDIA driver is checked first.
    if not (find_spec("torch") and (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists())):
        return False
    import torch

    return torch.cuda.is_available()
