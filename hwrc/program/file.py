"""The .hwrc file: a safetensors container, with the program as JSON in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hwrc.errors import HwrcError, LimitError, ModelFileError, prefix_errors
from hwrc.files import stage_output_file
from hwrc.program.encoding import build_checked, check_nesting, decode_value, encode_value
from hwrc.program.graph import Program
from hwrc.program.limits import MAX_FILE_BYTES, MAX_HEADER_BYTES, check_limit
from hwrc.program.metadata import DataOrigin, check_metadata, freeze_mapping
from hwrc.program.ports import SeriesInput

FORMAT_VERSION = 1

MALFORMED_JSON_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
)
"""The exceptions raised by code that reads JSON of an unexpected structure."""

_FLOAT_PREFIX = "float/"

_INCOMPLETE_MESSAGE = (
    "not a whole .hwrc model file; it may be truncated, corrupt or in another format. "
    "Copy it again in binary mode, or train it again"
)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """An integer program with its metadata. The mappings are read-only."""

    program: Program
    name: str = "model"
    """The model's registered name, such as `esn` or `vir-grid`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The training settings, with the seed and the data's origin, as JSON values."""
    scores: Mapping[str, Any] = field(default_factory=dict)
    float_weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The weights before quantization, from which the model can be quantized again."""

    def __post_init__(self) -> None:
        for name in ("settings", "scores", "float_weights"):
            object.__setattr__(self, name, freeze_mapping(getattr(self, name)))

    @property
    def data_origin(self) -> DataOrigin:
        return self.settings.get("data", {})

    @property
    def step_rate(self) -> float:
        """Input steps per second, or 0 if the training data did not show it."""
        port = self.program.input
        audio_rate = port.sample_rate if isinstance(port, SeriesInput) else 0
        return float(audio_rate or self.data_origin.get("step_rate", 0))

    def save(self, path: str | Path) -> None:
        """Write the file atomically. A model that `load` would reject is not written."""
        arrays = {
            _FLOAT_PREFIX + key: np.asarray(array, order="C")
            for key, array in self.float_weights.items()
        }
        content = json.dumps(
            {
                "name": self.name,
                "settings": self.settings,
                "scores": self.scores,
                "program": encode_value(self.program, "program", arrays),
            },
            default=np.generic.item,
        )
        # safetensors orders several entries randomly, so one entry keeps the bytes reproducible.
        checksum = _compute_checksum(content, arrays)
        header = json.dumps({"version": FORMAT_VERSION, "sha256": checksum, "content": content})
        with stage_output_file(path) as temporary_path, prefix_errors(path):
            check_limit(len(header), MAX_HEADER_BYTES, "bytes of JSON")
            temporary_path.write_bytes(safetensors.numpy.save(arrays, {"hwrc": header}))
            _read_model_file(temporary_path)

    @staticmethod
    def load(path: str | Path) -> "ModelFile":
        """Read and validate the file at `path`. No code in it is executed."""
        with prefix_errors(path):
            return _read_model_file(Path(path))


def read_file_prefix(path: Path) -> bytes:
    """Return the first 64 bytes of a .hwrc or ONNX file, after checking its type and size."""
    ModelFileError.require(
        not path.is_dir(), "no such model file; it is a directory. Name a .hwrc or .onnx file"
    )
    ModelFileError.require(path.is_file(), "no such model file")
    with path.open("rb") as file:
        prefix = file.read(64)
    ModelFileError.require(prefix, "the file is empty. Copy or create it again")
    ModelFileError.require(
        not prefix.startswith(b"version https://git-lfs"),
        "the file is a Git LFS pointer, not the model. Run `git lfs pull`",
    )
    size = path.stat().st_size
    LimitError.require(
        size <= MAX_FILE_BYTES,
        f"its {size:,} bytes are past the limit of {MAX_FILE_BYTES:,} for a model file",
    )
    return prefix


def _read_model_file(path: Path) -> ModelFile:
    prefix = read_file_prefix(path)
    header_bytes = int.from_bytes(prefix[:8], "little")
    ModelFileError.require(
        prefix[8:9] == b"{" and header_bytes < path.stat().st_size, _INCOMPLETE_MESSAGE
    )
    check_limit(header_bytes, MAX_HEADER_BYTES, "bytes of JSON")
    with path.open("rb") as file:  # safetensors maps the entire file, which may exceed the memory.
        ModelFileError.require(
            b'"hwrc"' in file.read(8 + header_bytes),
            "it is a safetensors file of another kind, or damaged, with no hwrc program. "
            "Use a file from `hwrc train`",
        )
    try:
        return _parse_content(*_read_verified_content(path))
    except HwrcError:
        raise
    except (safetensors.SafetensorError, *MALFORMED_JSON_ERRORS) as error:
        raise ModelFileError(_INCOMPLETE_MESSAGE) from error


def _read_verified_content(path: Path) -> tuple[str, dict[str, np.ndarray]]:
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["hwrc"])
        ModelFileError.require(
            header["version"] <= FORMAT_VERSION,
            f"its format is version {header['version']}, and this hwrc reads up to "
            f"{FORMAT_VERSION}. Upgrade hwrc",
        )
        np.empty(path.stat().st_size, np.uint8)  # Raises MemoryError where safetensors panics.
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    ModelFileError.require(
        header["sha256"] == _compute_checksum(header["content"], arrays),
        "the file is damaged, as its checksum does not match. Copy or train it again",
    )
    return header["content"], arrays


def _parse_content(text: str, arrays: dict[str, np.ndarray]) -> ModelFile:
    content = json.loads(text)
    check_nesting(content)
    fields = {key: content[key] for key in ("name", "settings", "scores")}
    fields["program"] = decode_value(content["program"], "program", arrays)
    fields["float_weights"] = {
        key.removeprefix(_FLOAT_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(_FLOAT_PREFIX)
    }
    model_file: ModelFile = build_checked(ModelFile, fields, "content")
    check_metadata(model_file.settings, model_file.scores)
    return model_file


def _compute_checksum(content: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(content.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()
