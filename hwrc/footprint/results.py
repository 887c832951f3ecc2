"""The result types of a profile, and their JSON and CSV serialization."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from hwrc.footprint.boards import ModelFit
from hwrc.program.cost import ProgramCost

Basis = Literal["counted", "measured", "emulated", "estimated"]

_MAX_REASON_LENGTH = 300


@dataclass
class TargetResult:
    """The measurements of one model on one target. A field that does not apply is `None`."""

    target: str
    precision: str
    basis: Basis = "measured"
    device: str | None = None
    """The hardware, if it is not the processor that ran the profile."""
    threads: int | None = None
    steps: int | None = None
    """The length of the input series."""
    latency_ms: float | None = None
    """The median at batch size 1."""
    latency_p99_ms: float | None = None
    repeats: int | None = None
    speedup: float | None = None
    """Relative to `ProfileReport.reference`, on the same target and thread count."""
    throughput: dict[int, float] | None = None
    """Inputs per second, by batch size."""
    load_ms: float | None = None
    ram_bytes: int | None = None
    """On a host, the resident memory that loading and inference add to the started runtime."""
    process_bytes: int | None = None
    gpu_bytes: int | None = None
    training_batch: int | None = None
    training_step_ms: float | None = None
    training_bytes: int | None = None
    instructions: int | None = None
    flash_bytes: int | None = None
    update_instructions: int | None = None
    """Of one adaptation update, in addition to the inference."""
    adaptive_flash_bytes: int | None = None
    adaptive_ram_bytes: int | None = None
    learned_state_bytes: int | None = None
    luts: int | None = None
    flip_flops: int | None = None
    block_rams: int | None = None
    dsps: int | None = None
    fmax_mhz: float | None = None
    samples_per_second: float | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass(eq=False)
class ModelProfile:
    """The counts, test score and measurements of one model."""

    name: str
    """Unique within a report: `kind`, or the file name if two models have the same `kind`."""
    kind: str
    """The model type, such as `vir-grid` or `vit-1`."""
    source: str | None
    """The path of the model file, or `None` for a baseline with random weights."""
    input_shape: tuple[int, ...]
    precision: str
    """The number format of the weights that `counts` describes."""
    totals: dict[str, int]
    counts: ProgramCost
    score: dict[str, Any] = field(default_factory=dict)
    """A trained model's test metric by name, and the name of its test set under `data`."""
    runs: list[TargetResult] = field(default_factory=list)
    fit: ModelFit | None = None
    """`None` for an ONNX file or a baseline, which has no C export."""

    def build_summary(self) -> dict[str, Any]:
        """Return the model's identity, score and total counts as one flat JSON object."""
        identity = {key: getattr(self, key) for key in ("name", "kind", "source", "precision")}
        identity["input"] = "x".join(map(str, self.input_shape))
        steps = {"steps": self.counts.steps} if self.counts.steps else {}
        return {**identity, **self.score, "basis": "counted", **steps, **self.totals}


@dataclass
class ProfileReport:
    """The result of `profile`. Its field names are the keys of `hwrc profile --json`."""

    machine: dict[str, str]
    """The processor's name, followed by the version of hwrc and of each runtime used."""
    models: list[ModelProfile]
    reference: str | None = None
    """The baseline that speed-ups are relative to."""
    absent: dict[str, str] = field(default_factory=dict)
    """The install instruction of each unavailable target."""
    unused: list[str] = field(default_factory=list)
    """Available targets that were not requested."""
    skipped: list[dict[str, str]] = field(default_factory=list)
    """The `model`, `target` and `reason` of each failed measurement."""

    @contextmanager
    def record_failure(self, model: ModelProfile, target: str, stage: str = "") -> Iterator[None]:
        """Append an exception raised in the block to `skipped`, so that the profile continues."""
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # The runtimes' exceptions have no narrower common base.
            reason = (f"{stage}: " if stage else "") + format_reason(error)
            failure = {"model": model.name, "target": target, "reason": reason}
            if failure not in self.skipped:
                self.skipped.append(failure)

    def to_json(self) -> dict[str, Any]:
        models = [
            {
                **model.build_summary(),
                "runs": [run.to_json() for run in model.runs],
                "fit": asdict(model.fit) if model.fit else None,
                "layers": [asdict(layer) for layer in model.counts.layers],
            }
            for model in self.models
        ]
        return {**vars(self), "models": models}

    def to_csv_rows(self) -> list[list[Any]]:
        """Return a header and one row per `TargetResult`, which repeats its model's counts."""
        records = [_build_csv_record(model, run) for model in self.models for run in model.runs]
        records += [_build_csv_record(model) for model in self.models if not model.runs]
        header = list(dict.fromkeys(key for record in records for key in record))
        return [header, *([record.get(column, "") for column in header] for record in records)]


def format_reason(error: Exception) -> str:
    """Return the message of a runtime's exception as one line of at most 300 characters."""
    return " ".join(str(error).split())[:_MAX_REASON_LENGTH]


def _build_csv_record(model: ModelProfile, run: TargetResult | None = None) -> dict[str, Any]:
    run_keys = {run_field.name for run_field in fields(TargetResult)}
    summary = {
        f"counts_{key}" if key in run_keys else key: value
        for key, value in model.build_summary().items()
    }
    measurements = run.to_json() if run else {}
    throughput = {
        f"per_second_at_batch_{batch_size}": rate
        for batch_size, rate in measurements.pop("throughput", {}).items()
    }
    return {**summary, **measurements, **throughput}
