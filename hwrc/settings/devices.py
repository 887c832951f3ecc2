"""The settings of a physical reservoir and its digital readout."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, dataclass_transform

from hwrc.errors import SettingsError
from hwrc.settings.fields import check_fields, define_setting
from hwrc.settings.signals import MAX_UNITS, SignalSettings, check_pooling

if TYPE_CHECKING:
    import numpy as np

    from hwrc.reservoirs.physical.devices import PhysicalDevice

_CELL_NONIDEALITIES: dict[str, dict[str, float]] = {
    # aihwkit's "Inference and PCM statistical model", after Nandakumar et al. 2019 and Joshi et
    # al. 2020. Its curves are read at half of the 25 µS full scale, an hour after programming.
    "pcm": {"programming_error": 0.038, "read_noise": 0.026, "drift": 0.049, "drift_spread": 0.008},
    # aihwkit's ReRamWan2022NoiseModel, a fit to Wan et al., Nature 2022. Its curve is read at
    # half of the 40 µS full scale, a day after programming; the read noise is its stated 1%.
    "reram": {"programming_error": 0.098, "read_noise": 0.01},
}

_NODE_OPERATING_POINTS = {
    "mackey-glass": {"feedback": 1.15, "phase": 0.01, "input_scaling": 0.004},
    "ikeda": {"feedback": 0.8, "phase": 0.4, "input_scaling": 0.01},
}
"""Each node's defaults, chosen on NARMA-10's validation data."""


def reuse_setting(name: str, default: Any, source: Any = SignalSettings) -> Any:
    """Return the field `name` of the settings class `source` with another `default`."""
    return define_setting(default, **source.__dataclass_fields__[name].metadata)


def define_nonideality(help: str, **metadata: Any) -> Any:
    """Return a field that is `None` for an ideal device."""
    return define_setting(None, help, is_nonideality=True, **metadata)


@dataclass(frozen=True)
class ReadoutSettings:
    """A digital readout on states that were recorded from a real device."""

    model: str = define_setting("readout", "A readout on recorded states.", choices=("readout",))
    seed: int = reuse_setting("seed", 0)
    state_bits: int = reuse_setting("state_bits", 16)
    readout_bits: int = reuse_setting("readout_bits", 16)
    pooling: str | None = reuse_setting("pooling", None)
    washout: int | None = reuse_setting("washout", None)
    ridge: float | None = reuse_setting("ridge", None)

    def __post_init__(self) -> None:
        check_fields(self)
        check_pooling(self.pooling)


@dataclass(frozen=True)
class DeviceSettings(ReadoutSettings):
    """A simulated device. `seed` draws its design, and `instance` one copy's nonidealities."""

    instance: int = define_setting(
        0, "Devices: index of the simulated instance of the design.", bounds=(0, 2**31 - 1)
    )
    fit_on: str = define_setting(
        "device",
        "Devices: fit the readout on this instance, the ideal design, or other instances.",
        choices=("device", "ideal", "copies"),
    )
    copies: int = define_setting(
        8, "Devices: number of instances for --fit-on copies.", bounds=(1, 1000)
    )
    read_noise: float | None = define_nonideality(
        "Devices: standard deviation of the read noise.", bounds=(0, 1)
    )
    dac_bits: int | None = define_nonideality("Devices: bit width of the DACs.", bounds=(2, 24))
    adc_bits: int | None = define_nonideality("Devices: bit width of the ADCs.", bounds=(2, 24))
    adc_range: float | None = define_setting(
        None, "Devices: the ADCs' full scale.", bounds=(1e-6, 1e3)
    )

    def _apply_defaults(self, defaults: dict[str, Any]) -> None:
        """Assign `defaults` to the fields that are `None`, during construction."""
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    def remove_nonidealities(self) -> Self:
        """Return the settings of the same design with every nonideality disabled."""
        names = [field.name for field in fields(self) if field.metadata.get("is_nonideality")]
        changes: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **changes)

    def build_device(self, input_full_scale: "np.ndarray") -> "PhysicalDevice":
        """Return the simulation of this instance, with one input per `input_full_scale` entry."""
        raise NotImplementedError


DeviceClass = TypeVar("DeviceClass", bound=type[DeviceSettings])

DEVICE_CLASSES: dict[str, type[DeviceSettings]] = {}
"""Each simulated device's settings class, by the name that `--model` and a model file use."""

_device_listeners: list[Callable[[type[DeviceSettings]], None]] = []


