"""Models whose reservoir is a physical device, so that the program is only the readout."""

from typing import Any

from hwrc.devices import import_device_files
from hwrc.errors import SettingsError
from hwrc.models.readout_spec import ReadoutModelSpec
from hwrc.models.spec import ModelSpec
from hwrc.settings.devices import (
    DeviceSettings,
    ReadoutSettings,
    add_device_listener,
)

_HELP_SECTION = "Physical reservoirs"


class DeviceSpec(ReadoutModelSpec[DeviceSettings]):
    """A readout on the simulated device that `settings_class` describes."""

    help_section = _HELP_SECTION

    def __init__(self, settings_class: type[DeviceSettings]) -> None:
        self.name, self.settings_class = settings_class.model, settings_class  # type: ignore[misc]


def register_device_models(specs: dict[str, ModelSpec[Any]]) -> None:
    """Add a model to `specs` for each device, including those that are registered later."""

    def add_model(settings_class: type[DeviceSettings]) -> None:
        spec = DeviceSpec(settings_class)
        SettingsError.require(
            isinstance(specs.get(spec.name, spec), DeviceSpec),
            f"{settings_class.__name__}: {spec.name!r} is the name of a model; choose another",
        )
        specs[spec.name] = spec

    add_device_listener(add_model)
    import_device_files()


class RecordedStatesSpec(ReadoutModelSpec[ReadoutSettings]):
    """A readout on states that were recorded from a real device."""

    name = "readout"
    help_section = _HELP_SECTION
    settings_class = ReadoutSettings
