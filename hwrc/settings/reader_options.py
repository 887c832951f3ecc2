"""Separation of a training job's options into reader options and model settings."""

from collections.abc import Mapping
from typing import Any

READER_OPTION_NAMES = (
    "target",
    "horizon",
    "columns",
    "task",
    "rows",
    "image_size",
    "sample_rate",
    "recall",
    "keywords",
    "group",
    "delimiter",
    "decimal",
    "encoding",
    "skip_rows",
    "missing",
)
"""The keywords of `load_dataset` that specify how the data is read."""


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the reader options and the model's settings, without the values that are `None`."""
    model_options = {name: value for name, value in options.items() if value is not None}
    names = [name for name in READER_OPTION_NAMES if name in model_options]
    return {name: model_options.pop(name) for name in names}, model_options
