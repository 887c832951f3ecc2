"""Load time, peak memory and training step time, each measured in a new subprocess.

The parent samples the worker's resident set size (RSS). Only Linux can reset a process's own
peak after start-up, and a thread inside the worker would block on the GIL while a model loads.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np
import psutil

from hwrc.errors import ToolError
from hwrc.footprint.measurement.runners import BenchmarkJob, load_runner, load_torch_module
from hwrc.models.registry import get_baseline_settings
from hwrc.program import Builder, ImageInput, Output, Range, Rescale

_RUN_COUNT = 3
_TRAINING_WARMUP_STEPS = 2
_SAMPLING_INTERVAL_SECONDS = 0.0005


def measure_in_subprocess(
    job: BenchmarkJob, inputs: list[np.ndarray], training_batch: int = 0
) -> dict[str, Any]:
    """Return `TargetResult` fields for inference on `inputs`, or for training if a batch is set."""
    with tempfile.TemporaryDirectory(prefix="hwrc-") as directory_name:
        directory = Path(directory_name)
        np.savez(directory / "inputs.npz", *inputs)
        (directory / "job.json").write_text(json.dumps([asdict(job), training_batch]))
        _write_warmup_model(directory / "warmup.onnx")
        sampled_rss = _run_worker(directory)
        fields, initial_rss, final_rss = json.loads((directory / "result.json").read_text())
    peak_rss = max(initial_rss, sampled_rss, final_rss)
    if training_batch:
        return fields | {"training_bytes": fields.pop("gpu_bytes") or peak_rss - initial_rss}
    return fields | {"ram_bytes": peak_rss - initial_rss, "process_bytes": peak_rss}


def _write_warmup_model(path: Path) -> None:
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["": 13]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), path)


def _run_worker(directory: Path) -> int:
    """Run the job in `directory`, and return the largest RSS sampled after its warm-up."""
    command = [sys.executable, "-P", "-m", __name__, str(directory)]
    log_path, peak_rss, process = directory / "stderr.log", 0, None
    with (
        log_path.open("wb") as log,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as worker,
    ):
        while worker.poll() is None:
            # The PID file is absent or empty until the warm-up ends. It can differ from
            # `worker.pid`, as a Windows virtual environment starts Python through a launcher.
            with suppress(OSError, ValueError, psutil.Error):
                process = process or psutil.Process(int((directory / "pid").read_text()))
                peak_rss = max(peak_rss, process.memory_info().rss)
            sleep(_SAMPLING_INTERVAL_SECONDS)
    last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    ToolError.require(
        worker.returncode == 0,
        f"the measurement subprocess exited with status {worker.returncode}: {last_line}",
    )
    return peak_rss


def _warm_up_runtime(job: BenchmarkJob, directory: Path, is_training: bool) -> None:
    """Initialize the runtime on a minimal model, to exclude its start-up from the measurement."""
    if job.target.startswith("torch"):
        _warm_up_torch(job, is_training)
    elif job.target == "simulator":
        from hwrc.targets.simulator import Simulator

        builder = Builder(ImageInput(1, 1, 1))
        builder.add(Rescale(1, Range.unsigned(8)), 0)
        Simulator(builder.finish(Output.from_labels(("",), 1))).run(
            np.zeros((1, 1, 1, 1), np.uint8)
        )
    elif job.path.lower().endswith(".onnx"):
        load_runner(replace(job, path=str(directory / "warmup.onnx")))(np.zeros(1, np.float32))


def _warm_up_torch(job: BenchmarkJob, is_training: bool) -> None:
    """Run a minimal layer of each type that the models use, which loads its kernels."""
    import torch
    from torch import nn

    from hwrc.models.images import build_image_model
    from hwrc.settings.images import ImageSettings

    torch.set_num_threads(job.threads)
    device = job.target.removeprefix("torch-")
    modules: list[nn.Module] = [
        nn.Sequential(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.Flatten(2)),
        nn.Sequential(nn.Flatten(2), nn.TransformerEncoderLayer(8, 2, 8, 0, "gelu")),
    ]
    if job.path not in get_baseline_settings():
        modules.append(build_image_model(ImageInput(8, 8, 1), 2, ImageSettings(units=8)))
    for module in modules:
        with torch.set_grad_enabled(is_training):
            scores = module.to(device).train(is_training)(torch.ones(2, 8, 8, 1, device=device))
        if is_training:
            scores.sum().backward()
            torch.optim.AdamW(module.parameters()).step()


def _measure_inference(job: BenchmarkJob, inputs: list[np.ndarray]) -> tuple[dict[str, Any], int]:
    """Return the time from the file to the first output, and the RSS with the model loaded."""
    start = perf_counter()
    runner = load_runner(job)
    runner(*inputs)
    load_ms = 1000 * (perf_counter() - start)
    for _ in range(_RUN_COUNT):
        runner(*inputs)
    return {"load_ms": load_ms}, _get_rss()


def _measure_training(
    job: BenchmarkJob, image_shape: tuple[int, ...], batch_size: int
) -> tuple[dict[str, Any], int]:
    """Return the time of one float32 AdamW training step, and the RSS with the model loaded."""
    import torch

    module, device = load_torch_module(job)
    parameters = [parameter for parameter in module.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 1e-4)
    pixels = torch.randint(256, (batch_size, *image_shape), dtype=torch.uint8, device=device)
    labels = torch.randint(job.class_count, (batch_size,), device=device)
    durations = []
    for _ in range(_TRAINING_WARMUP_STEPS + _RUN_COUNT):
        start = perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(pixels), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # Synchronizes the GPU.
        durations.append(perf_counter() - start)
    step_ms = 1000 * statistics.median(durations[_TRAINING_WARMUP_STEPS:])
    return {"training_batch": batch_size, "training_step_ms": step_ms}, _get_rss()


def _get_rss() -> int:
    return psutil.Process().memory_info().rss


def _get_peak_gpu_bytes(job: BenchmarkJob) -> int | None:
    if job.target != "torch-cuda":
        return None
    import torch

    return torch.cuda.max_memory_allocated()


def _run_job(directory: Path) -> None:
    job_fields, training_batch = json.loads((directory / "job.json").read_text())
    job, inputs = BenchmarkJob(**job_fields), list(np.load(directory / "inputs.npz").values())
    _warm_up_runtime(job, directory, bool(training_batch))
    (directory / "pid").write_text(str(os.getpid()))
    initial_rss = _get_rss()
    if training_batch:
        fields, final_rss = _measure_training(job, inputs[0].shape[1:], training_batch)
    else:
        fields, final_rss = _measure_inference(job, inputs)
    fields["gpu_bytes"] = _get_peak_gpu_bytes(job)
    (directory / "result.json").write_text(json.dumps([fields, initial_rss, final_rss]))


if __name__ == "__main__":
    _run_job(Path(sys.argv[1]))
    os._exit(0)  # Interpreter shutdown would page in library code and raise the sampled peak.
