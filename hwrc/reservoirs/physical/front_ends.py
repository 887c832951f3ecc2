"""Float front ends, a simulated device or a cochlea, and their pipeline with the program."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hwrc.devices import get_device_class
from hwrc.errors import DataError, MissingDependencyError, ModelFileError
from hwrc.program import ModelFile, Program, Range, SeriesInput, State
from hwrc.reservoirs.matrix import choose_fraction_bits
from hwrc.reservoirs.physical.cochlea import Cochlea, get_frame_length
from hwrc.settings.devices import DeviceSettings

if TYPE_CHECKING:
    from hwrc.reservoirs.physical.devices import PhysicalDevice

_CHUNK_ROWS = 4096
_COCHLEA_SAMPLE_RATES = range(1000, 192_001)
_STORED_KEYS = {"std": "deviation", "max_deviation": "reach"}
"""The keys in a model file of the fields that are not stored under their own names."""


class FloatFrontEnd(ABC):
    """A float stage before a program. A model file stores it in `settings["device_input"]`."""

    period = 1
    """The number of input steps per output step."""

    @staticmethod
    def from_file(file: ModelFile) -> "FloatFrontEnd":
        """Restore the front end that `to_settings` stored in `file`."""
        try:
            field_names = {key: name for name, key in _STORED_KEYS.items()}
            stored = file.settings["device_input"]
            arguments = {field_names.get(key, key): value for key, value in stored.items()}
            if file.settings.get("front_end") == "lyon":
                return CochleaFrontEnd(**arguments)
            settings_class = get_device_class(file.name)
            settings: Any = settings_class(
                **{field.name: file.settings[field.name] for field in fields(settings_class)}
            )
            ModelFileError.require(
                settings.units == file.program.input.channels,
                f"units={settings.units} differs from the program's input channels",
            )
            return DeviceFrontEnd(settings, **arguments)
        except MissingDependencyError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelFileError(
                f"the front end in settings.device_input is incomplete or invalid ({error}); "
                "train the model again"
            ) from None

    def to_settings(self) -> dict[str, Any]:
        """Return the entry of a model file's settings that stores this front end."""
        names = (field.name for field in fields(self) if field.name != "settings")  # type: ignore[arg-type]
        stored = {_STORED_KEYS.get(name, name): getattr(self, name) for name in names}
        return {"device_input": stored}

    @property
    @abstractmethod
    def name(self) -> str:
        """The name for messages, such as `crossbar device`."""

    @property
    @abstractmethod
    def port(self) -> SeriesInput:
        """The format and valid range of the raw input. It is not used for quantization."""

    @abstractmethod
    def advance(self, raw: ArrayLike, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return the program's float32 input for the batch `raw`, and the next state."""

    def compute_outputs(self, raw: ArrayLike) -> np.ndarray:
        """Return the program's float32 input for the batch `raw`, from the initial state."""
        return self.advance(raw)[0]


@dataclass(frozen=True, eq=False)
class DeviceFrontEnd(FloatFrontEnd):
    """A simulated device, with the training set's statistics that standardize its input."""

    settings: DeviceSettings
    mean: list[float]
    std: list[float]
    """Each channel's standard deviation. A channel with 0 is disconnected."""
    max_deviation: list[float]
    """Each channel's largest distance from its mean, which is its DAC's full scale."""
    names: tuple[str, ...] = ()
    sample_rate: int = 0

    def __post_init__(self) -> None:
        statistics = np.array([self.mean, self.std, self.max_deviation], np.float64)
        DataError.require(
            np.isfinite(statistics).all() and statistics[1:].min() >= 0 and self.port.channels,
            "each device input needs a finite mean, and finite non-negative deviations",
        )

    @property
    def name(self) -> str:
        return f"{self.settings.model} device"

    def replace_settings(self, settings: DeviceSettings) -> "DeviceFrontEnd":
        """Return a front end with the same input scaling and the device of `settings`."""
        return self if settings == self.settings else replace(self, settings=settings)

    @cached_property
    def _divisor(self) -> np.ndarray:
        return np.where(np.greater(self.std, 0), self.std, np.inf)

    @cached_property
    def device(self) -> "PhysicalDevice":
        full_scale = self.max_deviation / self._divisor
        return self.settings.build_device(np.where(full_scale > 0, full_scale, 1))

    @cached_property
    def port(self) -> SeriesInput:
        exponents = np.array([choose_fraction_bits(4 * value, 16) for value in self.max_deviation])
        return SeriesInput(
            np.array(self.mean), exponents.clip(-120, 120), Range.signed(16), tuple(self.names),
            self.sample_rate,
        )  # fmt: skip

    def advance(self, raw: ArrayLike, state: State | None = None) -> tuple[np.ndarray, State]:
        # Clip to the port's range, which the clipping warning reports.
        port = self.port
        bounds = (
            port.offset + np.ldexp(float(bound), -port.exponent) for bound in (-(2**15), 2**15)
        )
        inputs = (port.validate_batch(raw).clip(*bounds) - np.array(self.mean)) / self._divisor
        states, state = self.device.advance(inputs, state)
        return states.astype(np.float32), state


@dataclass(frozen=True, eq=False)
class CochleaFrontEnd(FloatFrontEnd):
    """Lyon's model, on one channel of audio within ±1."""

    sample_rate: int
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        DataError.require(
            self.sample_rate in _COCHLEA_SAMPLE_RATES,
            f"the cochlea takes {_COCHLEA_SAMPLE_RATES[0]:,} to {_COCHLEA_SAMPLE_RATES[-1]:,} Hz; "
            f"got sample_rate={self.sample_rate}. Resample the audio",
        )
        object.__setattr__(self, "period", get_frame_length(self.sample_rate))

    def __getstate__(self) -> dict[str, Any]:
        """Omit the loaded `lyon` library, which cannot be pickled."""
        return {key: value for key, value in vars(self).items() if key != "_cochlea"}

    @property
    def name(self) -> str:
        return "cochlea"

    @cached_property
    def _cochlea(self) -> Cochlea:
        return Cochlea(self.sample_rate)

    @cached_property
    def port(self) -> SeriesInput:
        names = tuple(self.names)
        return SeriesInput(np.zeros(1), np.array([15]), Range.signed(16), names, self.sample_rate)

    def advance(self, raw: ArrayLike, state: State | None = None) -> tuple[np.ndarray, State]:
        return self._cochlea.advance(self.port.validate_batch(raw)[..., 0].clip(-1, 1), state)


@dataclass(frozen=True, eq=False)
class FrontEndPipeline:
    """Runs a front end and then a program, with the interface of `Simulator`."""

    front_end: FloatFrontEnd
    program: Program

    def run(self, raw: ArrayLike) -> np.ndarray:
        return self.stream(raw)[0]

    def stream(self, raw: ArrayLike, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return the program's integers for `raw`, and the combined next state."""
        series, results = self.front_end.port.validate_batch(raw), []
        steps = max(_CHUNK_ROWS // max(len(series), 1), 1) * self.front_end.period
        for start in range(0, max(series.shape[1], 1), steps):
            outputs, front_end_state = self.front_end.advance(
                series[:, start : start + steps], state
            )
            values, program_state = self.program.trace(self.program.input.quantize(outputs), state)
            state = program_state | front_end_state
            results.append(values[-1])
        assert state is not None
        return np.concatenate(results, 1) if self.program.result.is_series else results[-1], state

    def stream_and_count(
        self, raw: np.ndarray, state: State | None = None
    ) -> tuple[np.ndarray, State, int]:
        """Return the result of `stream`, and the number of clipped values in `raw`."""
        return *self.stream(raw, state), self.front_end.port.count_clipped(raw)
