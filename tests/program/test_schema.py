import json
from dataclasses import dataclass

import pytest

from hwrc.errors import ProgramError
from hwrc.program import Output
from hwrc.program.encoding import decode_value, encode_value
from hwrc.program.schema import get_stored_fields, stored_as


@stored_as("StoredName", "old_key", optional=("added_key",))
@dataclass(frozen=True)
class RenamedClass:
    renamed_field: int
    added_field: int = 7


def test_stored_names_are_independent_of_python_names():
    encoded = json.loads(json.dumps(encode_value(RenamedClass(1, 2), "root", {})))
    assert encoded == {"class": "StoredName", "old_key": 1, "added_key": 2}
    assert decode_value(encoded, "root", {}) == RenamedClass(1, 2)


def test_optional_key_is_omitted_at_its_default():
    assert get_stored_fields(RenamedClass(1)) == {"old_key": 1}
    assert "task" not in get_stored_fields(Output([1], [0]))


def test_stored_as_rejects_field_without_key():
    @dataclass
    class Pair:
        first: int
        second: int

    with pytest.raises(ValueError, match="longer"):
        stored_as("Pair", "first")(Pair)


def test_encode_rejects_unregistered_class():
    @dataclass
    class Unregistered:
        value: int

    with pytest.raises(ProgramError, match="Unregistered cannot be saved"):
        encode_value(Unregistered(1), "root", {})
