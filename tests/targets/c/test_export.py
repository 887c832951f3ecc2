"""The public interface of the exported C files."""

import dataclasses
import subprocess

import numpy as np
import pytest

from hwrc.errors import LimitError, ModelFileError, OutputPathError, ToolError
from hwrc.program import ModelFile, Output, Pool, Range, Rescale, SeriesInput
from hwrc.targets.c import HostModel, export_c, run_exported
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES
from tests.targets.c.support import (
    FAST_PATH_CASES,
    INT8,
    STRICT_FLAGS,
    assert_exact_on_host,
    get_gcc_toolchain,
    replace_in_file,
    run_main,
)
from tests.toolchain import require_tool

CASES_BY_NAME = {case.name: case for case in CASES}
AUDIO, GRID, SERIES = (
    CASES_BY_NAME["like-audio"],
    CASES_BY_NAME["like-vir-grid"],
    CASES_BY_NAME["like-r2sp"],
)
SPECIAL_NAMES = (
    'say "hi"',
    "*/ x /*",
    "two\nlines",
    "<b>&amp;</b>",
    "??/",
    "back\\",
    "é1 數",
    "{{ 1 }}%s",
)


def test_multiple_exports_link_into_cpp_program_and_pass_self_tests(tmp_path):
    models = {"kws": AUDIO, "test": GRID, "2 Fast": SERIES, "é電": SERIES}
    for name, case in models.items():
        export_c(ModelFile(case.program), tmp_path / f"{name}.c")
    body = "".join(
        f'{{ static {p}_state s; printf("%d %d ", {p}_self_test(&s), '
        f"sizeof s == {p.upper()}_STATE_BYTES); }}"
        for p in ("kws", "test", "model_2_fast", "eu96fb")
    )
    assert run_main(tmp_path, body, *(f"{n}.h" for n in models), compiler="g++") == "0 1 " * 4


@pytest.mark.parametrize("case", [AUDIO, GRID, SERIES], ids=repr)
def test_self_test_detects_modified_kernel(case, tmp_path):
    export_c(ModelFile(case.program), tmp_path / "m.c")
    replace_in_file(tmp_path / "m.c", "+ ((x >> shift) & 1)) >> shift", ") >> shift << 1")
    replace_in_file(tmp_path / "m.c", "return (x + (((int", "return (x / 3 + (((int")
    assert int(run_main(tmp_path, 'static m_state s; printf("%d", m_self_test(&s));', "m.h")) > 0


def test_special_characters_in_names_are_escaped(tmp_path):
    builder = CaseBuilder.for_series(np.random.default_rng(0), len(SPECIAL_NAMES)).append_op(
        Pool("max")
    )
    builder.input = dataclasses.replace(builder.input, names=SPECIAL_NAMES)
    export_c(
        ModelFile(builder.finish(Output.from_labels(SPECIAL_NAMES, 1)), SPECIAL_NAMES[1]),
        tmp_path / "m.c",
    )
    body = 'for (int i = 0; i < 8; i++) printf("%s|%s|", m_labels[i], m_input_names[i]);'
    output = run_main(tmp_path, body + 'printf("%s", M_MODEL);', "m.h")
    assert output == "".join(f"{text}|{text}|" for text in SPECIAL_NAMES) + SPECIAL_NAMES[1]


def test_c_keywords_compile_as_node_names(tmp_path):
    builder = CaseBuilder.for_series(np.random.default_rng(0))
    for name in ("int", "i", "state", "NULL"):
        builder.add(Rescale(1, INT8), builder.last_value, name=name)
    assert_exact_on_host(builder.build_case("keywords"), tmp_path, get_gcc_toolchain())


