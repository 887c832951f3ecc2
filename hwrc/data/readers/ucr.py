"""Read the `.ts` files of the UCR and UEA archives: one series per line, channels split by `:`."""

import re

import numpy as np

from hwrc.data.arrays import convert_to_series
from hwrc.data.labels import encode_names, normalize_label
from hwrc.data.readers.decoding import read_text
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.data.tables.dates import parse_dates
from hwrc.data.tables.missing import repair_series
from hwrc.data.tables.segments import MAX_JITTER_RATIO
from hwrc.data.tables.table import Column
from hwrc.errors import DataError


def read_ts(path: str, options: ReaderOptions) -> Samples:
    """Read the series in `path`, with a class or a value each as its header declares."""
    header, records = _split_sections(read_text(path, options).splitlines(), path)
    has_timestamps = header.get("@timestamps", "").lower() == "true"
    has_classes = header.get("@classlabel", "").lower().startswith("true")
    has_targets = has_classes or header.get("@targetlabel", "").lower() == "true"
    DataError.require(
        has_targets or not options.is_labelled, f"{path} has no @classLabel or @targetLabel"
    )
    inputs: list[np.ndarray] = []
    targets: dict[str, str] = {}
    for location, line in records.items():
        fields = re.split(r"(?<=\))\s*:" if has_timestamps else ":", line)
        if has_targets:
            DataError.require(
                len(fields) > 1 and fields[-1], f"{location} has no label after a colon"
            )
            targets[location] = normalize_label(fields.pop())
        if has_timestamps:
            fields = [_strip_timestamps(field, location) for field in fields]
        inputs.append(_parse_series(fields, location))
        DataError.require(
            len(fields) == inputs[0].shape[1],
            f"{location} has {len(fields)} channels, but the first series has {inputs[0].shape[1]}",
        )
    inputs, indices = repair_series(inputs, list(records).__getitem__, options)
    if not options.is_labelled:
        return Samples(inputs)
    if has_classes:
        classes = _match_classes(targets, header["@classlabel"])
        return Samples(inputs, *encode_names(classes[index] for index in indices))
    values = [
        convert_to_series(_parse_series([y], location), location)[0]
        for location, y in targets.items()
    ]
    return Samples(inputs, np.stack(values)[indices])


def _strip_timestamps(field: str, location: str) -> str:
    """Return `(0,1.5),(1,2.5)` as `1.5,2.5`. Raise `DataError` unless the times are even."""
    pattern = r"\(([^(),]+),([^(),]*)\)"
    pairs = re.findall(pattern, field)
    DataError.require(
        pairs and not re.sub(pattern, "", field).strip(", "),
        f"{location} must have (timestamp,value) pairs, as the header has @timeStamps true",
    )
    column = Column.from_array(np.array([time.strip() for time, _ in pairs]))
    candidates = [column.numbers] if column.text is None else parse_dates(column.text)
    DataError.require(
        len(pairs) < 2
        or any(
            (x := np.diff(times)).min() > 0 and x.max() <= MAX_JITTER_RATIO * np.median(x)
            for times in candidates
        ),
        f"{location} has timestamps that are not evenly spaced and increasing; resample the series",
    )
    return ",".join(value for _, value in pairs)


def _split_sections(lines: list[str], path: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the header's values by lower-case tag, and the data lines by their location."""
    header: dict[str, str] = {}
    records = {}
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if not line or line[0] in "#%":
            continue
        if "@data" in header:
            records[f"{path}, line {line_number}"] = line
        else:
            tag, *words = line.split()
            header[tag.lower()] = " ".join(words)
    DataError.require(records, f"{path} has no series after an @data line")
    return header, records


def _match_classes(names_by_location: dict[str, str], declaration: str) -> list[str]:
    """Return each class name as the `@classLabel` `declaration` spells it."""
    declared = [normalize_label(name) for name in declaration.split()[1:]]
    # The archives' own tools match classes case-insensitively.
    spellings = {name.lower(): name for name in declared} | {name: name for name in declared}
    classes = []
    for location, name in names_by_location.items():
        classes.append(spellings.get(name) or spellings.get(name.lower(), name))
        DataError.require(
            not declared or classes[-1] in spellings,
            f"{location} ends in the class {name[:30]!r}, which @classLabel does not list",
        )
    return classes


def _parse_series(fields: list[str], location: str) -> np.ndarray:
    """Return float64 `[time, channels]` from one field of comma-separated values per channel."""
    try:
        channels = [np.array(text.replace("?", "nan").split(","), np.float64) for text in fields]
    except ValueError as error:
        raise DataError(f"{location}: {error}; correct that value") from None
    DataError.require(
        len(set(map(len, channels))) == 1,
        f"{location} has channels of different lengths; resample them to one length",
    )
    return np.stack(channels, axis=1)
