import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.samples import Samples
from hwrc.errors import LimitError, ModelFileError, ToolError, UnsupportedOpError
from hwrc.program import (
    Concat,
    Latest,
    ModelFile,
    Multiply,
    Output,
    Pool,
    Range,
    Rescale,
    Scan,
    SlidingPool,
)
from hwrc.settings.signals import SignalSettings
from hwrc.targets.verify import verify
from hwrc.targets.verilog import simulators
from hwrc.targets.verilog.design import build_core
from hwrc.targets.verilog.export import export_verilog
from hwrc.targets.verilog.simulation import run_design, simulate_design
from hwrc.targets.verilog.target import SHAPES
from tests.targets.verilog.helpers import (
    assert_lint_clean,
    build_classifier,
    build_regressor,
    build_ring_and_sign_case,
    create_builder,
    export_case,
)
from tests.toolchain import require_tool

pytestmark = pytest.mark.toolchain
parametrize_shapes = pytest.mark.parametrize("shape", SHAPES)


@pytest.fixture(autouse=True)
def require_icarus():
    require_tool("iverilog", "iverilog")


def generate_sequences(lengths, channels=2):
    rng = np.random.default_rng(1)
    return [rng.integers(-128, 128, (length, channels)) for length in lengths]


def assert_matches_reference(result, program, inputs):
    for x, output in zip(inputs, result.outputs, strict=True):
        np.testing.assert_array_equal(output.ravel(), program.reference(x[None]).ravel())


def replace_in_file(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


@parametrize_shapes
@pytest.mark.parametrize("build_case", [build_classifier, build_regressor])
def test_sequences_of_unequal_length_match_under_stalls_and_resets(build_case, shape, tmp_path):
    case, inputs = build_case(), generate_sequences([5, 1, 1, 2, 9, 1, 3, 4, 1, 1, 6, 2] * 2)
    result = simulate_design(export_case(case, tmp_path, shape), case.program, inputs)
    assert_matches_reference(result, case.program, inputs)
    assert int(re.search(r"(\d+) resets", result.log)[1]) >= 3


def test_verilator_matches_reference(tmp_path):
    require_tool("verilator", "verilator")
    case, inputs = build_classifier(), generate_sequences(range(1, 30))
    result = simulate_design(
        export_case(case, tmp_path), case.program, inputs, simulator="verilator"
    )
    assert_matches_reference(result, case.program, inputs)


@parametrize_shapes
@pytest.mark.parametrize("build_case", [build_classifier, build_regressor])
def test_stated_clock_counts_match_simulation(build_case, shape, tmp_path):
    case = build_case()
    path, core = export_case(case, tmp_path, shape), build_core(case.program, shape)

    def count_clocks(*lengths):
        log = simulate_design(path, case.program, generate_sequences(lengths), has_stalls=False).log
        return int(re.search(r"(\d+) clocks", log)[1])

    assert count_clocks(9) - count_clocks(4) == 5 * core.clocks_per_sample
    assert count_clocks(4, 4) - count_clocks(8) == core.clocks_per_sequence
    assert (core.clocks_per_sample == 1) == (shape == "unrolled")


@parametrize_shapes
def test_ring_and_sign_weights_match_reference(shape, tmp_path):
    case = build_ring_and_sign_case()
    actual = run_design(export_case(case, tmp_path, shape), case.program, case.raw)
    np.testing.assert_array_equal(actual, case.expected)


@parametrize_shapes
def test_fast_hadamard_transform_matches_reference(shape, tmp_path):
    case = (
        create_builder(40, steps=3, batch=1)
        .add_matmul(33, "hadamard")
        .add_scan("hadamard")
        .build_case("fast")
    )
    path = export_case(case, tmp_path, shape)
    np.testing.assert_array_equal(run_design(path, case.program, case.raw), case.expected)


@pytest.mark.parametrize(
    "bounds", [Range.signed(3), Range.signed(8), Range(-127, 127), Range(0, 7), Range(0, 1000)]
)
def test_squarer_matches_reference_on_every_input(bounds, tmp_path):
    builder = create_builder(1, bits=12).append_op(Rescale(0, bounds))
    builder.raw = np.arange(bounds.low, bounds.high + 1, dtype=np.float32)[None, :, None]
    builder.add(Multiply(), builder.last_value, builder.last_value)
    case = builder.append_op(Rescale(3, Range.signed(24))).build_case("squares")
    path = export_case(case, tmp_path, "unrolled")
    np.testing.assert_array_equal(run_design(path, case.program, case.raw), case.expected)


@parametrize_shapes
def test_sequence_past_max_steps_sets_overflow(shape, tmp_path):
    short, long = (
        create_builder().append_op(Pool("mean", 1, limit)).build_case("mean") for limit in (7, 8)
    )
    path, full_scale = export_case(short, tmp_path, shape), [np.full((7, 2), [127, -128])] * 2
    assert_matches_reference(
        simulate_design(path, short.program, full_scale), short.program, full_scale
    )
    with pytest.raises(ToolError, match="too long"):
        simulate_design(path, long.program, generate_sequences([8]))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "esn"},
        {"model": "r2sp"},
        {"model": "r2sp", "prune": 5, "squares": True, "layers": 2, "topology": "jumps"},
        {"model": "esn", "front_end": "octaves", "topology": "vir", "activation": "relu"},
    ],
    ids=str,
)
@pytest.mark.parametrize("per_step", [False, True])
def test_trained_model_matches_in_both_shapes(settings, per_step, tmp_path):
    from hwrc.training.signals import fit_signals

    inputs = [(x / 50).astype(np.float32) for x in generate_sequences([20] * 12)]
    if per_step:
        samples = Samples(inputs, [np.roll(x, 1, 0)[:, :1] ** 2 for x in inputs])
    else:
        samples = Samples(inputs, np.arange(12) % 2, ("even", "odd"))
    file = fit_signals(samples, SignalSettings(units=9, tune=False, **settings), "cpu").file
    for shape in SHAPES:
        export_verilog(file, tmp_path / "model.v", shape=shape)
        assert verify(file.program, tmp_path / "model.v", [x[:6] for x in inputs[:2]]).equal