def test_series_functions_reject_nan_count_clipping_and_enforce_max_steps(tmp_path):
    builder = CaseBuilder.for_series(np.random.default_rng(0), 2, bits=6).append_op(
        Pool("mean", max_steps=2)
    )
    export_c(ModelFile(builder.finish(Output.from_labels(("a", "b"), 0.5))), tmp_path / "m.c")
    body = """
        m_state s; m_input x[2], too_large[2] = {100, 0}; m_output y[2]; float scores[2];
        const float with_nan[2] = {0, NAN}, clipping[2] = {-1e9f, 2.5f};
        printf("%d ", m_quantize(with_nan, x));
        printf("%d ", m_quantize(clipping, x));
        m_init(&s); m_step(&s, x); m_init(&s);
        for (int t = 0; t < 3; t++) printf("%d ", m_step(&s, t ? x : too_large));
        m_predict(&s, y); m_dequantize(y, scores);
        printf("%g %g %s", scores[0], scores[1], m_labels[m_classify(y)]);
    """
    assert run_main(tmp_path, body, "m.h") == "-1 1 1 1 -1 0 0.5 b"


def build_model_with_input(port):
    builder = CaseBuilder.for_series(np.random.default_rng(0), port.channels, bits=port.range.bits)
    return ModelFile(
        dataclasses.replace(builder.append_op(Pool("max")).build_case("m").program, input=port)
    )


@pytest.mark.parametrize("bits", [8, 16])
def test_quantize_counts_matches_float_quantize(bits, tmp_path):
    """Covers all 18-bit counts and a geometric sample of larger ones, including ties."""
    offsets, exponents = [2048, -1023, 4.5, -0.25, 9e6, 1], [-8, -1, 3, 2, 0, 23]
    port = SeriesInput(np.array(offsets), np.array(exponents), Range.signed(bits))
    export_c(build_model_with_input(port), tmp_path / "m.c")
    body = """
        int mismatch_count = 0, unclipped_count = 0;
        for (long long size = 0; size <= INT32_MAX; size += 1 + (size >> 17)) {
            for (int sign = -1; sign <= 1; sign += 2) {
                int32_t counts[6]; float values[6]; m_input a[6], b[6];
                for (int i = 0; i < 6; i++) values[i] = (float)(counts[i] = (int32_t)(sign * size));
                const int clipped = m_quantize_counts(counts, a);
                mismatch_count += clipped != m_quantize(values, b);
                unclipped_count += 6 - clipped;
                for (int i = 0; i < 6; i++) mismatch_count += a[i] != b[i];
            }
        }
        printf("%d %d", mismatch_count, unclipped_count > 60000);
    """
    assert run_main(tmp_path, body, "m.h") == "0 1"


@pytest.mark.parametrize(("offset", "exponent"), [(0, 15), (0.3, 2), (0.5, -1), (0, -10)])
def test_quantize_counts_is_omitted_for_inexact_or_non_integer_scaling(offset, exponent, tmp_path):
    port = SeriesInput(np.array([offset]), np.array([exponent]), Range.signed(16))
    header, _ = export_c(build_model_with_input(port), tmp_path / "m.c")
    assert "counts" not in header.read_text()


def test_run_exported_accepts_no_float_header_in_directory_with_quotes(tmp_path):
    header, _ = export_c(ModelFile(SERIES.program), tmp_path / 'Bob\'s "new" (1)' / "m.c")
    replace_in_file(header, "/* #define HWRC_NO_FLOAT 1 */", "#define HWRC_NO_FLOAT 1")
    assert np.array_equal(
        run_exported(header, SERIES.program, SERIES.raw, get_gcc_toolchain()), SERIES.expected
    )


def test_export_rejects_weights_above_max_weight_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("hwrc.targets.c.export.MAX_WEIGHT_BYTES", 100)
    with pytest.raises(LimitError, match=r"at most 100.*--onnx"):
        export_c(ModelFile(GRID.program), tmp_path / "m.c")


def test_fast_math_does_not_change_quantization(tmp_path):
    assert_exact_on_host(
        CASES_BY_NAME["input-ties-and-clipping"], tmp_path, get_gcc_toolchain("-O2", "-ffast-math")
    )


def test_source_omits_unused_kernels(tmp_path):
    _, source = export_c(ModelFile(CASES_BY_NAME["scan-as-relu"].program), tmp_path / "m.c")
    assert not any(word in source.read_text() for word in ("hadamard", "FOR_EACH_ISA", "sparse"))


def test_export_to_directory_uses_its_name_and_is_deterministic(tmp_path):
    first = export_c(ModelFile(GRID.program), tmp_path / "digits")
    second = export_c(ModelFile(GRID.program), tmp_path / "digits.h")
    assert first == [tmp_path / "digits" / "digits.h", tmp_path / "digits" / "digits.c"]
    assert [path.read_text() for path in first] == [path.read_text() for path in second]


