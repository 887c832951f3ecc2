import numpy as np
import onnx.parser
import pytest

from hwrc.errors import ToolError
from hwrc.footprint.measurement.isolated import measure_in_subprocess
from hwrc.footprint.measurement.runners import BenchmarkJob
from tests.footprint.helpers import save_matmul_graph

MIB = 1 << 20


def measure_onnx_file(path, size):
    job = BenchmarkJob("onnxruntime-cpu", "float32", 1, path)
    return measure_in_subprocess(job, [np.zeros((1, size), np.float32)])


def test_ram_includes_weights_and_excludes_parent_process():
    parent_allocation = np.ones(400 * MIB, np.uint8)
    save_matmul_graph("large.onnx", 2048)
    fields = measure_onnx_file("large.onnx", 2048)
    assert 16 * MIB <= fields["ram_bytes"] < fields["process_bytes"] < parent_allocation.size


def test_ram_includes_output_that_is_freed_before_exit():
    text = (
        '<ir_version: 8, opset_import: ["": 13]> g (float[1, 1] x) => (float[4096, 8192] y)'
        "<int64[2] shape = {4096, 8192}> {y = Expand(x, shape)}"
    )
    onnx.save(onnx.parser.parse_model(text), "expand.onnx")
    assert measure_onnx_file("expand.onnx", 1)["ram_bytes"] >= 128 * MIB


def test_worker_failure_raises_tool_error_with_cause():
    with pytest.raises(ToolError, match=r"status 1: .*missing\.onnx"):
        measure_onnx_file("missing.onnx", 1)
