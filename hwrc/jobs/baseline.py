"""The training job of a baseline, which writes a float ONNX file and an int8 ONNX file."""

import tempfile
from pathlib import Path
from typing import Protocol, cast

from hwrc.data.samples import Dataset, Samples
from hwrc.files import stage_output_files
from hwrc.inference import OnnxPredictor
from hwrc.jobs.scoring import ScoreReport, score_float_and_integer
from hwrc.models.registry import get_model_spec
from hwrc.runs import reserve_output_path
from hwrc.settings.fields import ModelSettings
from hwrc.training.environment import is_main_process

_SUFFIXES = (".onnx", ".int8.onnx")


class _BaselineSpec(Protocol):
    """A `ModelSpec` with `baseline_variants`."""

    def fit_baseline(
        self,
        samples: Samples,
        settings: ModelSettings,
        float_path: Path,
        int8_path: Path,
        device: str | None,
        checkpoint: Path | None,
    ) -> None: ...


def get_baseline_paths(output: Path) -> list[Path]:
    """Return the paths `F.onnx` and `F.int8.onnx`, for an `output` of `F.onnx`, `F.hwrc` or `F`."""
    stem = output.stem if output.suffix.lower() in (".onnx", ".hwrc") else output.name
    return [output.parent / (stem + suffix) for suffix in _SUFFIXES]


def train_baseline(
    dataset: Dataset,
    settings: ModelSettings,
    device: str | None,
    checkpoint: Path | None,
    output: Path | None,
) -> ScoreReport | None:
    """Train, score and save. Return what `hwrc train --json` prints, or `None` above rank 0."""
    import onnx

    from hwrc.targets.onnx.metadata import write_metadata

    spec = cast(_BaselineSpec, get_model_spec(settings.model))
    with tempfile.TemporaryDirectory() as directory:
        float_path, int8_path = unscored_paths = get_baseline_paths(Path(directory, "unscored"))
        spec.fit_baseline(dataset.train, settings, float_path, int8_path, device, checkpoint)
        if not is_main_process():
            return None
        float_model, model = OnnxPredictor(float_path), OnnxPredictor(int8_path)
        scores, details = score_float_and_integer(model, float_model.batch_scores, dataset.test)
        record = {**model.settings, "data": dataset.origin, "scores": scores}
        with reserve_output_path(output, f"{dataset.name}-{model.name}", _SUFFIXES) as first_path:
            paths = get_baseline_paths(first_path)
            with stage_output_files(paths) as staged_paths:
                for source, destination in zip(unscored_paths, staged_paths, strict=True):
                    onnx_model = onnx.load(source)
                    write_metadata(onnx_model, model.input, model.output, model.name, record)
                    onnx.save(onnx_model, destination)
    names = {"model": model.name, "data": dataset.name}
    return {"path": str(paths[1]), "float_path": str(paths[0]), **names, **scores, **details}
