"""Each ONNX runtime returns the reference integers, within the limits in docs/targets.md."""

import platform
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings

from hwrc.program import Frames, LayerNorm, ModelFile, Scan, SlidingPool
from hwrc.program.ops.spectrum import LogSpectrum
from hwrc.targets.onnx import RUNTIMES, OnnxModel, export_onnx, fused
from hwrc.targets.onnx.arm64 import CORES
from hwrc.targets.onnx.runtimes import open_python_session
from hwrc.targets.verify import verify
from tests.conformance.cases import CASES
from tests.conformance.strategies import random_cases
from tests.targets.onnx.arm64 import require_arm64_python
from tests.targets.onnx.cases import ONNX_CASES
from tests.toolchain import require_module, require_tool, skip_or_fail_missing

ALL_CASES = CASES + ONNX_CASES
CASES_BY_NAME = {case.name: case for case in ALL_CASES}
SERIES_CASES = [case for case in ALL_CASES if case.is_series]
CHUNKING_CASES = [
    case for case in CASES if re.match("like|sliding|frames|pool-series|scan-with", case.name)
]
MAX_EXACT_BITS = {"openvino": 24, "tract": 48}
CHUNK_SIZE_SETTING = "hwrc.targets.onnx.model._MAX_CHUNK_ELEMENTS"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


@pytest.fixture(scope="module", params=[name for name in RUNTIMES if name != "onnxruntime"])
def runtime(request):
    if request.param == "web":
        require_tool("node", "nodejs")
        if subprocess.run(["node", "-p", "require.resolve('onnxruntime-web')"]).returncode:
            skip_or_fail_missing(
                "onnxruntime-web", "it with `npm install --no-save onnxruntime-web`"
            )
    elif request.param in CORES:
        require_arm64_python(request.param)
    elif request.param != "reference":
        require_module(request.param, request.param)
    return request.param


def export_and_load(case, path, runtime="onnxruntime", streaming=False):
    export_onnx(ModelFile(case.program), path, streaming=streaming)
    return OnnxModel(path, runtime, threads=1)


def get_max_magnitude(program):
    """Return the largest magnitude of any tensor, or of any sum or product inside an op."""
    magnitudes = [tensor.range.max_magnitude for tensor in program.types]
    for node in program.nodes:
        op, input_type = node.op, program.get_input_types(node)[0]
        if isinstance(op, Scan):
            magnitudes.append(op.get_sum_range(input_type.range).max_magnitude)
            if op.leak is not None:
                magnitudes.append(2 * op.register_range.max_magnitude * int(op.leak.max()))
        elif isinstance(op, LogSpectrum):
            magnitudes.append(1 << 46)
        elif isinstance(op, LayerNorm):
            magnitudes.append((input_type.channels * input_type.range.max_magnitude) ** 2)
    return max(magnitudes)


def select_supported_cases(candidates, runtime, is_streaming=False):
    """Return the cases that `runtime` is documented to run exactly, which must be most of them."""

    def is_supported(case):
        has_hops = any(isinstance(node.op, Frames | SlidingPool) for node in case.program.nodes)
        if is_streaming and (case.raw.shape[1] == 1 or (has_hops and runtime == "tract")):
            return False
        return get_max_magnitude(case.program) <= 1 << MAX_EXACT_BITS.get(runtime, 61)

    selected = [case for case in candidates if is_supported(case)]
    assert len(selected) > len(candidates) / 2
    return selected


def assert_batch_matches_reference(case, path, runtime="onnxruntime"):
    model = export_and_load(case, path, runtime)
    np.testing.assert_array_equal(model.integers(case.raw), case.expected, str(case), strict=True)
    scores = case.program.output.dequantize(case.expected)
    np.testing.assert_allclose(model.scores(case.raw), scores, 1e-6, 1e-6, err_msg=str(case))


def assert_stream_matches_reference(case, path, split_indices, runtime="onnxruntime"):
    model, program = export_and_load(case, path, runtime, streaming=True), case.program
    state = expected_state = None
    for chunk in np.split(case.raw, split_indices, axis=1):
        integers, state = model.advance(chunk, state)
        values, expected_state = program.trace(program.input.quantize(chunk), expected_state)
        np.testing.assert_array_equal(integers, values[-1], str(case), strict=True)
        np.testing.assert_equal(state, expected_state, str(case))


