"""The `profile` entry point: count each model, measure it on each target, and compare."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hwrc.errors import DataError, SettingsError
from hwrc.footprint.boards import evaluate_fit
from hwrc.footprint.measurement.baselines import build_random_baseline
from hwrc.footprint.measurement.benchmark_model import BenchmarkModel, load_benchmark_model
from hwrc.footprint.measurement.device_results import read_device_results
from hwrc.footprint.measurement.firmware import measure_adaptation, measure_board_cores
from hwrc.footprint.measurement.host import measure_on_host
from hwrc.footprint.measurement.targets import (
    describe_machine,
    detect_targets,
    is_timed_on_host,
    measure_on_platform,
    select_targets,
)
from hwrc.footprint.results import ModelProfile, ProfileReport, TargetResult
from hwrc.models.registry import get_baseline_settings, get_model_spec
from hwrc.program import ImageInput, SeriesInput
from hwrc.progress import log_info
from hwrc.settings.profile import ProfileSettings
from hwrc.targets.c.cores import CORES


def profile(paths: Sequence[str | Path], settings: ProfileSettings | None = None) -> ProfileReport:
    """Profile the .hwrc and ONNX files at `paths`, and the baselines in `settings.against`."""
    settings = settings or ProfileSettings()
    available, install_hints = detect_targets()
    targets = select_targets(settings, available, install_hints)
    unused = [target for target in available if target not in targets]
    with tempfile.TemporaryDirectory(prefix="hwrc-") as directory:
        models = _load_models([Path(path) for path in paths], settings, targets, directory)
        for path in settings.results:
            _add_device_results(path, models)
        profiles = [model.profile for model in models]
        report = ProfileReport({}, profiles, absent=install_hints, unused=unused)
        for target in targets:
            log_info(f"Measuring on {target}")
            if is_timed_on_host(target):
                for threads in dict.fromkeys(settings.threads):
                    measure_on_host(report, models, target, threads, settings)
                continue
            for model in models:
                with report.record_failure(model.profile, target):
                    model.profile.runs.append(measure_on_platform(model, target, settings))
                    if settings.adapt and target in CORES:
                        measure_adaptation(model, target, report)
    for model in models:
        if model.file:
            log_info(f"Checking {model.profile.name} against the boards")
            sample_rate = settings.sample_rate or model.file.step_rate or None
            with report.record_failure(model.profile, "boards"):
                core_costs = measure_board_cores(model.file, model.profile, report)
                model.profile.fit = evaluate_fit(core_costs, sample_rate)
    report.machine = describe_machine(targets)
    compute_speedups(report)
    return report


def _load_models(
    paths: list[Path], settings: ProfileSettings, targets: list[str], directory: str
) -> list[BenchmarkModel]:
    SettingsError.require(
        paths or settings.against, "no model to profile; pass a model file, or --against BASELINE"
    )
    baseline_names = get_baseline_settings()
    for name in settings.against:
        SettingsError.require(
            name in baseline_names, f"unknown baseline {name!r}; use {', '.join(baseline_names)}"
        )
    models = [
        load_benchmark_model(path, Path(tempfile.mkdtemp(dir=directory)), settings.steps)
        for path in dict.fromkeys(paths)
    ]
    interfaces = {name: _choose_baseline_interface(name, models) for name in settings.against}
    for name, (port, class_count) in interfaces.items():
        log_info(f"Building {name} for {class_count} classes, with random weights")
        work_directory = Path(tempfile.mkdtemp(dir=directory))
        models.append(
            build_random_baseline(name, port, class_count, targets, work_directory, settings.steps)
        )
    _assign_unique_names([model.profile for model in models])
    return models


def _choose_baseline_interface(
    name: str, models: list[BenchmarkModel]
) -> tuple[ImageInput | SeriesInput, int]:
    """Return the input and class count of the first of `models` that the baseline can match.

    With no models, return those of CIFAR-10 or of Speech Commands.
    """
    default: tuple[ImageInput | SeriesInput, int]
    interfaces: list[tuple[ImageInput | SeriesInput, int]]
    if get_model_spec(get_baseline_settings()[name].model).data_kind == "images":
        data_kind, default = "images", (ImageInput(32, 32, 3), 10)
        interfaces = [
            (model.image_input, model.class_count) for model in models if model.image_input
        ]
    else:
        from hwrc.nn.log_mel import build_audio_port

        data_kind, default = "audio", (build_audio_port(16_000), 12)
        interfaces = [
            (build_audio_port(model.audio_rate), model.class_count)
            for model in models
            if model.audio_rate
        ]
    SettingsError.require(
        interfaces or not models,
        f"--against {name}: such baselines take {data_kind}, and no file is an hwrc model of "
        f"{data_kind}; omit the option",
    )
    return interfaces[0] if interfaces else default


def _assign_unique_names(models: list[ModelProfile]) -> None:
    """Replace duplicate names with the file's stem, then its name, then its path."""
    for attribute in ("stem", "name", None):
        name_counts = Counter(model.name for model in models)
        for model in models:
            if model.source and name_counts[model.name] > 1:
                model.name = getattr(Path(model.source), attribute) if attribute else model.source


def _add_device_results(path: Path, models: list[BenchmarkModel]) -> None:
    """Append each result in `path` to the model whose ONNX file has the result's SHA-256."""
    models_by_digest = {
        hashlib.sha256(onnx_path.read_bytes()).hexdigest(): (model.profile, precision)
        for model in reversed(models)
        for precision, onnx_path in model.onnx_paths.items()
    }
    for fields in read_device_results(path):
        digest = fields.pop("sha256")
        DataError.require(
            digest in models_by_digest,
            f"{path}: sha256 {digest:.64} matches none of these models; add the ONNX file that "
            "the device ran",
        )
        model_profile, precision = models_by_digest[digest]
        model_profile.runs.append(TargetResult(precision=precision, **fields))


def compute_speedups(report: ProfileReport) -> None:
    """Set `report.reference` to the first baseline, and each result's `speedup` relative to it.

    Results are comparable if their input shape, target, device and thread count are equal. An
    int8 result is compared with the faster of the baseline's int8 and float32 results.
    """
    baselines = [model for model in report.models if model.kind in get_baseline_settings()]
    if not baselines:
        return
    report.reference = min(baselines, key=lambda model: model.source is not None).kind

    def get_configuration(model: ModelProfile, run: TargetResult) -> tuple[object, ...]:
        return model.input_shape, run.target, run.device, run.threads

    # A trained baseline is two models in the report, one file per precision.
    reference_latencies = {
        (get_configuration(model, run), run.precision): run.latency_ms
        for model in baselines
        if model.kind == report.reference
        for run in model.runs
    }
    for model in report.models:
        for run in model.runs:
            configuration = get_configuration(model, run)
            reference_ms = reference_latencies.get((configuration, run.precision))
            if run.latency_ms and reference_ms:
                float_ms = reference_latencies.get((configuration, "float32")) or reference_ms
                run.speedup = min(reference_ms, float_ms) / run.latency_ms
