"""The bytes of the C export's `m_learned` struct, which firmware keeps in flash.

All fields are little-endian: uint32 `checksum`, `version` and `model_id`, uint32 `counts[rows]`,
and `values[rows][columns]`, with the columns padded to a multiple of 4.
"""

import struct
import zlib

import numpy as np

from hwrc.errors import ModelFileError, SettingsError
from hwrc.program.adaptation.base import Rule
from hwrc.program.adaptation.programs import get_adaptation
from hwrc.program.encoding import encode_value
from hwrc.program.graph import Program

STATE_VERSION = 1

SPARE_CLASS_COUNT = 2
"""The default number of classes that a device can add."""

_HEADER = struct.Struct("<3I")


def get_padded_column_count(rule: Rule) -> int:
    """Return the length of a row of `values` in the struct, which then needs no other padding."""
    return -(-rule.values.shape[1] // 4) * 4


def compute_model_id(program: Program) -> int:
    """Return a CRC-32 of the factory model's constants, which identifies its learned states."""
    adaptation, arrays = get_adaptation(program), dict[str, np.ndarray]()
    nodes = program.nodes[: adaptation.node_count]
    encode_value((program.input, nodes, adaptation.gains, adaptation.factory_rule), "", arrays)
    return zlib.crc32(b"".join(a.astype(a.dtype.newbyteorder("<")).data for a in arrays.values()))


def encode_learned_state(program: Program, spare_class_count: int = SPARE_CLASS_COUNT) -> bytes:
    """Return the learned state of `program`, for firmware built with `spare_class_count`."""
    adaptation = get_adaptation(program)
    rule, factory_count = adaptation.rule, len(adaptation.factory_rule.counts)
    row_count = factory_count + spare_class_count * bool(adaptation.output.labels)
    SettingsError.require(
        len(rule.counts) <= row_count,
        f"the model added {len(rule.counts) - factory_count} classes, which exceeds "
        f"spare_classes={spare_class_count}; raise it, and M_SPARE_CLASSES in the firmware",
    )
    counts = np.zeros(row_count, "<u4")
    values = np.zeros((row_count, get_padded_column_count(rule)), _get_value_dtype(rule))
    counts[: len(rule.counts)] = rule.counts
    values[: len(rule.counts), : rule.values.shape[1]] = rule.values
    body = struct.pack("<2I", STATE_VERSION, compute_model_id(program))
    body += counts.tobytes() + values.tobytes()
    return struct.pack("<I", zlib.crc32(body)) + body


def decode_learned_state(program: Program, content: bytes) -> Rule:
    """Return the rule of `program` with the state in `content`, or raise `ModelFileError`."""
    rule = get_adaptation(program).factory_rule
    dtype, column_count = _get_value_dtype(rule), get_padded_column_count(rule)
    ModelFileError.require(
        len(content) >= _HEADER.size and _HEADER.unpack_from(content)[0] == zlib.crc32(content[4:]),
        f"the learned state's checksum does not match its {len(content):,} bytes; "
        "save exactly sizeof(m_learned) bytes, after m_update_checksum",
    )
    _, version, model_id = _HEADER.unpack_from(content)
    ModelFileError.require(
        version == STATE_VERSION,
        f"the learned state has version {version}, and this hwrc reads {STATE_VERSION}",
    )
    row_count, remainder = divmod(len(content) - _HEADER.size, 4 + column_count * dtype.itemsize)
    ModelFileError.require(
        model_id == compute_model_id(program) and not remainder and row_count >= len(rule.counts),
        "the learned state belongs to another model; load it into the model that was exported",
    )
    counts = np.frombuffer(content, "<u4", row_count, _HEADER.size).astype(np.int64)
    values = np.frombuffer(content, dtype, offset=_HEADER.size + 4 * row_count).astype(np.int64)
    used_count = len(rule.counts) + np.count_nonzero(counts[len(rule.counts) :])
    values = values.reshape(row_count, column_count)[:used_count, : rule.values.shape[1]]
    return rule.replace_state(counts[:used_count], values)


def _get_value_dtype(rule: Rule) -> np.dtype:
    return rule.value_range.dtype.newbyteorder("<")
