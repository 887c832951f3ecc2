import numpy as np
import pytest

from hwrc.errors import ModelFileError, SettingsError
from hwrc.program import Dense, MatMul, ModelFile, Range, Rescale, Ring, Scan
from hwrc.targets.exporting import export_model
from hwrc.targets.inputs import generate_verification_inputs
from hwrc.targets.onnx import OnnxModel
from hwrc.targets.registry import get_targets
from hwrc.targets.verify import Difference, verify
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES
from tests.toolchain import skip_or_fail_missing

PROGRAMS = {case.name: case.program for case in CASES}


def export_onnx_file(program, directory, **options):
    export_model(ModelFile(program), directory / "model.onnx", **options)
    return directory / "model.onnx"


def build_clipping_program(high):
    """Return a program that clips at `high`, which matters only for the largest inputs."""
    builder = CaseBuilder.for_series(np.random.default_rng(0), 1)
    builder.append_op(MatMul(Dense(np.array([[0], [1]])))).append_op(Rescale(0, Range(-128, high)))
    return (
        builder.append_op(Scan(Ring((1,), np.array([[0, 1]])), 0, Range.signed(8)))
        .build_case("")
        .program
    )


@pytest.mark.parametrize("name", ["like-vir-grid", "like-audio", "like-r2sp"])
def test_verify_passes_correct_export_on_generated_inputs(name, tmp_path):
    result = verify(PROGRAMS[name], export_onnx_file(PROGRAMS[name], tmp_path))
    assert result.equal
    assert result.samples == 8
    assert (
        result.integers
        == PROGRAMS[name].reference(generate_verification_inputs(PROGRAMS[name])).size
    )


@pytest.mark.parametrize("streaming", [False, True])
def test_verify_reports_first_differing_integer(streaming, tmp_path):
    inputs = [np.zeros((length, 1), np.float32) for length in (5, 200, 5, 200)]
    inputs[3][[90, 150]] = 127
    path = export_onnx_file(build_clipping_program(126), tmp_path, streaming=streaming)
    result = verify(build_clipping_program(127), path, inputs)
    assert result.difference == Difference(3, (90, 1), 127, 126)
    assert str(result.difference) == (
        "sample 3, step 90, output 1: the model gives 127 and the export 126"
    )
    expected_json = {"sample": 3, "place": (90, 1), "expected": 127, "actual": 126}
    assert result.to_json()["difference"] == expected_json | {"output_name": "result"}


def test_verify_sends_long_series_to_streaming_export_in_chunks(tmp_path, monkeypatch):
    program, lengths, advance = build_clipping_program(127), [], OnnxModel.advance

    def record_length(self, raw, state):
        lengths.append(raw.shape[1])
        return advance(self, raw, state)

    monkeypatch.setattr(OnnxModel, "advance", record_length)
    path = export_onnx_file(program, tmp_path, streaming=True)
    assert verify(program, path, [np.ones((9000, 1), np.float32)]).equal
    assert (sum(lengths), min(lengths), max(lengths)) == (9000, 1, 4096)


@pytest.mark.parametrize(
    ("case_name", "file_name", "message"),
    [
        ("like-vir", "model.onnx", "takes 2-channel series and the model 4 × 6 × 1 images"),
        ("scan-as-relu", "none.onnx", "no such export"),
        ("scan-with-guard-bits-0", "model.onnx", "gives integers of shape"),
        ("scan-ring", "notes.txt", "cannot determine the export format"),
    ],
)
def test_verify_rejects_missing_or_mismatched_export(case_name, file_name, message, tmp_path):
    export_onnx_file(PROGRAMS["scan-ring"], tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ModelFileError, match=message):
        verify(PROGRAMS[case_name], tmp_path / file_name)


@pytest.mark.parametrize(
    ("file_name", "remedy"), [("model.onnx", "use one of onnxruntime"), ("model.v", "omit")]
)
def test_verify_rejects_unknown_runtime(file_name, remedy, tmp_path):
    (tmp_path / file_name).touch()
    with pytest.raises(SettingsError, match=f"unknown runtime 'tvm' .*; {remedy}"):
        verify(PROGRAMS["scan-ring"], tmp_path / file_name, runtime="tvm")


@pytest.mark.toolchain
@pytest.mark.parametrize("target", get_targets().values(), ids=get_targets())
def test_verify_detects_another_models_export_on_every_target(target, tmp_path):
    if hint := target.dependencies.get_install_hint():
        skip_or_fail_missing(f"a dependency of {target.name}", f"it: {hint}")
    path = tmp_path / f"model{target.suffixes[0]}"
    export_model(ModelFile(build_clipping_program(126)), path)
    assert verify(build_clipping_program(126), path).equal
    assert not verify(build_clipping_program(127), path).equal