def test_standalone_bench_fails_on_wrong_expected_value(tmp_path):
    def run_bench():
        subprocess.run(["iverilog", "model_tb.v", "model.v"], cwd=tmp_path, check=True)
        return subprocess.run(["vvp", "a.out"], cwd=tmp_path, capture_output=True, text=True)

    export_case(build_classifier(), tmp_path)
    assert run_bench().stdout.startswith("PASS")
    replace_in_file(tmp_path / "model_expected.txt", r"\d+\n$", "12345678\n")
    failed = run_bench()
    assert failed.returncode != 0
    assert "Sequence 3" in failed.stdout


def test_special_characters_in_names_and_labels_pass_every_tool(tmp_path):
    require_tool("yosys", "yosys")
    labels = "*/ wrong /*", "/* synthesis translate_off */", "`define x\n`include <y> \\"
    program = replace(build_classifier().program, output=Output.from_labels(labels, 1))
    name = "é電 `x $(y); %d.v"
    export_verilog(ModelFile(program, labels[0]), tmp_path / name)
    shutil.copy(tmp_path / name, tmp_path / "plain.v")
    assert_lint_clean(tmp_path / "plain.v")
    subprocess.run(["yosys", "-q", "plain.v"], cwd=tmp_path, check=True)
    bench = (tmp_path / name.replace(".v", "_tb.v")).read_text("utf-8")
    command = re.search(r"\$ (iverilog .*)", bench)[1]
    assert subprocess.check_output(command, shell=True, cwd=tmp_path).startswith(b"PASS")


def test_simulation_rejects_too_many_clocks(tmp_path, monkeypatch):
    for name, spec in simulators.SIMULATORS.items():
        monkeypatch.setitem(simulators.SIMULATORS, name, replace(spec, max_clocks=1000))
    case = build_regressor()
    with pytest.raises(LimitError, match=r"100,000 samples take .* 1,000; verify on less data"):
        simulate_design(export_case(case, tmp_path), case.program, generate_sequences([100_000]))


def test_verify_detects_edited_weight_on_disk(tmp_path):
    case = build_regressor()
    path = export_case(case, tmp_path)
    for name in (path, tmp_path, tmp_path / "model_tb.v"):
        assert verify(case.program, name, case.raw).equal
    replace_in_file(path, r"(weight_memory\[0\] = \d+'h)\w+", r"\g<1>01")
    assert verify(case.program, path, case.raw).difference.sample == 0


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"assign advance = .*;", "assign advance = 1;", "changed before it was accepted"),
        (r"assign in_ready = .*;", "assign in_ready = 0;", "no beat was transferred"),
        (r"endmodule", "", "cannot build it"),
    ],
)
def test_broken_handshake_or_syntax_raises_tool_error(pattern, replacement, message, tmp_path):
    case = build_regressor()
    replace_in_file(path := export_case(case, tmp_path, "unrolled"), pattern, replacement)
    with pytest.raises(ToolError, match=message):
        run_design(path, case.program, case.raw)


