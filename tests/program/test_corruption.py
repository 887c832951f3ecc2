"""A corrupt or edited .hwrc file is either rejected with an error or loads as a valid model."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from hwrc.errors import HwrcError, LimitError, ModelFileError, ProgramError
from hwrc.program import ModelFile, file, limits
from hwrc.targets.inputs import generate_verification_inputs
from tests.conformance.cases import CASES
from tests.program.corruption import (
    TRANSFER_ERRORS,
    iterate_bit_flips,
    iterate_json_paths,
    replace_json_value,
)

PROGRAMS = {case.name: case.program for case in CASES}


@pytest.fixture
def path(tmp_path):
    ModelFile(PROGRAMS["like-r2sp"], settings={"data": {"name": "é"}}).save(tmp_path / "model.hwrc")
    return tmp_path / "model.hwrc"


def read_content(path):
    with safetensors.safe_open(path, "numpy") as opened:
        content = json.loads(json.loads(opened.metadata()["hwrc"])["content"])
    return content, safetensors.numpy.load_file(path)


def write_content(path, content, arrays, version=1):
    """Write a file with a valid container and checksum, whatever `content` holds."""
    text = json.dumps(content)
    header = {"version": version, "sha256": file._compute_checksum(text, arrays), "content": text}
    Path(path).write_bytes(safetensors.numpy.save(arrays, {"hwrc": json.dumps(header)}))


def assert_rejected(path, message, error_class=ModelFileError):
    tracemalloc.start()
    try:
        with pytest.raises(error_class, match=rf"model\.hwrc: .*{message}"):
            ModelFile.load(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_load_rejects_truncated_file(path):
    original = path.read_bytes()
    for length in [*range(1, len(original), 97), len(original) - 1]:
        path.write_bytes(original[:length])
        assert_rejected(path, "not a whole")


def test_flipped_bit_never_loads_as_different_model(path):
    original, opened = path.read_bytes(), 0
    for corrupted in iterate_bit_flips(original, stride=13):
        path.write_bytes(corrupted)
        try:
            ModelFile.load(path).save(path)
        except HwrcError:
            continue
        opened += 1
        assert path.read_bytes() == original
    assert opened < 5


@pytest.mark.parametrize(("transfer", "message"), TRANSFER_ERRORS.values(), ids=TRANSFER_ERRORS)
def test_load_rejects_file_corrupted_in_transfer(transfer, message, path):
    path.write_bytes(transfer(path.read_bytes()))
    assert_rejected(path, message or "(not a whole|damaged)")


def test_load_of_newer_format_asks_for_upgrade(path):
    content, arrays = read_content(path)
    write_content(path, content, arrays, version=99)
    assert_rejected(path, r"version 99.*Upgrade hwrc")
    for key, message in [
        ("class", "op has the unknown class 'Novel'"),
        ("gate", "op has the unknown field 'gate'"),
    ]:
        write_content(
            path, replace_json_value(content, ("program", "nodes", 0, "op", key), "Novel"), arrays
        )
        assert_rejected(path, f"{message}.*Upgrade hwrc")


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_load_rejects_safetensors_without_program(metadata, path):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, path, metadata)
    assert_rejected(path, "safetensors file of another kind")


def test_load_rejects_missing_file_and_directory(path):
    path.unlink()
    assert_rejected(path, "no such model file")
    path.mkdir()
    assert_rejected(path, "it is a directory")


def test_load_rejects_oversized_file_or_header_without_reading_it(path):
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    assert_rejected(path, "past the limit of 2,147,483,648", LimitError)
    path.write_bytes((limits.MAX_HEADER_BYTES + 1).to_bytes(8, "little") + b"{")
    os.truncate(path, 2 * limits.MAX_HEADER_BYTES)
    assert_rejected(path, "bytes of JSON are past the limit", LimitError)


NODES = "program", "nodes"


@pytest.mark.parametrize(
    ("name", "key_path", "value", "message"),
    [
        ("like-vir", ("program", "input", "height"), 10**9, "elements in the shape"),
        ("like-vir", ("program", "input", "height"), 4.0, "input.height holds the wrong kind"),
        ("like-vir", ("program", "output", "labels"), [1, 2, 3], "labels holds the wrong kind"),
        ("like-vir", ("program", "output", "labels"), ["a", "b"], "labels or names, need 3 values"),
        ("like-vir", ("program", "output", "labels"), ["a", "b", "a"], "labels must be unique"),
        ("like-vir", NODES, [{}] * 5000, "5,000 ops are past the limit"),
        ("like-vir", ("settings",), json.loads('{"a":' * 40 + "1" + "}" * 40), "nested past"),
        ("like-vir", ("settings",), {"data": "digits"}, "settings.data holds"),
        ("like-vir", ("settings",), {"data": {"horizon": "1"}}, "settings.data.horizon holds"),
        ("like-vir", ("settings",), {"data": {"layout": [["a"]]}}, "settings.data.layout must"),
        ("like-vir", ("scores",), {"float": {"accuracy": "high"}}, "scores.float holds"),
        ("like-vir", ("scores",), [], "scores holds the wrong kind"),
        ("like-audio", ("program", "input", "sample_rate"), 10**12, "sample_rate must be"),
        ("like-audio", (*NODES, 1, "op", "weight", "columns"), 10**8, "columns in a weight"),
        ("like-audio", (*NODES, 1, "op", "weight", "wave"), {"array": "x"}, "wave is missing"),
        ("product-hadamard", (*NODES, 0, "op", "weight", "rows"), 10**7, "columns in a weight"),
        (
            "frames-1",
            (*NODES, 0, "op"),
            {"class": "Frames", "length": 10**6, "hop": 10**6},
            "frame",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_load_error_names_invalid_field(name, key_path, value, message, path):
    ModelFile(PROGRAMS[name]).save(path)
    content, arrays = read_content(path)
    write_content(path, replace_json_value(content, key_path, value), arrays)
    assert_rejected(path, message, (ModelFileError, ProgramError, LimitError))


@pytest.mark.parametrize("name", ["like-audio", "like-vir", "like-vir-grid", "like-r2sp"])
def test_edited_file_that_loads_also_runs_and_saves(name, path):
    """Each field in turn is replaced by an invalid value."""
    rng, opened = np.random.default_rng(0), 0
    invalid_values = [
        None,
        True,
        -1,
        0,
        1,
        3,
        1.5,
        1 << 31,
        1 << 62,
        1 << 70,
        "x",
        [],
        [1],
        ["x"],
        {},
    ]
    ModelFile(PROGRAMS[name]).save(path)
    content, arrays = read_content(path)
    for key_path in iterate_json_paths(content):
        write_content(
            path,
            replace_json_value(
                content, key_path, invalid_values[rng.integers(len(invalid_values))]
            ),
            arrays,
        )
        try:
            loaded = ModelFile.load(path)
        except HwrcError:
            continue
        opened += 1
        result = loaded.program.reference(generate_verification_inputs(loaded.program)[:1, :64])
        np.testing.assert_array_equal(loaded.program.result.range.saturate(result), result)
        loaded.save(path)
    assert opened


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"settings": {"deep": json.loads("[" * 40 + "]" * 40)}}, "nested past"),
        ({"settings": {"notes": "x" * limits.MAX_HEADER_BYTES}}, "bytes of JSON"),
        ({"name": 7}, "name holds the wrong kind"),
    ],
)
def test_save_rejects_model_that_would_not_load(metadata, message, path):
    before = path.read_bytes()
    with pytest.raises((LimitError, ModelFileError), match=rf"model\.hwrc: .*{message}"):
        ModelFile(PROGRAMS["like-vir"], **metadata).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
