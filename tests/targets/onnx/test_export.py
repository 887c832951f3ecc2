import json
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from hwrc.errors import LimitError, ToolError, UnsupportedModelError
from hwrc.program import Dense, MatMul, ModelFile, Output, Pool
from hwrc.targets.onnx import OnnxModel, export_onnx
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES, INT8
from tests.targets.onnx.cases import ONNX_CASES

CASES_BY_NAME = {case.name: case for case in CASES + ONNX_CASES}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def iterate_graphs(graph):
    yield graph
    for node in graph.node:
        yield from (attribute.g for attribute in node.attribute if attribute.name == "body")


def load_optimized_graphs(program, path):
    """Return the graphs that onnxruntime runs, with packed and structured weights expanded."""
    export_onnx(ModelFile(program), path)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    onnxruntime.InferenceSession(path, options)
    return list(iterate_graphs(onnx.load(options.optimized_model_filepath).graph))


def test_int8_weights_cannot_saturate_kernels_without_vnni(path):
    """The saturation does not occur with VNNI, so this inspects the weights of each kernel."""
    kernel_counts = Counter()
    for case in CASES_BY_NAME.values():
        for graph in load_optimized_graphs(case.program, path):
            constants = {c.name: onnx.numpy_helper.to_array(c) for c in graph.initializer}
            for node in graph.node:
                if weight_index := {"MatMulInteger": 1, "QLinearConv": 3}.get(node.op_type):
                    weights = constants[node.input[weight_index]]
                    kernel_counts[node.op_type, weights.dtype.name] += 1
                    magnitudes = np.abs(weights.astype(int))
                    # A matrix product adds neighbours. A convolution may pair any two weights.
                    paired = (
                        np.roll(magnitudes, 1, 0) if node.op_type == "MatMulInteger" else magnitudes
                    )
                    assert weights.dtype == np.uint8 or (magnitudes + paired).max() <= 128
                else:
                    assert node.op_type not in ("MatMulNBits", "QLinearMatMul", "QGemm")
    assert len(kernel_counts) == 4


@pytest.mark.parametrize("name", ["vir-grid", "vir-grid-with-unsigned-drive"])
def test_vir_grid_runs_on_fused_kernels(name, path):
    (graph,) = load_optimized_graphs(CASES_BY_NAME[name].program, path)
    op_counts = Counter(node.op_type for node in graph.node)
    assert op_counts["QLinearConv"] >= 4 + 4 + 2 + 2
    assert not op_counts.keys() & {"Conv", "Transpose", "DequantizeLinear"}


