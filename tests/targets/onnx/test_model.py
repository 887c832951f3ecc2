import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from hwrc.errors import DataError, SettingsError, UnsupportedModelError
from hwrc.program import ImageInput, ModelFile, Output, Pool, Range, SeriesInput
from hwrc.program.outputs import select_outputs
from hwrc.targets.onnx import OnnxModel, export_onnx, metadata
from tests.conformance.builder import CaseBuilder
from tests.training.calibration.models import (
    build_calibrated_file,
    build_windowed_file,
    make_series,
)

BASELINE = """
<ir_version: 9, opset_import: ["": 19]>
baseline (uint8[batch, 1, 1, 2] input) => (float[batch, 2] scores) {
    floats = Cast<to = 1>(input)
    scores = Flatten(floats)
}
"""


@pytest.fixture
def baseline():
    return onnx.parser.parse_model(BASELINE)


@pytest.fixture
def series(tmp_path):
    port = SeriesInput(np.array([0.1, -7]), np.array([3, -2]), Range.signed(12), ("x", "y"), 8000)
    builder = CaseBuilder(port, np.zeros((1, 4, 2)), None).append_op(Pool("max"))
    program = builder.finish(Output(np.array([0.3, 2]), np.array([1 / 3, 0]), names=("a", "b")))
    export_onnx(ModelFile(program, "esn", {"seed": 3}, {"nrmse": 0.5}), tmp_path / "series.onnx")
    return program, tmp_path / "series.onnx"


def test_metadata_restores_ports_and_settings(series):
    program, path = series
    model = OnnxModel(path)
    for expected, actual in ((program.input, model.input), (program.output, model.output)):
        np.testing.assert_equal(dataclasses.asdict(actual), dataclasses.asdict(expected))
    assert (model.name, model.settings) == ("esn", {"seed": 3, "scores": {"nrmse": 0.5}})


def test_metadata_keys_match_format_version_1(series):
    entries = {entry.key: entry.value for entry in onnx.load(series[1]).metadata_props}
    content = json.loads(entries["hwrc"])
    assert list(content["input"]) == ["offset", "exponent", "range", "names", "sample_rate"]
    assert content["input"]["range"] == {"low": -2048, "high": 2047}
    assert list(content["output"]) == ["scale", "offset", "labels", "names"]
    assert content["pieces"] == {"width": 2, "period": 1, "per_step": False}
    assert (content["state"], content["inner_state"]) == ({}, {"pool.total": 2, "pool.count": 1})


def test_chunking_works_after_file_is_deleted(series, monkeypatch):
    program, path = series
    model, raw = OnnxModel(path), np.arange(20).reshape(1, 10, 2)
    path.unlink()
    monkeypatch.setattr("hwrc.targets.onnx.model._MAX_CHUNK_ELEMENTS", 4)
    np.testing.assert_array_equal(model.integers(raw), program.reference(raw))


def test_baseline_has_scores_but_no_integers(baseline, tmp_path):
    metadata.write_metadata(
        baseline, ImageInput(1, 1, 2), Output.from_labels(("a", "b"), 1), "vit-1", {}
    )
    onnx.save(baseline, tmp_path / "vit.onnx")
    model = OnnxModel(tmp_path / "vit.onnx")
    assert model.scores([[[[3, 4]]]]).tolist() == [[3, 4]]
    with pytest.raises(UnsupportedModelError, match="no integer output"):
        model.integers([[[[3, 4]]]])


def test_invalid_input_state_and_runtime_are_rejected(series):
    model = OnnxModel(series[1])
    with pytest.raises(DataError, match="nan at step 0, channel y"):
        model.scores([[[0, np.nan]]])
    with pytest.raises(DataError, match=r"\[batch, time, 2\]"):
        model.scores(np.zeros((1, 4, 3)))
    with pytest.raises(UnsupportedModelError, match="--streaming"):
        model.advance(np.zeros((1, 4, 2)), {"pool.count": np.zeros((1, 1))})
    with pytest.raises(SettingsError, match="unknown runtime"):
        OnnxModel(series[1], "litert")


def test_inference_disables_telemetry_and_imports_no_heavy_module(series):
    script = """
import os, sys
from hwrc.targets.onnx import OnnxModel
assert not sys.modules.keys() & {"onnxruntime", "openvino"}
assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"
OnnxModel(sys.argv[1]).scores([[[0, 0]]])
assert not sys.modules.keys() & {"onnx", "torch", "numba"}
"""
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    subprocess.run([sys.executable, "-c", script, series[1]], env=environment, check=True)


@pytest.mark.parametrize("options", [{}, {"all_outputs": True}, {"streaming": True}])
def test_named_outputs_match_reference_in_every_kind_of_file(options, tmp_path, monkeypatch):
    file, raw = build_calibrated_file(), make_series([0, 1, 0, 2], 3)[None]
    export_onnx(file, tmp_path / "model.onnx", **options)
    names = list(file.program.named_outputs)
    graph_outputs = [output.name for output in onnx.load(tmp_path / "model.onnx").graph.output]
    assert graph_outputs[:2] == ["scores", "integers"]
    assert graph_outputs[2:][1 - len(names) :] == (names[1:] if options else [])
    model = OnnxModel(tmp_path / "model.onnx")
    assert (model.output_names, model.window) == (names, file.program.window)
    for max_elements in (1 << 20, 40):
        monkeypatch.setattr("hwrc.targets.onnx.model._MAX_CHUNK_ELEMENTS", max_elements)
        for name, actual in model.compute_named_outputs(raw, names).items():
            expected = select_outputs(file.program, [name])[0].reference(raw)
            np.testing.assert_array_equal(actual, expected, name)


def test_default_export_runs_no_node_of_the_head(tmp_path):
    export_onnx(build_calibrated_file(), tmp_path / "head.onnx")
    export_onnx(build_windowed_file(), tmp_path / "plain.onnx")
    onnx.checker.check_model(tmp_path / "head.onnx", full_check=True)
    graphs = (onnx.load(tmp_path / name).graph for name in ("head.onnx", "plain.onnx"))
    with_head, without_head = ([node.op_type for node in graph.node] for graph in graphs)
    assert with_head == without_head


def test_large_training_fingerprints_are_omitted(series):
    program, path = series
    export_onnx(ModelFile(program, settings={"data": {"fingerprints": {"x": "a" * 20_000}}}), path)
    assert OnnxModel(path).settings["data"] == {"fingerprints": {}}