def test_design_that_ignores_reset_fails_the_bench(tmp_path):
    case = build_regressor()
    path = export_case(case, tmp_path)
    path.write_text(path.read_text().replace("if (rst)", "if (0)"))
    with pytest.raises(ToolError, match="its test bench stopped"):
        run_design(path, case.program, case.raw)


def test_simulation_rejects_another_model_or_missing_bench(tmp_path):
    path, other = export_case(build_regressor(), tmp_path), build_ring_and_sign_case()
    with pytest.raises(ToolError, match="other input channels"):
        run_design(path, other.program, other.raw)
    (tmp_path / "model_tb.v").unlink()
    with pytest.raises(ModelFileError, match=r"model_tb\.v: no such file"):
        run_design(path, other.program, other.raw)


def test_design_that_never_settles_hits_the_timeout(tmp_path, monkeypatch):
    """A zero-delay loop stops simulated time, so the bench's own timeout cannot fire."""
    monkeypatch.setattr(simulators, "DEFAULT_TIMEOUT_SECONDS", 1)
    case = build_regressor()
    path = export_case(case, tmp_path)
    replace_in_file(path, "endmodule", "reg spin = 0; initial forever spin = !spin;\nendmodule")
    with pytest.raises(ToolError, match=r"model\.v: .* vvp exceeded its timeout"):
        run_design(path, case.program, case.raw)


@pytest.mark.parametrize("name", ["unused", "sample", "result", "signed", "module", "table"])
def test_node_name_does_not_affect_the_result(name, tmp_path):
    case = build_regressor()
    nodes = [replace(n, name=name) if isinstance(n.op, Scan) else n for n in case.program.nodes]
    program = replace(case.program, nodes=tuple(nodes))
    path = export_case(replace(case, program=program), tmp_path, "unrolled")
    np.testing.assert_array_equal(run_design(path, program, case.raw), case.expected)


@parametrize_shapes
@pytest.mark.parametrize("kind", ["sum", "max"])
def test_nested_sliding_pools_give_a_result_after_each_hop_and_at_the_end(kind, shape, tmp_path):
    builder = create_builder().append_op(SlidingPool("max", 3, 2))
    windows = builder.append_op(SlidingPool(kind, 5, 2)).build_case("windows").program
    case = builder.append_op(Latest()).build_case("latest")
    inputs = generate_sequences([3, 4, 61, 8, 1, 14])
    result = simulate_design(export_case(case, tmp_path, shape), case.program, inputs)
    for x, output in zip(inputs, result.outputs, strict=True):
        assert len(output) == -(-len(x) // 4)
        np.testing.assert_array_equal(output[: len(x) // 4], windows.reference(x[None])[0])
        np.testing.assert_array_equal(output[-1], case.program.reference(x[None])[0])


@parametrize_shapes
def test_latest_window_combines_with_a_sequence_mean(shape, tmp_path):
    builder = create_builder(steps=11).append_op(SlidingPool("sum", 4, 3)).append_op(Latest())
    builder.add(Concat(), builder.add_matmul(2).last_value, builder.add(Pool("mean"), 0))
    case = builder.build_case("mixed")
    path = export_case(case, tmp_path, shape)
    np.testing.assert_array_equal(run_design(path, case.program, case.raw), case.expected)


def test_scan_after_a_hop_is_rejected(tmp_path):
    case = create_builder().append_op(SlidingPool("max", 2, 2)).add_scan().build_case("slow scan")
    with pytest.raises(UnsupportedOpError, match=r"op Scan .* after a SlidingPool"):
        export_case(case, tmp_path)


def test_wrong_earlier_window_is_reported_though_the_last_is_right(tmp_path):
    short, long = (
        create_builder()
        .append_op(SlidingPool("max", window, 2))
        .append_op(Latest())
        .build_case("max")
        for window in (2, 4)
    )
    raw = np.float32([9, 9, 1, 1, 20, 20])[None, :, None].repeat(2, axis=2)
    with pytest.raises(
        ToolError, match="sample 0, hop 1, output 0: the model gives 9 and the export 1"
    ):
        run_design(export_case(short, tmp_path), long.program, raw)
