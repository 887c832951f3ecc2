"""The interface for your own physical device, and the loading of devices from `HWRC_DEVICES`."""

import importlib.util
import os
import sys
from pathlib import Path

from hwrc.errors import MissingDependencyError, SettingsError
from hwrc.settings.devices import DEVICE_CLASSES, DeviceSettings, register_device
from hwrc.settings.node_devices import NodeDevice, define_parameter

__all__ = ["NodeDevice", "define_parameter", "register_device"]

DEVICES_VARIABLE = "HWRC_DEVICES"


def import_device_files() -> None:
    """Import, once each, the Python files that `$HWRC_DEVICES` lists in the format of `PATH`."""
    for name in filter(None, os.environ.get(DEVICES_VARIABLE, "").split(os.pathsep)):
        path = Path(name).expanduser().resolve()
        module_name = f"hwrc_devices_{str(path).encode().hex()}"
        if module_name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not (spec and spec.loader and path.is_file()):
            raise SettingsError(f"{DEVICES_VARIABLE} names {name!r}, which is not a Python file")
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def get_device_class(name: str) -> type[DeviceSettings]:
    """Return the device registered as `name`. `name` never selects code to import."""
    import_device_files()
    MissingDependencyError.require(
        name in DEVICE_CLASSES,
        f"the device {name!r:.60} is not registered; set {DEVICES_VARIABLE} to the Python file "
        "that defines it, or import that file first",
    )
    return DEVICE_CLASSES[name]
