"""Loading a model on a host runtime, as a synchronous inference function."""

import json
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hwrc.errors import UnsupportedModelError
from hwrc.models.images import build_image_model, restore_float_model
from hwrc.models.registry import get_baseline_settings
from hwrc.program import ImageInput, ModelFile
from hwrc.settings.images import ImageSettings
from hwrc.targets.onnx import RUNTIMES
from hwrc.targets.registry import get_platforms

if TYPE_CHECKING:
    import torch

InferenceFunction = Callable[..., object]
"""Takes one array per model input, and returns when the outputs are in host memory."""

_MAX_CPU_FRACTION = 0.1
"""Of an accelerator's kernel time. It is not 0, as shape arithmetic always runs on the CPU."""
_TRACED_RUN_COUNT = 5


@dataclass(frozen=True)
class BenchmarkJob:
    """One model on one target, as JSON values that can be passed to a subprocess."""

    target: str
    precision: str
    threads: int
    path: str
    """An ONNX or .hwrc file, or the name of a baseline on a torch target."""
    image_shape: tuple[int, ...] = ()
    class_count: int = 0


def load_runner(job: BenchmarkJob) -> InferenceFunction:
    """Load the model of `job` on an export target's platform, or on the runtime it names."""
    if job.target in (platforms := get_platforms()):
        target, _ = platforms[job.target]
        return target.load_runner(ModelFile.load(job.path), job.target, job.threads)
    return _LOADERS[job.target.partition("-")[0]](job)


def list_execution_providers() -> dict[str, str]:
    """Return onnxruntime's available execution providers by target name."""
    import onnxruntime

    return {
        f"onnxruntime-{name.removesuffix('ExecutionProvider').lower()}": name
        for name in onnxruntime.get_available_providers()
        if name != "AzureExecutionProvider"  # It calls a web service and has no kernels.
    }


def check_cpu_fallback(job: BenchmarkJob, inputs: list[np.ndarray]) -> None:
    """Raise if onnxruntime silently runs over 10% of an accelerator's kernel time on the CPU."""
    with tempfile.TemporaryDirectory() as directory:
        session = _create_session(job, Path(directory, "trace"))
        feeds = dict(zip((port.name for port in session.get_inputs()), inputs, strict=True))
        for _ in range(_TRACED_RUN_COUNT):
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    # The first run is excluded, as the provider's initialization dominates it.
    first_run = next(event for event in events if event["name"] == "model_run")
    kernels = [
        (event["args"]["provider"], event["dur"] + 1)
        for event in events
        if "provider" in event.get("args", {}) and event["ts"] >= first_run["ts"] + first_run["dur"]
    ]
    cpu_time = sum(time for provider, time in kernels if provider == "CPUExecutionProvider")
    cpu_fraction = cpu_time / sum(time for _, time in kernels)
    UnsupportedModelError.require(
        cpu_fraction <= _MAX_CPU_FRACTION,
        f"{job.target} fell back to the CPU for {cpu_fraction:.0%} of its kernel time",
    )


def _create_session(job: BenchmarkJob, trace_prefix: Path | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 4
    # Otherwise idle worker threads busy-wait while the next model is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if trace_prefix:
        options.enable_profiling, options.profile_file_prefix = True, str(trace_prefix)
    provider = list_execution_providers()[job.target]
    with warnings.catch_warnings(action="ignore"):
        return onnxruntime.InferenceSession(job.path, options, [provider], enable_fallback=0)


def _load_onnxruntime(job: BenchmarkJob) -> InferenceFunction:
    session = _create_session(job)
    input_names = [port.name for port in session.get_inputs()]
    output_names = [port.name for port in session.get_outputs()]
    return lambda *arrays: session.run(output_names, dict(zip(input_names, arrays, strict=True)))


def _load_openvino(job: BenchmarkJob) -> InferenceFunction:
    session = RUNTIMES["openvino"](Path(job.path), job.threads)
    return lambda *arrays: session.run(dict(zip(session.inputs, arrays, strict=True)))


def _load_simulator(job: BenchmarkJob) -> InferenceFunction:
    from hwrc.targets.simulator import Simulator

    return Simulator(ModelFile.load(job.path).program, job.threads).run


def build_baseline_module(
    name: str, image_input: ImageInput, class_count: int
) -> "torch.nn.Module":
    """Return the untrained float model of the baseline `name`."""
    return build_image_model(
        image_input, class_count, cast(ImageSettings, get_baseline_settings()[name])
    )


def load_torch_module(job: BenchmarkJob) -> "tuple[torch.nn.Module, torch.device]":
    """Set torch's thread count, and return the float model of `job` and the device it is on."""
    import torch

    torch.set_num_threads(job.threads)
    device = torch.device(job.target.removeprefix("torch-"))
    if job.path in get_baseline_settings():
        height, width, channels = job.image_shape
        baseline = build_baseline_module(
            job.path, ImageInput(height, width, channels), job.class_count
        )
        return baseline.to(device), device
    return restore_float_model(ModelFile.load(job.path)).to(device), device


def _load_torch(job: BenchmarkJob) -> InferenceFunction:
    import torch

    module, device = load_torch_module(job)
    module.eval()

    @torch.inference_mode()
    def run_inference(pixels: np.ndarray) -> object:
        # The copy to the host synchronizes the GPU, so the latency includes both transfers.
        return module(torch.from_numpy(pixels).to(device)).cpu()

    return run_inference


_LOADERS: dict[str, Callable[[BenchmarkJob], InferenceFunction]] = {
    "onnxruntime": _load_onnxruntime,
    "openvino": _load_openvino,
    "simulator": _load_simulator,
    "torch": _load_torch,
}
