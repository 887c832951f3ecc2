"""The options that every reader receives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict, get_args

from hwrc.data.samples import Samples
from hwrc.errors import SettingsError
from hwrc.program.ports import ImageInput, SeriesInput

TargetType = Literal["classes", "values"]
RowType = Literal["steps", "samples"]
MissingPolicy = Literal["error", "interpolate", "drop"]

MAX_IMAGE_SIDE = 1024
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class TableOptions(TypedDict, total=False):
    """How to parse a table. A model stores those that were set, as the defaults for later files."""

    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int | None
    missing: MissingPolicy | None


@dataclass(frozen=True)
class ReaderOptions:
    """What to read from the files. A reader infers each unset option from the data."""

    target_names: tuple[str, ...] = ()
    horizon: int = 0
    input_names: tuple[str, ...] = ()
    target_type: TargetType | None = None
    row_type: RowType | None = None
    image_size: tuple[int, int] | None = None
    step_rate: float = 0.0
    """Steps per second: the rate to resample audio to, or the stated rate of any other series."""
    group: str | None = None
    """A column name, or a regular expression on the path with one capture group."""
    delimiter: str | None = None
    """One character, or "tab" or "space". A space matches any run of spaces and tabs."""
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    """The number of lines above the header, or above the first row if there is no header."""
    missing: MissingPolicy | None = None
    """How to handle a missing value or time step. `None` means "error"."""
    seed: int = 0
    is_labelled: bool = True
    """Whether to read targets. If false, the files need not have any."""

    # The remaining fields describe the model or training split that the data must match.
    channel_count: int = 0
    sample_rate: int = 0
    """In Hz if the expected input is audio; otherwise 0."""
    expected_step_rate: float = 0.0
    """The training data's steps per second, or 0.0 if unknown."""
    column_layout: Mapping[str, bool] = field(default_factory=dict)
    is_ragged: bool = False
    keeps_aspect_ratio: bool = True
    """Whether photos are cropped to `image_size`, rather than stretched."""
    has_step_targets: bool | None = None
    input_offsets: tuple[float, ...] = ()
    target_offsets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            SettingsError.require(
                delimiter in tuple("\t ,;|:/~^!@&*=_"),
                f"--delimiter must be tab, space or one of ,;|:/~^!@&*=_; got {self.delimiter!r}",
            )
            object.__setattr__(self, "delimiter", delimiter)
        SettingsError.require(
            self.decimal in (None, ".", ","), f"--decimal must be '.' or ','; got {self.decimal!r}"
        )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise SettingsError(
                f"--encoding must name a text encoding, such as cp1251; got {self.encoding!r}"
            ) from None
        SettingsError.require(
            (self.skip_rows or 0) >= 0, f"--skip-rows must be 0 or more; got {self.skip_rows}"
        )
        SettingsError.require(
            self.missing in (None, *get_args(MissingPolicy)),
            f"--missing must be error, interpolate or drop; got {self.missing!r}",
        )
        SettingsError.require(self.horizon >= 0, f"--horizon must be 0 or more; got {self.horizon}")
        SettingsError.require(
            self.target_type in (None, "classes", "values"),
            f"--task must be 'classes' or 'values'; got {self.target_type!r}",
        )
        SettingsError.require(
            self.row_type in (None, "steps", "samples"),
            f"--rows must be 'steps' or 'samples'; got {self.row_type!r}",
        )
        SettingsError.require(
            0 <= self.step_rate < math.inf,
            f"--sample-rate must be a positive number of Hz; got {self.step_rate:,}",
        )
        SettingsError.require(
            all(0 < side <= MAX_IMAGE_SIDE for side in self.image_size or ()),
            f"--image-size must be from 1 to {MAX_IMAGE_SIDE:,} pixels per side; "
            f"got {self.image_size}",
        )

    @property
    def has_fixed_inputs(self) -> bool:
        """Whether a model or a training split already determines the input format."""
        return self.channel_count > 0

    def match_samples(self, samples: Samples) -> "ReaderOptions":
        """Return a copy that reads data with the same inputs and target type as `samples`."""
        height, width = samples.inputs[0].shape[:2]
        return replace(
            self,
            horizon=samples.horizon,
            input_names=samples.channel_names,
            target_type="classes" if samples.labels else "values",
            image_size=(height, width) if samples.kind == "images" else None,
            channel_count=samples.channel_count,
            sample_rate=samples.sample_rate,
            expected_step_rate=samples.step_rate,
            column_layout=samples.column_layout,
            is_ragged=samples.is_ragged,
            has_step_targets=samples.has_step_targets,
            input_offsets=samples.input_offsets,
            target_offsets=samples.target_offsets,
        )

    def match_port(self, port: ImageInput | SeriesInput) -> "ReaderOptions":
        """Return a copy that reads data in the format of a model's input `port`."""
        if isinstance(port, ImageInput):
            return replace(
                self,
                image_size=(port.height, port.width),
                channel_count=port.channels,
                keeps_aspect_ratio=port.keeps_aspect_ratio,
            )
        return replace(
            self, input_names=port.names, sample_rate=port.sample_rate, channel_count=port.channels
        )
