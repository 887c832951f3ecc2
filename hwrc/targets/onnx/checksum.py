"""The checksum of an exported ONNX file. Kits copy this module, so it must not import hwrc.

ONNX has no checksum of its own, and most bit flips leave a valid graph with different weights.
Inserting or deleting bytes does not, because protobuf stores the length of each message. A file
that loads with a different length than it was exported with was therefore rewritten by a tool.
"""

import hashlib

CHECKSUM_KEY = "hwrc_checksum"
"""The metadata key. Its value is the SHA-256 of all other bytes, a space, and the file length."""

_LENGTH_DIGITS = 10
CHECKSUM_LENGTH = 64 + 1 + _LENGTH_DIGITS

_VALUE_PREFIX = CHECKSUM_KEY.encode() + bytes([0x12, CHECKSUM_LENGTH])
"""The protobuf encoding of the key, and of the tag and length of its value."""


class ChecksumError(ValueError):
    """The content of a file does not match its stored checksum."""


def compute_checksum(content: bytes) -> str:
    """Return the checksum of `content`, a serialized model that has the key `CHECKSUM_KEY`."""
    start = _find_value(content)
    digest = hashlib.sha256(memoryview(content)[:start])
    digest.update(content[start + CHECKSUM_LENGTH :])
    return f"{digest.hexdigest()} {len(content):0{_LENGTH_DIGITS}}"


def verify_checksum(content: bytes) -> bool:
    """Return True if `content` is as exported, or False if it has no checksum or another length.

    Raise `ChecksumError` if it has the exported length and different bytes.
    """
    if _VALUE_PREFIX not in content:
        return False
    start = _find_value(content)
    stored = content[start : start + CHECKSUM_LENGTH]
    stored_length = stored[-_LENGTH_DIGITS:]
    if stored_length.isdigit() and int(stored_length) != len(content):
        return False
    if stored != compute_checksum(content).encode():
        raise ChecksumError(
            "the file is damaged: its checksum does not match its content. Copy or export it "
            f"again. If you edited it on purpose, remove its metadata key {CHECKSUM_KEY}"
        )
    return True


def _find_value(content: bytes) -> int:
    return content.rindex(_VALUE_PREFIX) + len(_VALUE_PREFIX)