def test_image_export_has_documented_ports_and_labels(path):
    program = CASES_BY_NAME["like-vir-grid"].program
    labels = ('a "b"', "*/\n", "<i>", "é")
    program = type(program)(program.input, program.nodes, Output.from_labels(labels, 0.5))
    export_onnx(ModelFile(program), path)
    assert {node.domain for g in iterate_graphs(onnx.load(path).graph) for node in g.node} == {""}
    session = onnxruntime.InferenceSession(path)
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    assert ports == [
        ("input", "tensor(uint8)", ["batch", 8, 6, 3]),
        ("scores", "tensor(float)", ["batch", 4]),
        ("integers", "tensor(int64)", ["batch", 4]),
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == list(labels)


def test_streaming_export_has_state_inputs_and_outputs(path):
    export_onnx(ModelFile(CASES_BY_NAME["scan-ring"].program), path, streaming=True)
    session = onnxruntime.InferenceSession(path)
    assert [(p.name, p.shape) for p in session.get_inputs() + session.get_outputs()] == [
        ("input", ["batch", "time", 2]),
        ("state.scan.register", ["batch", 10]),
        ("scores", ["batch", "time", 10]),
        ("integers", ["batch", "time", 10]),
        ("next_state.scan.register", ["batch", 10]),
    ]


def test_streaming_export_rejects_image_model(path):
    with pytest.raises(UnsupportedModelError, match="only a series model can stream"):
        export_onnx(ModelFile(CASES_BY_NAME["like-vir"].program), path, streaming=True)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", ["vir-grid", "like-vir", "like-audio"])
def test_export_accepts_any_batch_size_and_is_stateless(name, path):
    case = CASES_BY_NAME[name]
    export_onnx(ModelFile(case.program), path)
    model = OnnxModel(path, threads=1)
    for rows in ([0], [1, 0, 1, 1, 0], [0]):
        np.testing.assert_array_equal(model.integers(case.raw[rows]), case.expected[rows])


def test_export_is_deterministic(path):
    file, other = ModelFile(CASES_BY_NAME["like-audio"].program), path.with_name("other.onnx")
    export_onnx(file, path)
    export_onnx(file, other)
    assert path.read_bytes() == other.read_bytes()


@pytest.mark.parametrize(
    ("structure", "max_weight"),
    [("dense", 1), ("dense", 7), ("dense", 32767), ("sparse", 7), ("sign", 1), ("ring", 127),
     ("hadamard", 3), ("cosine", 127)],
)  # fmt: skip
def test_stored_weights_are_no_larger_than_in_program(structure, max_weight, path):
    builder = CaseBuilder.for_series(np.random.default_rng(2), 512, steps=2, batch=1)
    builder.add_matmul(512, structure, max_weight, bias=False).append_op(
        MatMul(Dense(np.ones((1, 512), int)))
    )
    program = builder.build_case("").program
    model = ModelFile(program)
    export_onnx(model, path)
    constants = sum(tensor.ByteSize() for tensor in onnx.load(path).graph.initializer)
    port_bytes = 2 * 4 * 512
    assert constants < program.nodes[0].op.weight.nbytes + port_bytes + 3000


def test_series_longer_than_max_steps_is_rejected(path):
    builder = (
        CaseBuilder.for_series(np.random.default_rng(0), steps=9).add_matmul(2).add_rescale(INT8)
    )
    case = builder.append_op(Pool("mean", max_steps=8)).build_case("")
    export_onnx(ModelFile(case.program), path, streaming=True)
    model = OnnxModel(path)
    _, state = model.advance(case.raw[:, :8])
    with pytest.raises(ToolError, match="longer_than_max_steps"):
        model.advance(case.raw[:, 8:], state)
    with pytest.raises(LimitError, match=r"9 steps .* at most 8"):
        model.integers(case.raw)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", ["scan-ring", "scan-16-bit-ring", "like-audio"])
def test_bare_runtime_rejects_nan_and_saturates_infinity(name, streaming, path):
    case = CASES_BY_NAME[name]
    export_onnx(ModelFile(case.program), path, streaming=streaming)
    session = onnxruntime.InferenceSession(path)
    raw = case.raw.copy()
    feeds = {"input": raw}
    for state in session.get_inputs()[1:]:
        feeds[state.name] = np.zeros((len(raw), state.shape[1]), np.int64)
    raw[0, :2, 0] = -1e30, 1e30
    expected = case.program.reference(raw)
    raw[0, :2, 0] = -np.inf, np.inf
    np.testing.assert_array_equal(session.run(["integers"], feeds)[0], expected)
    raw[-1, -1, -1] = np.nan
    with pytest.raises(InvalidArgument, match="input_contains_nan"):
        session.run(["integers"], feeds)


def test_qlinearadd_never_rounds(path):
    """Its NEON kernel rounds ties away from zero, so no input may have a finer scale."""
    scale_ratios = []
    for case in CASES_BY_NAME.values():
        for graph in load_optimized_graphs(case.program, path):
            constants = {c.name: onnx.numpy_helper.to_array(c) for c in graph.initializer}
            for node in graph.node:
                if node.op_type == "QLinearAdd":
                    first, second, output = (constants[node.input[index]] for index in (1, 4, 6))
                    scale_ratios += [first / output, second / output]
    assert min(scale_ratios) == 1
