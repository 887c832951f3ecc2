"""Conversion between a program and JSON values with named arrays."""

import dataclasses
import functools
import types
import typing
from typing import Any, Literal

import numpy as np

from hwrc.errors import LimitError, ModelFileError
from hwrc.program.formats import Range
from hwrc.program.limits import MAX_NESTING, MAX_OPS, check_limit
from hwrc.program.schema import STORED_CLASSES, get_field_name, get_schema, get_stored_fields

_get_field_types = functools.cache(typing.get_type_hints)


def encode_value(value: Any, location: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON, and add its arrays to `arrays` under their dotted `location`."""
    if isinstance(value, np.ndarray):
        dtype = Range.from_values(value).dtype if value.dtype.kind == "i" else value.dtype
        arrays[location] = value.astype(dtype, order="C")
        return {"array": location}
    if isinstance(value, tuple | list):
        return [encode_value(item, f"{location}.{i}", arrays) for i, item in enumerate(value)]
    if dataclasses.is_dataclass(value):
        fields = get_stored_fields(value).items()
        encoded = {key: encode_value(item, f"{location}.{key}", arrays) for key, item in fields}
        return {"class": get_schema(type(value)).stored_name, **encoded}
    return value


def decode_value(value: Any, location: str, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild the object that was encoded as `value`.

    An array is only accepted at its own `location`, so a small file cannot expand in memory by
    referring to one array many times.
    """
    if isinstance(value, list):
        if location.endswith(".nodes"):
            check_limit(len(value), MAX_OPS, "ops")
        return tuple(decode_value(item, f"{location}.{i}", arrays) for i, item in enumerate(value))
    if not isinstance(value, dict):
        return value
    if "array" in value:
        ModelFileError.require(
            value["array"] == location and location in arrays, f"the array {location} is missing"
        )
        return arrays[location]
    class_name = value["class"]
    ModelFileError.require(
        class_name in STORED_CLASSES,
        f"{location} has the unknown class {class_name!r:.60}. Upgrade hwrc",
    )
    fields = {
        key: decode_value(item, f"{location}.{key}", arrays)
        for key, item in value.items()
        if key != "class"
    }
    return build_checked(STORED_CLASSES[class_name], fields, location)


def build_checked(cls: type, fields: dict[str, Any], location: str) -> Any:
    """Instantiate `cls` from untrusted `fields`, by stored key, after checking each one's type."""
    field_types, arguments = _get_field_types(cls), {}
    for key, value in fields.items():
        name = get_field_name(cls, key)
        if name is None:
            raise ModelFileError(f"{location} has the unknown field {key!r:.60}. Upgrade hwrc")
        if not matches_type(value, field_types[name]):
            raise ModelFileError(
                f"{location}.{key} holds the wrong kind of value: {type(value).__name__}"
            )
        arguments[name] = value
    return cls(**arguments)


def matches_type(value: Any, annotation: Any) -> bool:
    """Return whether `value` has the type `annotation`. A tuple's items must share one type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(matches_type(value, argument) for argument in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is tuple:
        return (
            isinstance(value, tuple)
            and (... in arguments or len(value) == len(arguments))
            and all(matches_type(item, arguments[0]) for item in value)
        )
    if origin is list:
        return isinstance(value, list) and all(matches_type(item, arguments[0]) for item in value)
    if origin and len(arguments) == 2:  # A mapping.
        return isinstance(value, dict) and all(
            matches_type(v, arguments[1]) for v in value.values()
        )
    if annotation is int:
        return type(value) is int and value.bit_length() < 64
    return annotation is Any or isinstance(value, origin or annotation)


def check_nesting(value: Any) -> None:
    """Reject JSON deeper than `MAX_NESTING`, which could overflow the stack of recursive code."""
    containers = [value]
    for _ in range(MAX_NESTING):
        children = (c.values() if isinstance(c, dict) else c for c in containers)
        containers = [item for items in children for item in items if isinstance(item, dict | list)]
    LimitError.require(not containers, f"its JSON is nested past the limit of {MAX_NESTING} levels")
