"""The names under which classes and fields are stored, which are independent of Python's names."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from hwrc.errors import ProgramError

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class Schema:
    """How one dataclass is stored."""

    stored_name: str
    fields: dict[str, dataclasses.Field[Any]]
    """Each field, by its stored key."""
    optional_keys: tuple[str, ...]


STORED_CLASSES: dict[str, type] = {}
"""The only classes that a file can instantiate, by stored name."""

_SCHEMAS: dict[type, Schema] = {}


def stored_as(name: str, *keys: str, optional: tuple[str, ...] = ()) -> Callable[[Class], Class]:
    """Register a dataclass under `name`, with one stored key for each field, in field order.

    Saved files depend on `name` and `keys`, so they never change. A field added after a release
    goes last, with its key in `optional`: it is omitted while it has its default value, so a
    model that does not use it still opens in earlier releases.
    """

    def register_class(cls: Class) -> Class:
        if name in STORED_CLASSES:
            raise TypeError(f"the stored name {name!r} already belongs to {STORED_CLASSES[name]}")
        fields = dict(zip(keys + optional, dataclasses.fields(cls), strict=True))
        STORED_CLASSES[name], _SCHEMAS[cls] = cls, Schema(name, fields, optional)
        return cls

    return register_class


def get_schema(cls: type) -> Schema:
    """Return the schema that `stored_as` registered for `cls`."""
    if cls not in _SCHEMAS:
        raise ProgramError(f"{cls.__name__} cannot be saved; decorate it with @stored_as")
    return _SCHEMAS[cls]


def get_stored_fields(instance: object) -> dict[str, Any]:
    """Return the field values of `instance` by stored key, without optional defaults."""
    schema = get_schema(type(instance))
    return {
        key: getattr(instance, field.name)
        for key, field in schema.fields.items()
        if key not in schema.optional_keys or getattr(instance, field.name) != field.default
    }


def get_field_name(cls: type, key: str) -> str | None:
    """Return the attribute of `cls` that is stored as `key`, or `None` if there is none.

    The keys of a dataclass without a schema are its field names.
    """
    fields = _SCHEMAS[cls].fields if cls in _SCHEMAS else vars(cls)["__dataclass_fields__"]
    return fields[key].name if key in fields else None
