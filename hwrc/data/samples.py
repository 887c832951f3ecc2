"""The in-memory data types that every reader returns and every trainer takes."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from hwrc.data.storage import Images, StoredImages, StoredSeries

Inputs = Images | list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Samples:
    """Images or series, and their targets.

    `inputs` is uint8 `[count, height, width, channels]`, or a list of float32 `[time, channels]`
    whose lengths may differ. One long recording is a list of length 1. Images that exceed the
    memory limit are `StoredImages`, and recordings are `StoredSeries`.

    `targets` is `None` for unlabelled data. Per-sample targets are an array: int64 `[count]` of
    indices into `labels`, or float32 `[count, outputs]`. Per-step targets are a list parallel to
    `inputs`, of int64 `[time]` or float32 `[time, outputs]`.
    """

    inputs: Inputs
    targets: np.ndarray | list[np.ndarray] | None = None
    labels: tuple[str, ...] = ()
    """Class names. Empty if the targets are values."""
    channel_names: tuple[str, ...] = ()
    target_names: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """The path of each sample, if each has its own file."""
    sample_rate: int = 0
    """In Hz if the inputs are audio, with values in [-1, 1); otherwise 0."""
    horizon: int = 0
    """In a forecast, `targets[t]` is the value at `t + horizon`; otherwise 0."""
    warmup_steps: int = 0
    """The number of leading steps of each series that drive the reservoir but are not scored."""
    column_layout: Mapping[str, bool] = field(default_factory=dict)
    """Column name to whether it is an input, for a table with no header or one series per row."""
    step_rate: float = 0.0
    """Input steps per second, or 0.0 if unknown. For audio it equals `sample_rate`."""
    task: str = ""
    """A name in `hwrc.tasks.TASKS`. If empty, the task follows from `labels` and `horizon`."""
    groups: np.ndarray | None = None
    """int64 `[count]`. Samples with the same value stay on one side of any split."""
    group_name: str = ""
    """What a group is, such as `subject`, for display."""
    excluded_count: int = 0
    """The training samples, or training steps, that `load_test` left out."""
    is_validation: np.ndarray | None = None
    """Bool `[count]`: the data set's own validation split, if it has one."""
    background_noise: tuple[np.ndarray, ...] = ()
    """Recordings for augmentation, float32 `[time, 1]` at `sample_rate`."""
    input_offsets: tuple[float, ...] = ()
    """What was subtracted from each input channel in float64. Empty if nothing was."""
    target_offsets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "step_rate", float(self.sample_rate or self.step_rate))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def kind(self) -> Literal["images", "series"]:
        return "series" if isinstance(self.inputs, list) else "images"

    @property
    def images(self) -> Images:
        """`inputs`, with its type narrowed to images."""
        assert not isinstance(self.inputs, list)
        return self.inputs

    @property
    def has_step_targets(self) -> bool:
        """Whether there is one target per time step, rather than per sample."""
        return isinstance(self.targets, list)

    @property
    def is_ragged(self) -> bool:
        """Whether the series differ in length."""
        return isinstance(self.inputs, list) and len(set(map(len, self.inputs))) > 1

    @property
    def channel_count(self) -> int:
        return self.inputs[0].shape[-1]

    def take(self, indices: Sequence[int] | np.ndarray) -> "Samples":
        """Return the samples at `indices`, in that order, like `numpy.take`."""
        indices = np.asarray(indices, np.intp)
        inputs: Inputs
        if isinstance(self.inputs, StoredImages | StoredSeries):
            inputs = self.inputs.create_view(indices)
        elif isinstance(self.inputs, list):
            inputs = [self.inputs[i] for i in indices]
        else:
            inputs = self.inputs[indices]
        targets = self.targets
        if isinstance(targets, list):
            targets = [targets[i] for i in indices]
        elif targets is not None:
            targets = targets[indices]
        sources = tuple(self.sources[i] for i in indices) if self.sources else ()
        groups, is_validation = (
            None if array is None else array[indices] for array in (self.groups, self.is_validation)
        )
        return replace(
            self,
            inputs=inputs,
            targets=targets,
            sources=sources,
            groups=groups,
            is_validation=is_validation,
        )

    def count_classes(self) -> np.ndarray:
        """Return the number of samples, or of scored steps, for each entry of `labels`."""
        assert self.targets is not None
        targets = self.targets
        if isinstance(targets, list):
            targets = np.concatenate([y[self.warmup_steps :] for y in targets])
        return np.bincount(targets, minlength=len(self.labels))

    def compute_checksum(self) -> int:
        """Return the CRC-32 of `inputs`, which identifies the data under any file name."""
        checksum = 0
        for sample in self.inputs:
            checksum = zlib.crc32(np.ascontiguousarray(sample).data, checksum)
        return checksum


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training split and a test split, with the same channels and labels."""

    name: str
    train: Samples
    test: Samples
    split_description: str
    """How the test split was chosen, for display."""
    origin: dict[str, Any] = field(default_factory=dict)
    """JSON metadata to store with the model and pass to `load_test` and `load_inputs`.

    It has the reader options, `step_rate`, the holdout's location and the training checksum.
    """
