"""Dataclass fields that carry their own help text and valid values."""

import math
from dataclasses import Field, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Protocol

from hwrc.errors import SettingsError


class ModelSettings(Protocol):
    """A frozen dataclass of settings, with the fields that every model has."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def model(self) -> str: ...

    @property
    def seed(self) -> int: ...


def define_setting(default: Any, help: str, **metadata: Any) -> Any:
    """Return a field with `help` text. `metadata` may hold `choices` or inclusive `bounds`."""
    return field(default=default, metadata={"help": help, **metadata})


def check_fields(settings: ModelSettings) -> None:
    """Raise `SettingsError` if a value is not in its field's `choices` or `bounds`."""
    for definition in fields(settings):
        name, metadata = definition.name, definition.metadata
        value = getattr(settings, name)
        if value is None and definition.default is None:
            continue
        if "choices" in metadata:
            SettingsError.require(
                value in metadata["choices"],
                f"{name} must be one of {', '.join(metadata['choices'])}, not {value!r}",
            )
        if "bounds" in metadata:
            minimum, maximum = metadata["bounds"]
            is_integer = definition.type in (int, int | None)
            SettingsError.require(
                isinstance(value, Integral if is_integer else Real)
                and math.isfinite(value)
                and minimum <= value <= maximum,
                f"{name} must be {'an integer' if is_integer else 'a number'} from {minimum:g} to "
                f"{maximum:g}, not {value!r}",
            )
