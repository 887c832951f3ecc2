"""The metadata of an ONNX export, which makes it usable without its .hwrc file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hwrc.errors import HwrcError, ModelFileError
from hwrc.program import ImageInput, Output, Range, SeriesInput
from hwrc.program.chunking import ChunkPlan
from hwrc.program.encoding import build_checked, check_nesting
from hwrc.program.file import MALFORMED_JSON_ERRORS
from hwrc.program.graph import Window
from hwrc.program.limits import MAX_ELEMENTS, MAX_HEADER_BYTES, check_limit
from hwrc.program.metadata import check_metadata
from hwrc.program.schema import get_stored_fields
from hwrc.targets.onnx.checksum import CHECKSUM_KEY, CHECKSUM_LENGTH, compute_checksum
from hwrc.targets.onnx.integrity import MISSING_METADATA_MESSAGE

if TYPE_CHECKING:
    from onnx import ModelProto

FORMAT_VERSION = 1

_MAX_FINGERPRINT_CHARACTERS = 16_384
"""Larger fingerprints of the training data are omitted, to keep a deployed file small."""

STATE_PREFIX = "state."
NEXT_STATE_PREFIX = "next_state."
"""The state inputs and outputs are named by these prefixes and the program's state keys."""

INCONSISTENT_METADATA_MESSAGE = (
    "the hwrc metadata is incomplete or does not match the graph; export the model again"
)


@dataclass(frozen=True, eq=False)
class OnnxMetadata:
    """The validated content of the metadata key `hwrc`."""

    input: ImageInput | SeriesInput
    output: Output
    name: str
    settings: dict[str, Any]
    max_steps: int | None
    """The longest valid series, if the model pools over time."""
    state_sizes: dict[str, int]
    """The length of each state vector of a streaming file."""
    internal_state_sizes: dict[str, int]
    """The same for a non-streaming file, whose state tensors are not inputs and outputs."""
    chunk_plan: ChunkPlan | None
    output_shapes: dict[str, list[int | None]]
    """The shape of one sample of each named output but the result. None is the time axis."""
    window: Window | None

    def __post_init__(self) -> None:
        check_metadata(self.settings, self.settings.get("scores", {}))
        check_limit(self.input.type.size, MAX_ELEMENTS, "input elements")
        for key, size in (self.state_sizes | self.internal_state_sizes).items():
            check_limit(size, MAX_ELEMENTS, f"elements in the state {key!r:.60}")


def write_metadata(
    model: "ModelProto",
    input: ImageInput | SeriesInput,
    output: Output,
    name: str,
    settings: Mapping[str, Any],
    *,
    max_steps: int | None = None,
    state_sizes: Mapping[str, int] | None = None,
    internal_state_sizes: Mapping[str, int] | None = None,
    chunk_plan: ChunkPlan | None = None,
    output_shapes: Mapping[str, list[int | None]] | None = None,
    window: Window | None = None,
) -> None:
    """Set hwrc's metadata keys in `model`, and keep its other keys.

    This includes the checksum, so `model` must not be changed afterwards.
    """
    origin = settings.get("data", {})
    if len(json.dumps(origin.get("fingerprints", ""))) > _MAX_FINGERPRINT_CHARACTERS:
        settings = {**settings, "data": {**origin, "fingerprints": {}}}
    content = {
        "version": FORMAT_VERSION,
        "name": name,
        "kind": "images" if isinstance(input, ImageInput) else "series",
        "input": input,
        "output": output,
        "settings": dict(settings),
        "max_steps": max_steps,
        "state": dict(state_sizes or {}),
        "inner_state": dict(internal_state_sizes or {}),
        "pieces": chunk_plan,
    }
    optional = {"outputs": output_shapes, "window": window}
    content.update({key: value for key, value in optional.items() if value})
    entries = {
        entry.key: entry.value for entry in model.metadata_props if entry.key != CHECKSUM_KEY
    }
    entries["labels"] = json.dumps(output.labels)
    entries["hwrc"] = json.dumps(content, default=_encode_json)
    read_metadata(entries)  # Rejects metadata that would fail to load.
    del model.metadata_props[:]
    for key, value in entries.items():
        model.metadata_props.add(key=key, value=value)
    checksum_entry = model.metadata_props.add(key=CHECKSUM_KEY, value="0" * CHECKSUM_LENGTH)
    checksum_entry.value = compute_checksum(model.SerializeToString())


def read_metadata(entries: Mapping[str, str]) -> OnnxMetadata:
    """Parse and validate the metadata `entries` of a file."""
    ModelFileError.require("hwrc" in entries, MISSING_METADATA_MESSAGE)
    check_limit(len(entries["hwrc"]), MAX_HEADER_BYTES, "bytes of JSON")
    try:
        return _decode_metadata(json.loads(entries["hwrc"]))
    except HwrcError:
        raise
    except MALFORMED_JSON_ERRORS as error:
        raise ModelFileError(INCONSISTENT_METADATA_MESSAGE) from error


def _encode_json(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return get_stored_fields(value)


def _decode_metadata(content: Any) -> OnnxMetadata:
    ModelFileError.require(
        content["version"] <= FORMAT_VERSION,
        f"the metadata has version {content['version']}, and this hwrc reads up to "
        f"{FORMAT_VERSION}. Upgrade hwrc",
    )
    check_nesting(content)
    input_class = {"images": ImageInput, "series": SeriesInput}[content["kind"]]
    fields = {
        "input": _decode_port(input_class, content["input"], "input"),
        "output": _decode_port(Output, content["output"], "output"),
        **{key: content[key] for key in ("name", "settings", "max_steps")},
        "state_sizes": content["state"],
        "internal_state_sizes": content["inner_state"],
        "chunk_plan": content["pieces"] and build_checked(ChunkPlan, content["pieces"], "pieces"),
        "output_shapes": content.get("outputs", {}),
        "window": Window(*map(int, content["window"])) if "window" in content else None,
    }
    return build_checked(OnnxMetadata, fields, "metadata")


def _decode_port(port_class: type, fields: dict[str, Any], location: str) -> Any:
    def decode_field(key: str, value: Any) -> Any:
        if key == "range":
            return build_checked(Range, value, f"{location}.range")
        if isinstance(value, list):
            return tuple(value) if key in ("names", "labels") else np.array(value)
        return value

    decoded = {key: decode_field(key, value) for key, value in fields.items()}
    return build_checked(port_class, decoded, location)
