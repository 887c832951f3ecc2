"""Read Edge Impulse exports: samples in its data acquisition format, and `info.labels`."""

import itertools
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc.data.labels import format_names, normalize_label
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_suffix
from hwrc.data.tables.table import Column, Table
from hwrc.errors import DataError
from hwrc.extras import import_optional

LABELS_FILE_NAME = "info.labels"

_SPLIT_DIRECTORIES = ("training", "testing")


def read_acquisition(path: str, options: ReaderOptions) -> Table:
    """Return the sensor values of a JSON or CBOR sample, with the rate of its `interval_ms`."""
    is_cbor = get_suffix(path) == "cbor"
    decode = import_optional("cbor2", "cbor", f"reading {path}").loads if is_cbor else json.loads
    with translate_read_errors(path, "an Edge Impulse sample"):
        document = decode(Path(path).read_bytes())
        payload = document.get("payload") if isinstance(document, dict) else None
        if not isinstance(payload, dict) or not {"sensors", "values"} <= payload.keys():
            raise DataError(
                f"{path} has no payload.sensors and payload.values, so it is not an Edge Impulse "
                "sample; save the data as CSV or .npz"
            )
        sensors, values = payload["sensors"], np.array(payload["values"], np.float64)
        values = values[:, None] if values.ndim == 1 else values
        DataError.require(
            values.shape[1:] == (len(sensors),),
            f"{path} lists {len(sensors)} sensors, "
            f"but its values have the shape {list(values.shape)}",
        )
        names = [str(sensor.get("name") or "") for sensor in sensors]
        columns = [
            Column(np.ascontiguousarray(series), unit=str(sensor.get("units", "")))
            for series, sensor in zip(values.T, sensors, strict=True)
        ]
        interval_ms = float(payload.get("interval_ms") or 0)
    step_rate = 1000 / interval_ms if interval_ms > 0 else 0.0
    return replace(Table.from_columns(path, names, columns), step_rate=step_rate)


def read_csv_step_rate(path: Path) -> float:
    """Return the rate in Hz of a CSV sample in an export, or 0.0 if `path` is not one.

    Such a sample's first column is `timestamp`, in milliseconds.
    """
    is_export = path.parent.name in _SPLIT_DIRECTORIES or path.with_name(LABELS_FILE_NAME).is_file()
    if not is_export or path.suffix != ".csv":
        return 0.0
    with path.open("rb") as file:
        first_cells = [line.partition(b",")[0] for line in itertools.islice(file, 101)]
    with suppress(ValueError):
        if first_cells[0] == b"timestamp" and len(first_cells) > 2 and float(first_cells[1]) == 0:
            duration_ms = float(first_cells[-1])
            return 1000 * (len(first_cells) - 2) / duration_ms if duration_ms > 0 else 0.0
    return 0.0


def read_listed_labels(directory: Path, files: Sequence[str]) -> dict[str, str] | None:
    """Return the label of each of `files` from `info.labels`, or `None` if there is no such list.

    The list is in `directory`, or at the root of the export, one level up.
    """
    candidates = (parent / LABELS_FILE_NAME for parent in (directory, directory.absolute().parent))
    if (path := next(filter(Path.is_file, candidates), None)) is None:
        return None
    with translate_read_errors(path, "an Edge Impulse label list"):
        entries = {
            os.path.abspath(path.parent / entry["path"]): entry.get("label") or {}  # noqa: PTH100
            for entry in json.loads(path.read_bytes())["files"]
        }
        labels = {
            file: normalize_label(label["label"])
            for file in files
            if (label := entries.get(os.path.abspath(file), {})).get("type") == "label"  # noqa: PTH100
        }
    unlabelled = [file for file in files if file not in labels]
    DataError.require(
        not unlabelled,
        f"{path} gives no single label for {format_names(unlabelled, 3)}; "
        "label each file with one class, or remove it",
    )
    return labels