@dataclass_transform(frozen_default=True)
def register_device(name: str) -> Callable[[DeviceClass], DeviceClass]:
    """Return a class decorator that makes a frozen dataclass of a device, and registers it.

    A class may replace an earlier one of the same class name, as when a notebook cell runs again.
    """

    def register_class(cls: DeviceClass) -> DeviceClass:
        SettingsError.require(
            re.fullmatch(r"[a-z][a-z0-9-]*", name),
            f"the device name {name!r} must consist of lower-case letters, digits and hyphens",
        )
        SettingsError.require(
            DEVICE_CLASSES.get(name, cls).__name__ == cls.__name__,
            f"{cls.__name__}: the device name {name!r} is already used; choose another",
        )
        cls.__annotations__ = {"model": str, **cls.__annotations__}
        cls.model = define_setting(name, "A simulated device.", choices=(name,))
        dataclass(frozen=True)(cls)
        for listener in _device_listeners:
            listener(cls)
        DEVICE_CLASSES[name] = cls
        return cls

    return register_class


def add_device_listener(listener: Callable[[type[DeviceSettings]], None]) -> None:
    """Call `listener` with each device that is registered, now or later."""
    _device_listeners.append(listener)
    for cls in DEVICE_CLASSES.values():
        listener(cls)


@register_device("delay")
class DelaySettings(DeviceSettings):
    """One non-linear node in a delay loop. The unit of time is one virtual node's slot."""

    units: int = reuse_setting("units", 400)
    node: str = define_setting(
        "mackey-glass", "Delay: the non-linearity.", choices=tuple(_NODE_OPERATING_POINTS)
    )
    exponent: float = define_setting(1.0, "Delay: the Mackey-Glass exponent.", bounds=(0.1, 32))
    feedback: float | None = define_setting(None, "Delay: the loop's gain.", bounds=(-16, 16))
    phase: float | None = define_setting(
        None, "Delay: the node's operating offset.", bounds=(-16, 16)
    )
    input_scaling: float | None = reuse_setting("input_scaling", None)
    mask: str = define_setting(
        "uniform", "Delay: distribution of the input mask.", choices=("binary", "uniform")
    )
    response_time: float = define_setting(
        0.5, "Delay: the node's time constant, in virtual nodes.", bounds=(1e-3, 1e4)
    )
    detuning: int = define_setting(
        37, "Delay: loop delay minus input period, in virtual nodes.", bounds=(0, MAX_UNITS)
    )
    substeps: int = define_setting(4, "Delay: integration steps per virtual node.", bounds=(1, 256))
    mismatch: float | None = define_nonideality(
        "Delay: relative standard deviation of gain, response time and mask.", bounds=(0, 0.25)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._apply_defaults(_NODE_OPERATING_POINTS[self.node])
        self._apply_defaults({"adc_range": 8 * (self.input_scaling or 0)})

    def build_device(self, input_full_scale: "np.ndarray") -> "PhysicalDevice":
        from hwrc.reservoirs.physical.devices import DelayNode

        return DelayNode(self, input_full_scale)


@register_device("crossbar")
class CrossbarSettings(DeviceSettings):
    """An ESN whose fixed weights are conductances. Errors are fractions of the full conductance."""

    units: int = reuse_setting("units", 200)
    topology: str = reuse_setting("topology", "sparse")
    connectivity: float = reuse_setting("connectivity", 1.0)
    spectral_radius: float = reuse_setting("spectral_radius", 0.95)
    input_scaling: float = reuse_setting("input_scaling", 0.125)
    bias_scaling: float = reuse_setting("bias_scaling", 0.375)
    leak: float = reuse_setting("leak", 1.0)
    cells: str | None = define_nonideality(
        "Crossbar: published defaults for the unset errors.", choices=tuple(_CELL_NONIDEALITIES)
    )
    levels: int | None = define_nonideality(
        "Crossbar: conductance levels of a cell.", bounds=(2, 2**24)
    )
    programming_error: float | None = define_nonideality(
        "Crossbar: standard deviation of a programmed conductance.", bounds=(0, 1)
    )
    stuck_off: float | None = define_nonideality(
        "Crossbar: fraction of cells stuck at zero conductance.", bounds=(0, 1)
    )
    stuck_on: float | None = define_nonideality(
        "Crossbar: fraction of cells stuck at full conductance.", bounds=(0, 1)
    )
    drift: float | None = define_nonideality(
        "Crossbar: mean exponent of the conductances' decay.", bounds=(0, 1)
    )
    drift_spread: float | None = define_nonideality(
        "Crossbar: standard deviation of the drift exponent between cells.", bounds=(0, 1)
    )
    age: float = define_setting(
        1.0, "Crossbar: time since programming, relative to the first read's.", bounds=(1, 1e12)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._apply_defaults(_CELL_NONIDEALITIES.get(self.cells or "", {}) | {"adc_range": 2.0})
        SettingsError.require(
            (self.stuck_on or 0) + (self.stuck_off or 0) <= 1,
            f"stuck_on={self.stuck_on} and stuck_off={self.stuck_off} are fractions of the same "
            "cells, and must add up to at most 1",
        )

    def build_device(self, input_full_scale: "np.ndarray") -> "PhysicalDevice":
        from hwrc.reservoirs.physical.devices import Crossbar

        return Crossbar(self, input_full_scale)
