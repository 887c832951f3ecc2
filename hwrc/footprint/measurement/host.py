"""Benchmarking several models on one runtime of the host machine."""

import statistics
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hwrc.errors import UnsupportedModelError
from hwrc.footprint.measurement.benchmark_model import BenchmarkModel
from hwrc.footprint.measurement.isolated import measure_in_subprocess
from hwrc.footprint.measurement.runners import (
    BenchmarkJob,
    InferenceFunction,
    check_cpu_fallback,
    load_runner,
)
from hwrc.footprint.measurement.timing import time_interleaved
from hwrc.footprint.results import ProfileReport, TargetResult
from hwrc.models.registry import get_baseline_settings
from hwrc.settings.profile import ProfileSettings
from hwrc.targets.registry import get_platforms


@dataclass
class _LoadedJob:
    model: BenchmarkModel
    job: BenchmarkJob
    runner: InferenceFunction
    result: TargetResult


def measure_on_host(
    report: ProfileReport,
    models: list[BenchmarkModel],
    target: str,
    threads: int,
    settings: ProfileSettings,
) -> None:
    """Append a `TargetResult` to each model's profile for each precision that `target` runs."""
    loaded_jobs: list[_LoadedJob] = []
    for model in models:
        with report.record_failure(model.profile, target):
            for job in _create_jobs(model, target, threads):
                with report.record_failure(model.profile, target, job.precision):
                    loaded_jobs.append(_load_job(model, job))
    _measure_latency(loaded_jobs, settings.seconds)
    for batch_size in sorted(set(settings.batches) - {1}):
        _measure_throughput(report, loaded_jobs, batch_size, settings.seconds / 2)
    for loaded in loaded_jobs:
        result, profile = loaded.result, loaded.model.profile
        measure_job = partial(measure_in_subprocess, loaded.job, loaded.model.inputs)
        if target not in get_platforms():  # An export has static buffers, and loads by compiling.
            with report.record_failure(profile, target, "memory"):
                result = replace(result, **measure_job())
        if settings.training_batch and target.startswith("torch"):
            with report.record_failure(profile, target, "training"):
                result = replace(result, **measure_job(settings.training_batch))
        profile.runs.append(result)


def _create_jobs(model: BenchmarkModel, target: str, threads: int) -> list[BenchmarkJob]:
    profile = model.profile
    if target.startswith(("onnxruntime", "openvino")):
        paths = model.onnx_paths | (model.openvino_paths if target == "openvino" else {})
        return [
            BenchmarkJob(target, precision, threads, str(path)) for precision, path in paths.items()
        ]
    if target.startswith("torch"):
        path = profile.source if model.file else profile.kind
        if not (model.image_input and path and (model.file or path in get_baseline_settings())):
            raise UnsupportedModelError(f"{target} requires a .hwrc image model or a baseline")
        image_shape = model.image_input.type.step_shape
        return [BenchmarkJob(target, "float32", threads, path, image_shape, model.class_count)]
    UnsupportedModelError.require(model.file, f"{target} requires a .hwrc file")
    return [BenchmarkJob(target, profile.precision, threads, str(profile.source))]


def _load_job(model: BenchmarkModel, job: BenchmarkJob) -> _LoadedJob:
    result = TargetResult(job.target, job.precision, threads=job.threads, steps=model.steps)
    if job.target.startswith("onnxruntime") and job.target != "onnxruntime-cpu":
        check_cpu_fallback(job, model.inputs)
    if job.target == "torch-cuda":
        import torch

        result.device = torch.cuda.get_device_name()
    runner = load_runner(job)
    runner(*model.inputs)
    return _LoadedJob(model, job, runner, result)


def _measure_latency(loaded_jobs: list[_LoadedJob], seconds: float) -> None:
    calls = [partial(loaded.runner, *loaded.model.inputs) for loaded in loaded_jobs]
    for loaded, durations in zip(loaded_jobs, time_interleaved(calls, seconds), strict=True):
        result = loaded.result
        result.latency_ms = 1000 * statistics.median(durations)
        result.latency_p99_ms = 1000 * float(np.percentile(durations, 99))
        result.repeats, result.throughput = len(durations), {1: 1000 / result.latency_ms}


def _measure_throughput(
    report: ProfileReport, loaded_jobs: list[_LoadedJob], batch_size: int, seconds: float
) -> None:
    calls, results = [], []
    for loaded in loaded_jobs:
        call = partial(loaded.runner, *(x.repeat(batch_size, axis=0) for x in loaded.model.inputs))
        with report.record_failure(loaded.model.profile, loaded.job.target, f"batch {batch_size}"):
            call()
            calls.append(call)
            results.append(loaded.result)
    for result, durations in zip(results, time_interleaved(calls, seconds), strict=True):
        rate = batch_size / statistics.median(durations)
        result.throughput = {**(result.throughput or {}), batch_size: rate}
