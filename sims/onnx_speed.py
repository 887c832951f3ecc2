"""How fast are exported files on onnxruntime, at batch 1 on one thread, beside int8 baselines?

    python -m sims.onnx_speed

Time does not depend on what a model has learnt, so each is fitted briefly on random data. The
files of a table are timed in alternation, and each figure is a median.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hwrc
from hwrc.footprint.profile import profile
from hwrc.settings.profile import ProfileSettings
from sims.tables import print_table

CLASS_COUNT, STEP_COUNT = 10, 10_000
BASELINES = "resnet8", "vit-1"
IMAGE_MODELS = {
    (28, 28, 1): {"vir-grid": {}},
    (32, 32, 3): {"vir-grid": {}, "vir-grid, micro": {"preset": "micro"}, "vir": {"model": "vir"}},
}
SERIES_MODELS = {
    "ring, 16 bits": {},
    "ring, 8 bits": {"state_bits": 8},
    "10% sparse, 16 bits": {"topology": "sparse"},
    "10% sparse, 8 bits": {"topology": "sparse", "state_bits": 8},
}


def measure_latencies_us(paths: list[Path], **options) -> list[float]:
    """Return the latency of each file and then of each int8 baseline, in microseconds."""
    settings = ProfileSettings(targets=("onnxruntime-cpu",), batches=(1,), **options)
    runs = (run for model in profile(paths, settings).models for run in model.runs)
    return [1000 * run.latency_ms for run in runs if run.precision != "float32"]


def format_kilobytes(path: Path) -> str:
    return f"{path.stat().st_size / 1000:,.0f}"


def time_images(directory: Path, rng: np.random.Generator) -> Iterator[list[str]]:
    for shape, models in IMAGE_MODELS.items():
        images = rng.integers(256, size=(2 * CLASS_COUNT, *shape), dtype=np.uint8)
        paths = [directory / f"{name}.onnx" for name in models]
        for settings, path in zip(models.values(), paths, strict=True):
            estimator = hwrc.ViRClassifier(epochs=1, quantized_epochs=0, **settings)
            estimator.fit(images, np.arange(len(images)) % CLASS_COUNT).model_.export(path)
        sizes = [*map(format_kilobytes, paths), *[""] * len(BASELINES)]
        times = measure_latencies_us(paths, against=BASELINES)
        for name, size, time in zip([*models, *BASELINES], sizes, times, strict=True):
            yield [" × ".join(map(str, shape)), name, size, f"{time:,.0f}"]


def time_series(directory: Path, rng: np.random.Generator) -> Iterator[list[str]]:
    x = rng.normal(size=(1000, 1)).astype(np.float32)
    paths = [directory / f"{name}.onnx" for name in SERIES_MODELS]
    for settings, path in zip(SERIES_MODELS.values(), paths, strict=True):
        estimator = hwrc.ESNRegressor(units=400, tune=False, **settings)
        estimator.fit(x, x).model_.export(path, streaming=True)
    times = measure_latencies_us(paths, steps=STEP_COUNT), measure_latencies_us(paths, steps=1)
    for path, series_latency, step_latency in zip(paths, *times, strict=True):
        yield [
            path.stem,
            format_kilobytes(path),
            f"{series_latency / STEP_COUNT:.1f}",
            f"{step_latency:.0f}",
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        header = "Image", "Model, int8", "File, kB", "Latency, µs"
        print_table(
            header, time_images(Path(temporary_directory), np.random.default_rng(0)), left=2
        )
        print()
        header = (
            "ESN of 400 units",
            "File, kB",
            f"µs a step, over {STEP_COUNT:,}",
            "µs for one step",
        )
        print_table(header, time_series(Path(temporary_directory), np.random.default_rng(0)))
