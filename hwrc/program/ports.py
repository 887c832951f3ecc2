"""A program's ports: the quantization of raw input, and the dequantization of the result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hwrc import series_input
from hwrc.errors import DataError, ProgramError
from hwrc.program.formats import Range, TensorType, to_int64_constant
from hwrc.program.limits import MAX_OUTPUTS, MAX_SAMPLE_RATE, check_limit
from hwrc.program.schema import stored_as


def _to_float32_vector(values: ArrayLike, name: str) -> np.ndarray:
    array = np.array(values, np.float32)
    ProgramError.require(
        array.ndim == 1 and np.isfinite(array).all(), f"{name} must be a vector of finite numbers"
    )
    return array


@stored_as("ImageInput", "height", "width", "channels", optional=("keeps_aspect_ratio",))
@dataclass(frozen=True, eq=False)
class ImageInput:
    """uint8 pixels, `[batch, height, width, channels]`."""

    height: int
    width: int
    channels: int
    keeps_aspect_ratio: bool = False
    """Whether a photo of another shape is cropped about its centre, and not stretched."""

    @property
    def type(self) -> TensorType:
        return TensorType((self.height, self.width, self.channels), Range.unsigned(8))

    def validate_batch(self, raw: ArrayLike) -> np.ndarray:
        """Return `raw` as a uint8 batch. Raises `DataError` for a wrong shape or pixel value."""
        pixels = np.asarray(raw)
        DataError.require(
            pixels.shape[1:] == self.type.shape,
            f"the model takes images of shape [batch, {self.height}, {self.width}, "
            f"{self.channels}], not {list(pixels.shape)}",
        )
        if pixels.dtype != np.uint8:
            valid = (pixels >= 0) & (pixels <= 255) & (np.rint(pixels) == pixels)
            if not valid.all():
                index = tuple(np.argwhere(~valid)[0])
                raise DataError(
                    f"image {index[0]} has {pixels[index]} at row {index[1]}, column {index[2]}; "
                    "pixels are integers from 0 to 255"
                )
        return pixels.astype(np.uint8, copy=False)

    def quantize(self, raw: ArrayLike) -> np.ndarray:
        return self.validate_batch(raw)


@stored_as("SeriesInput", "offset", "exponent", "range", "names", "sample_rate")
@dataclass(frozen=True, eq=False)
class SeriesInput:
    """float32 `[batch, time, channels]` to `saturate(round((x − offset) × 2**exponent))`.

    The subtraction is in float32 and ties round to even. The multiplication is exact, so no
    compiler can change the result.
    """

    offset: np.ndarray
    exponent: np.ndarray
    range: Range
    names: tuple[str, ...] = ()
    sample_rate: int = 0
    """In hertz if the input is audio, else 0."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "offset", _to_float32_vector(self.offset, "SeriesInput.offset"))
        object.__setattr__(
            self, "exponent", to_int64_constant(self.exponent, "SeriesInput.exponent", 1, 120)
        )
        ProgramError.require(
            self.offset.shape == self.exponent.shape,
            f"SeriesInput.exponent needs {self.channels} values; got {self.exponent.size}",
        )
        ProgramError.require(
            len(self.names) in (0, self.channels),
            f"SeriesInput.names needs {self.channels} names or none; got {len(self.names)}",
        )
        ProgramError.require(
            all(isinstance(name, str) for name in self.names), "SeriesInput.names must be strings"
        )
        ProgramError.require(
            self.range.is_within(Range.signed(16)),
            f"SeriesInput.range has at most 16 bits; got {self.range}",
        )
        ProgramError.require(
            0 <= self.sample_rate <= MAX_SAMPLE_RATE and self.sample_rate % 1 == 0,
            f"SeriesInput.sample_rate must be an integer from 0 to {MAX_SAMPLE_RATE:,} Hz; "
            f"got {self.sample_rate}",
        )
        object.__setattr__(self, "sample_rate", int(self.sample_rate))

    @property
    def channels(self) -> int:
        return self.offset.size

    @property
    def scale(self) -> np.ndarray:
        """`2**exponent` as float32."""
        return np.ldexp(np.float32(1), self.exponent.astype(np.int32))

    @property
    def type(self) -> TensorType:
        return TensorType((None, self.channels), self.range)

    def validate_batch(self, raw: ArrayLike) -> np.ndarray:
        """Return `raw` as a float32 batch. Raises `DataError` for a bad shape, NaN or inf."""
        with np.errstate(over="ignore"):
            series = np.asarray(raw, np.float32)
        if series.ndim != 3 or series.shape[2] != self.channels:
            raise DataError(
                f"the model takes series of shape [batch, time, {self.channels}], "
                f"not {list(series.shape)}"
            )
        try:
            series_input.check_finite(series, self.names)
        except series_input.NonFiniteInputError as error:
            raise DataError(str(error)) from None
        return series

    def quantize(self, raw: ArrayLike) -> np.ndarray:
        rounded = series_input.round_series(self.validate_batch(raw), self.offset, self.exponent)
        return self.range.saturate(rounded).astype(self.range.dtype)

    def count_clipped(self, raw: ArrayLike) -> int:
        """Return the number of values in `raw` that `quantize` saturates."""
        return series_input.count_clipped(
            self.validate_batch(raw), self.offset, self.exponent, self.range.low, self.range.high
        )


@stored_as("Output", "scale", "offset", "labels", "names", optional=("task",))
@dataclass(frozen=True, eq=False)
class Output:
    """`float32(y) × scale + offset`, per channel: class scores, or values in the user's units.

    A classifier has one channel per label and one scale, so the argmax is its prediction.
    """

    scale: np.ndarray
    offset: np.ndarray
    labels: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """The names of a regressor's target columns."""
    task: str = ""
    """The task's registered name. If it is empty, the other fields imply the task."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", _to_float32_vector(self.scale, "Output.scale"))
        object.__setattr__(self, "offset", _to_float32_vector(self.offset, "Output.offset"))
        check_limit(self.channels, MAX_OUTPUTS, "labels or outputs")
        ProgramError.require(
            len(set(self.labels)) == len(self.labels), "Output.labels must be unique"
        )
        ProgramError.require(
            self.offset.size == self.channels
            and {len(self.labels), len(self.names)} <= {0, self.channels},
            f"Output.offset, and any labels or names, need {self.channels} values each",
        )
        ProgramError.require(
            not self.labels
            or (
                self.scale[0] > 0 and np.all(self.scale == self.scale[0]) and not self.offset.any()
            ),
            "an Output with labels needs one positive scale for all classes, and zero offsets",
        )

    @staticmethod
    def from_labels(labels: tuple[str, ...], scale: float) -> "Output":
        return Output(np.full(len(labels), scale), np.zeros(len(labels)), labels)

    @property
    def channels(self) -> int:
        return self.scale.size

    def dequantize(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32) * self.scale + self.offset
