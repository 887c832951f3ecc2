"""A damaged or foreign ONNX file is rejected with an error, and never gives a wrong result."""

import json
import os

import numpy as np
import onnx
import onnxruntime
import pytest

from hwrc.errors import LimitError, ModelFileError, ProgramError
from hwrc.program import ModelFile, limits
from hwrc.targets.onnx import OnnxModel, export_onnx, integrity
from tests.conformance.cases import CASES
from tests.program.corruption import (
    TRANSFER_ERRORS,
    iterate_bit_flips,
    iterate_json_paths,
    replace_json_value,
)

CASE = next(case for case in CASES if case.name == "like-audio")


@pytest.fixture
def path(tmp_path):
    export_onnx(ModelFile(CASE.program), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def assert_rejected(path, message, error_class=ModelFileError):
    with pytest.raises(error_class, match=rf"model\.onnx: .*{message}"):
        OnnxModel(path, threads=1).integers(CASE.raw)


def replace_hwrc_metadata(path, content):
    """Replace the metadata with `content`, and remove the checksum as the docs instruct."""
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"hwrc": json.dumps(content)})
    onnx.save(model, path)


def read_hwrc_metadata(path):
    return json.loads({entry.key: entry.value for entry in onnx.load(path).metadata_props}["hwrc"])


def test_load_rejects_truncated_file(path, capfd):
    content = path.read_bytes()
    for length in [*range(30, len(content), 499), len(content) - 70, len(content) - 1]:
        path.write_bytes(content[:length])
        assert_rejected(path, "(truncated|damaged)")
    assert capfd.readouterr() == ("", "")


def test_bit_flip_is_rejected_or_leaves_result_unchanged(path):
    content, accepted_count = path.read_bytes(), 0
    for damaged in iterate_bit_flips(content, stride=29):
        path.write_bytes(damaged)
        try:
            model = OnnxModel(path, threads=1)
        except ModelFileError:
            continue
        accepted_count += 1  # The flip was in the checksum's key or in its stored length.
        np.testing.assert_array_equal(model.integers(CASE.raw), CASE.expected)
        assert model.output.labels == CASE.program.output.labels
    assert accepted_count <= 1


@pytest.mark.parametrize(("transfer", "message"), TRANSFER_ERRORS.values(), ids=TRANSFER_ERRORS)
def test_load_rejects_file_corrupted_in_transfer(transfer, message, path):
    path.write_bytes(transfer(path.read_bytes()))
    assert_rejected(path, message or "(damaged|of another kind)")


def optimize_graph(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options)


def add_metadata_entry(path):
    model = onnx.load(path)
    model.metadata_props.add(key="author", value="someone")
    onnx.save(model, path)


def remove_state_nodes(path):
    model = onnx.load(path)
    nodes = [node for node in model.graph.node if not node.output[0].startswith("next_state")]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


@pytest.mark.parametrize("rewrite_file", [optimize_graph, add_metadata_entry, remove_state_nodes])
def test_rewritten_file_runs_series_without_chunking(rewrite_file, path, monkeypatch):
    assert integrity.check_integrity(path)
    rewrite_file(path)
    assert not integrity.check_integrity(path)
    monkeypatch.setattr("hwrc.targets.onnx.model._MAX_CHUNK_ELEMENTS", 1)
    np.testing.assert_array_equal(OnnxModel(path, threads=1).integers(CASE.raw), CASE.expected)


def test_same_length_edit_loads_only_without_checksum(path):
    model = onnx.load(path)
    model.graph.name = model.graph.name.upper()
    onnx.save(model, path)
    assert_rejected(path, "remove its metadata key hwrc_checksum")
    replace_hwrc_metadata(path, read_hwrc_metadata(path))
    np.testing.assert_array_equal(OnnxModel(path, threads=1).integers(CASE.raw), CASE.expected)


def test_load_rejects_inserted_or_deleted_byte(path):
    content = path.read_bytes()
    for index in range(0, len(content), 41):
        for replacement in (b"", content[index : index + 1] * 2):
            path.write_bytes(content[:index] + replacement + content[index + 1 :])
            assert_rejected(path, "")


def test_load_rejects_foreign_and_oversized_files(path):
    model = onnx.load(path)
    model.producer_name = "another program"
    del model.metadata_props[:]
    onnx.save(model, path)
    assert_rejected(path, "no hwrc metadata")
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    assert_rejected(path, "limit", LimitError)
    ModelFile(CASE.program).save(path)
    assert_rejected(path, "of another kind")


@pytest.mark.parametrize(
    ("json_path", "value", "message"),
    [
        (("version",), 2, "Upgrade hwrc"),
        (("output",), {"scale": [1], "offset": [0]}, "does not match the graph"),
        (("output", "labels"), [1, 2, 3], "wrong kind"),
        (("state",), {"scan.register": 8}, "does not match the graph"),
        (("inner_state",), {"scan.register": 10**12}, "limit"),
        (("settings",), {"scores": 1}, "scores holds"),
    ],
)
def test_load_rejects_inconsistent_metadata(json_path, value, message, path):
    replace_hwrc_metadata(path, replace_json_value(read_hwrc_metadata(path), json_path, value))
    assert_rejected(path, message, LimitError if message == "limit" else ModelFileError)


def test_load_rejects_metadata_value_of_wrong_type(path):
    content = read_hwrc_metadata(path)
    for json_path in iterate_json_paths(content):
        replace_hwrc_metadata(path, replace_json_value(content, json_path, [[None]]))
        assert_rejected(path, "", (ModelFileError, ProgramError))
