"""The types of a model's metadata: its training settings, data origin and test scores."""

from collections.abc import Mapping
from typing import Any, NoReturn, TypedDict, get_type_hints

from hwrc.errors import ModelFileError
from hwrc.program.encoding import matches_type


class DataOrigin(TypedDict, total=False):
    """How the training data was read and split. It is stored as `settings["data"]`."""

    name: str
    target: list[str]
    """The names of the target columns."""
    horizon: int
    """How many steps ahead a forecast is, or 0."""
    layout: list[list[str | bool]]
    """Each table column's name, and whether it is an input."""
    step_rate: int | float
    """Input steps per second, or 0 if unknown."""
    recall: int
    rows: str | None
    reader_options: dict[str, Any]
    padded: bool
    per_step: bool
    input_offsets: list[int | float]
    """What is subtracted from each input channel in float64, before the program's input port."""
    target_offsets: list[int | float]
    """What is added to each output channel in float64, after the program's output port."""


class FrozenDict(dict[str, Any]):
    """A read-only dictionary. Unlike `MappingProxyType`, `json` and `pickle` accept it."""

    def _reject_mutation(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a model's metadata is read-only; use dataclasses.replace to change it")

    __setitem__ = __delitem__ = __ior__ = _reject_mutation
    clear = pop = popitem = setdefault = update = _reject_mutation

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)


def freeze_mapping(mapping: Mapping[str, Any]) -> FrozenDict:
    """Return a read-only copy of `mapping` and of the mappings nested in it."""
    return FrozenDict(
        (key, freeze_mapping(value) if isinstance(value, Mapping) else value)
        for key, value in mapping.items()
    )


def check_metadata(settings: Mapping[str, Any], scores: Any) -> None:
    """Raise `ModelFileError` if an entry that hwrc reads has the wrong type."""
    origin = settings.get("data", {})
    _check_type(origin, dict[str, Any], "settings.data")
    for key, annotation in get_type_hints(DataOrigin).items():
        if key in origin:
            _check_type(origin[key], annotation, f"settings.data.{key}")
    ModelFileError.require(
        all(len(column) == 2 for column in origin.get("layout", [])),
        "settings.data.layout must hold a name and a flag for each column",
    )
    _check_type(scores, dict[str, Any], "scores")
    for key in ("float", "integer"):
        _check_type(scores.get(key, {}), dict[str, int | float], f"scores.{key}")


def _check_type(value: Any, annotation: Any, location: str) -> None:
    if not matches_type(value, annotation):
        raise ModelFileError(f"{location} holds the wrong kind of value: {value!r:.60}")
