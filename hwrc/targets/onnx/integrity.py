"""Rejection of damaged and foreign ONNX files, before a runtime parses them."""

from pathlib import Path

from hwrc.errors import ModelFileError
from hwrc.program.file import read_file_prefix
from hwrc.program.limits import MAX_HEADER_BYTES
from hwrc.targets.onnx.checksum import ChecksumError, verify_checksum

# The protobuf encodings of the metadata key "hwrc" and of the producer name "hwrc".
_METADATA_KEY_BYTES = b"\x04hwrc\x12"
_PRODUCER_BYTES = b"\x12\x04hwrc"

_METADATA_SEARCH_BYTES = 3 * MAX_HEADER_BYTES
"""Metadata follows the graph, so it lies within this many bytes of the end of a file."""

MISSING_METADATA_MESSAGE = (
    "the file has no hwrc metadata, so its input format and labels are unknown; it is truncated or "
    "of another kind. Use a complete file from `hwrc export --onnx` or `hwrc train`"
)


def check_integrity(path: Path) -> bool:
    """Return True if the file at `path` is as exported, and False if a tool rewrote it.

    Raise `ModelFileError` if it is damaged or has no hwrc metadata.
    """
    header = read_file_prefix(path)
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _METADATA_SEARCH_BYTES, 0))
        has_metadata = _METADATA_KEY_BYTES in file.read()
    ModelFileError.require(
        has_metadata or _PRODUCER_BYTES not in header,
        "the export is truncated or damaged, or a tool removed its metadata. "
        "Copy or export it again",
    )
    ModelFileError.require(has_metadata, MISSING_METADATA_MESSAGE)
    try:
        return verify_checksum(path.read_bytes())
    except ChecksumError as error:
        raise ModelFileError(str(error)) from None