def test_export_rejects_file_name_with_quote_and_writes_nothing(tmp_path):
    with pytest.raises(OutputPathError, match="quotes"):
        export_c(ModelFile(GRID.program), tmp_path / 'a"b.c')
    assert not list(tmp_path.iterdir())


def test_run_exported_compiles_edited_files(tmp_path):
    header, source = export_c(ModelFile(GRID.program), tmp_path / "m.c")
    replace_in_file(source, "int best_index = 0;", "int best_index = nothing;")
    with pytest.raises(ToolError, match=r"m\.c: compilation failed.*nothing"):
        run_exported(header, GRID.program, GRID.raw, get_gcc_toolchain())
    replace_in_file(source, "int best_index = nothing;", "int best_index = 0;")
    replace_in_file(source, "y[i] = (int32_t)", "y[i] = 1 + (int32_t)")
    assert np.array_equal(
        run_exported(tmp_path, GRID.program, GRID.raw, get_gcc_toolchain()), GRID.expected + 1
    )


def test_run_exported_rejects_mismatched_or_missing_files(tmp_path):
    header, source = export_c(ModelFile(GRID.program), tmp_path / "m.c")
    with pytest.raises(ModelFileError, match="INPUT_SIZE is 144 and the model has 1"):
        run_exported(source, AUDIO.program, AUDIO.raw)
    original_header = header.read_text()
    export_c(ModelFile(GRID.program, "another"), source)
    header.write_text(original_header)
    with pytest.raises(ToolError, match="different export"):
        run_exported(source, GRID.program, GRID.raw, get_gcc_toolchain())
    header.unlink()
    with pytest.raises(ModelFileError, match=r"m\.h: no such file"):
        run_exported(source, GRID.program, GRID.raw)


def test_host_model_returns_same_result_on_second_call():
    require_tool("cc", "gcc")
    call = HostModel(ModelFile(SERIES.program)).prepare(SERIES.raw)
    call()
    assert np.array_equal(call(), SERIES.expected)


@pytest.mark.toolchain
@pytest.mark.parametrize("case", [AUDIO, GRID], ids=repr)
def test_source_compiles_as_cpp(case, tmp_path):
    require_tool("g++", "g++")
    _, source = export_c(ModelFile(case.program), tmp_path / "m.c")
    subprocess.run(["g++", "-x", "c++", "-O2", *STRICT_FLAGS, "-fsyntax-only", source], check=True)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "target",
    [
        "riscv32-none-elf -march=rv32imc",
        "arm-none-eabi -mcpu=cortex-m0",
        "arm-none-eabi -mcpu=cortex-m4",
        "arm-none-eabi -mcpu=cortex-m33",
    ],
)
def test_clang_compiles_export_for_microcontrollers(target, tmp_path):
    require_tool("clang", "clang")
    for case in FAST_PATH_CASES:
        export_c(ModelFile(case.program), tmp_path / "m.c")
        flags = f"--target={target} -ffreestanding -Os -Wundef -c m.c".split()
        subprocess.run(["clang", *STRICT_FLAGS, *flags], cwd=tmp_path, check=True)


@pytest.mark.toolchain
def test_avr_build_fails_with_32_bit_requirement(tmp_path):
    require_tool("clang", "clang")
    _, source = export_c(ModelFile(SERIES.program), tmp_path / "m.c")
    command = ["clang", "--target=avr", "-ffreestanding", "-fsyntax-only", source]
    assert "needs a 32-bit" in subprocess.run(command, capture_output=True, text=True).stderr


def test_header_states_input_and_output_bases_in_double_precision(tmp_path):
    origin = {"input_offsets": [10_000_000.125, -3.0], "target_offsets": [1e7 + 0.1, 0.0]}
    export_c(ModelFile(SERIES.program, settings={"data": origin}), tmp_path / "m.c")
    body = 'const double x[] = M_INPUT_BASE, y[] = M_OUTPUT_BASE; printf("%.3f %.3f", x[0], y[0]);'
    assert run_main(tmp_path, body, "m.h") == "10000000.125 10000000.100"
