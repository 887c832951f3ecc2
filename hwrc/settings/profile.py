"""The settings of `hwrc profile`."""

from dataclasses import dataclass
from pathlib import Path

from hwrc.errors import SettingsError


@dataclass(frozen=True)
class ProfileSettings:
    """The baselines, targets and input sizes of a profile."""

    against: tuple[str, ...] = ()
    """Baselines to add, with random weights. Speed-ups are relative to the first."""
    targets: tuple[str, ...] = ()
    """By default, every execution provider of onnxruntime."""
    threads: tuple[int, ...] = (1,)
    batches: tuple[int, ...] = (1, 8)
    """Batch sizes for throughput. Latency is always measured at batch size 1."""
    seconds: float = 1.0
    """The sampling time of each model's latency on each target."""
    steps: int | None = None
    """The length of a series. By default, one second of audio or else 100 steps."""
    training_batch: int = 0
    """The batch size of the training step on torch targets. 0 disables that measurement."""
    shape: str = "folded"
    """The Verilog architecture on `ice40`: `folded` on a UP5K, or `unrolled` on an HX8K."""
    results: tuple[Path, ...] = ()
    """Result files that a kit wrote on a device."""
    sample_rate: float | None = None
    """Time steps or images per second that a board must sustain. By default, the recorded rate."""
    adapt: bool = False
    """Whether to measure an adaptation update on the emulated Cortex-M4."""

    def __post_init__(self) -> None:
        for name, values, minimum, maximum in (
            ("threads", self.threads, 1, 1024),
            ("batch size", self.batches, 1, 65536),
            ("steps", [] if self.steps is None else [self.steps], 1, 10**7),
            ("training batch size", [self.training_batch] if self.training_batch else [], 2, 65536),
        ):
            for count in values:
                SettingsError.require(
                    minimum <= count <= maximum,
                    f"{name} must be from {minimum} to {maximum:,}; got {count}",
                )
        for name, value, maximum in (
            ("seconds", self.seconds, 3600),
            ("sample rate", self.sample_rate, 10**9),
        ):
            SettingsError.require(
                value is None or 0 < value <= maximum,
                f"{name} must be above 0 and at most {maximum:,}; got {value}",
            )
