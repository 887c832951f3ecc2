"""Reading the results that a kit measured on a device, for `hwrc profile --results`.

The file is one JSON object, or a list of them:

    {"sha256": "<of the ONNX file that ran>", "device": "Raspberry Pi 4 Model B",
     "target": "onnxruntime-cpu", "threads": 1, "latency_ms": 1.9}

The optional keys are `threads`, `steps`, `latency_p99_ms`, `repeats`, `load_ms`, `ram_bytes` and
`process_bytes`, with the meanings of `TargetResult`'s fields. Other keys are ignored.
"""

import json
import math
from pathlib import Path
from typing import Any

from hwrc.errors import DataError, prefix_errors

_STRING_KEYS = ("sha256", "device", "target")
_FLOAT_KEYS = ("latency_ms", "latency_p99_ms", "load_ms")
_INTEGER_KEYS = ("threads", "steps", "repeats", "ram_bytes", "process_bytes")


def read_device_results(path: Path) -> list[dict[str, Any]]:
    """Return the `sha256` and the `TargetResult` fields of each result in the file at `path`."""
    with prefix_errors(path):
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise DataError("invalid JSON; pass the result file that a kit wrote") from None
        return list(map(_parse_result, content if isinstance(content, list) else [content]))


def _parse_result(item: Any) -> dict[str, Any]:
    DataError.require(
        isinstance(item, dict), f"a device result must be a JSON object; got {type(item).__name__}"
    )
    for key in _STRING_KEYS:
        DataError.require(
            isinstance(item.get(key), str), f"{key!r} must be a string; got {item.get(key)!r:.40}"
        )
    numbers = {key: item[key] for key in _FLOAT_KEYS + _INTEGER_KEYS if item.get(key) is not None}
    for key, value in numbers.items():
        types, noun = ((int,), "integer") if key in _INTEGER_KEYS else ((int, float), "number")
        DataError.require(
            type(value) in types and 0 <= value < math.inf,
            f"{key!r} must be a non-negative {noun}; got {value!r:.40}",
        )
    DataError.require(numbers.get("latency_ms"), "'latency_ms' is required and must be above 0")
    return {key: item[key] for key in _STRING_KEYS} | numbers