@pytest.mark.parametrize("case", ALL_CASES, ids=repr)
def test_export_is_valid_and_matches_reference(case, path):
    assert_batch_matches_reference(case, path)
    onnx.checker.check_model(path, full_check=True)


@pytest.mark.parametrize("case", SERIES_CASES, ids=repr)
def test_streaming_matches_reference_for_any_chunk_length(case, path):
    assert_stream_matches_reference(case, path, [0, 1, 1, 4])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("case", CHUNKING_CASES, ids=repr)
def test_automatic_chunking_matches_reference(case, streaming, path, monkeypatch):
    model = export_and_load(case, path, streaming=streaming and case.is_series)
    for step_count in (1, 5, 2 * case.raw.shape[1]):
        monkeypatch.setattr(
            CHUNK_SIZE_SETTING, step_count * case.program.chunk_plan.max_step_elements
        )
        np.testing.assert_array_equal(model.integers(case.raw), case.expected, strict=True)


@settings(max_examples=150)
@given(random_cases())
def test_random_program_matches_reference(path, case):
    assert_batch_matches_reference(case, path)


@settings(max_examples=60)
@given(random_cases(series=True))
def test_random_streaming_program_matches_reference(path, case):
    assert_stream_matches_reference(case, path, [1, 1, 4])


@pytest.mark.toolchain
def test_other_runtime_matches_reference(runtime, path):
    for case in select_supported_cases(ALL_CASES, runtime):
        assert_batch_matches_reference(case, path, runtime)


@pytest.mark.toolchain
def test_other_runtime_matches_reference_when_streaming(runtime, path):
    for case in select_supported_cases(SERIES_CASES, runtime, is_streaming=True):
        assert_stream_matches_reference(case, path, [1], runtime)


@pytest.mark.toolchain
def test_other_runtime_matches_reference_with_automatic_chunking(runtime, path, monkeypatch):
    for case in select_supported_cases(CHUNKING_CASES, runtime):
        monkeypatch.setattr(CHUNK_SIZE_SETTING, 16 * case.program.chunk_plan.max_step_elements)
        integers = export_and_load(case, path, runtime).integers(case.raw)
        np.testing.assert_array_equal(integers, case.expected, str(case), strict=True)


@pytest.mark.toolchain
def test_verify_reports_openvino_difference_beyond_24_bits(path):
    require_module("openvino", "openvino")
    program = CASES_BY_NAME["sums-past-32-bits"].program
    export_onnx(ModelFile(program), path)
    assert not verify(program, path, runtime="openvino").equal


@pytest.mark.toolchain
def test_verify_on_arm64_detects_ties_rounded_by_qlinearadd(path, monkeypatch):
    """The control for the ARM64 tests: a graph that is exact on x86 only must fail there."""
    require_arm64_python("arm64")

    def emit_qlinearadd(context, *arguments):
        return fused.emit_elementwise(context.graph, "Add", context.inputs, *arguments)

    monkeypatch.setattr(fused, "_emit_rescaled_sum", emit_qlinearadd)
    program = CASES_BY_NAME["sum-of-bytes-with-ties"].program
    export_onnx(ModelFile(program), path)
    assert verify(program, path, runtime="reference").equal
    assert not verify(program, path, runtime="arm64").equal


@pytest.mark.toolchain
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 kernels saturate")
def test_x86_without_vnni_matches_reference(path, monkeypatch):
    require_tool("qemu-x86_64", "qemu-user")

    def matches_reference(case):
        export_onnx(ModelFile(case.program), path)
        session = open_python_session(["qemu-x86_64", "-cpu", "Haswell", sys.executable], path, "")
        return np.array_equal(session.run({"input": case.raw})[1], case.expected)

    selected = [case for case in ALL_CASES if re.search("full-scale|vir|even|of-bytes", case.name)]
    assert len(selected) > 20
    assert [case for case in selected if not matches_reference(case)] == []
    # The control: the same kernels saturate on full-range int8 weights.
    monkeypatch.setattr("hwrc.targets.onnx.products.choose_byte_dtype", lambda weight: np.int8)
    assert not matches_reference(CASES_BY_NAME["full-scale-sums-127"])
