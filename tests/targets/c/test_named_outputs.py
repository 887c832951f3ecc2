"""Named outputs, events, block input and endless streams in the C export."""

import re
from importlib.metadata import version

import numpy as np
import pytest

from hwrc.program import (
    ArgMax,
    Frames,
    Latest,
    ModelFile,
    Pool,
    Range,
    Rescale,
    SeriesInput,
    SlidingPool,
    Softmax,
)
from hwrc.program.ops.spectrum import add_log_mel
from hwrc.program.outputs import HeadBuilder, select_outputs
from hwrc.targets.c import cortex_m, export_c
from hwrc.targets.c.host import run_named_outputs
from hwrc.targets.verify import verify
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES, EXPONENTIAL
from tests.targets.c.support import (
    INT8,
    SANITIZER_FLAGS,
    get_gcc_toolchain,
    replace_in_file,
    require_cortex_m_tools,
    run_main,
)

CASES_BY_NAME = {case.name: case for case in CASES}


def attach_head(program):
    """Add probabilities and a label, and for a windowed model smoothing and events."""
    builder = HeadBuilder(program)
    scores = program.named_outputs["windows" if program.window else "result"]
    shift = max(builder.types[scores].range.bits - 10, 0)
    probabilities = builder.add(Softmax(EXPONENTIAL), builder.add(Rescale(shift, INT8), scores))
    outputs = {"probabilities": probabilities, "label": builder.add(ArgMax(12_000), probabilities)}
    if program.window:
        total = builder.add(SlidingPool("sum", 2, 1), probabilities)
        outputs["smoothed"] = builder.add(Rescale(1, Range(0, 1 << 14)), total)
        outputs["event"] = builder.add(ArgMax(12_000), outputs["smoothed"])
    return builder.attach_outputs(**outputs)


def build_event_program():
    """Each hop of two steps raises the event of a channel whose sum exceeds the other's by 40."""
    builder = CaseBuilder.for_series(np.random.default_rng(0), 2)
    builder.append_op(SlidingPool("sum", 2, 2)).append_op(Latest())
    program = builder.build_case("events", labelled=True).program
    head = HeadBuilder(program)
    probabilities = head.add(Softmax(EXPONENTIAL), program.named_outputs["windows"])
    label = head.add(ArgMax(16_000), probabilities)
    return head.attach_outputs(probabilities=probabilities, label=label, event=label)


def build_log_mel_case(sample_rate, seconds):
    """Noise at three levels, a full-scale square wave, and the most negative constant."""
    rng, step_count = np.random.default_rng(0), int(sample_rate * seconds)
    noise = rng.normal(size=(3, step_count)) * [[2**-15], [0.01], [9]]
    raw = np.vstack([noise, np.arange(step_count) // 3 % 2 * 2 - 1, -np.ones(step_count)])
    port = SeriesInput([0], [15], Range.signed(16), sample_rate=sample_rate)
    builder = CaseBuilder(port, raw[..., None].astype(np.float32), rng)
    add_log_mel(builder, 0, sample_rate)
    return builder.append_op(SlidingPool("sum", 7, 1)).append_op(Latest()).build_case("log-mel")


@pytest.mark.parametrize("name", ["like-windowed-esn", "like-audio", "like-vir-grid"])
def test_named_outputs_match_reference_and_pass_self_test(name, tmp_path):
    program, raw = attach_head(CASES_BY_NAME[name].program), CASES_BY_NAME[name].raw
    _, source = export_c(ModelFile(program), tmp_path / "m.c")
    outputs = run_named_outputs(source, program, raw, get_gcc_toolchain(*SANITIZER_FLAGS))
    assert {"result", *outputs} == set(program.named_outputs)
    for key, actual in outputs.items():
        expected = select_outputs(program, [key])[0].reference(raw)
        np.testing.assert_array_equal(actual, expected, strict=True, err_msg=key)
    assert run_main(tmp_path, 'static m_state s; printf("%d", m_self_test(&s));', "m.h") == "0"


def test_verify_and_self_test_detect_modified_head(tmp_path):
    program = attach_head(CASES_BY_NAME["like-windowed-esn"].program)
    _, source = export_c(ModelFile(program), tmp_path / "m.c")
    replace_in_file(source, "* 16384, sum)", "* 16000, sum)")
    assert verify(program, source).difference.output_name == "probabilities"
    assert int(run_main(tmp_path, 'static m_state s; printf("%d", m_self_test(&s));', "m.h")) > 0


def test_detect_returns_each_event_once_and_label_starts_unknown(tmp_path):
    export_c(ModelFile(build_event_program()), tmp_path / "m.c")
    body = """
        m_state s; int32_t p[2];
        const m_input burst_then_silence[] = {0, 60, 0, 60, 0, 0, 0, 0}, burst[] = {60, 0, 60, 0};
        m_init(&s);
        printf("%d ", m_predict_proba(&s, p));
        printf("%d ", m_detect(&s));
        printf("%d ", (int)m_step_block(&s, burst_then_silence, 4));
        printf("%d ", m_detect(&s));
        printf("%d ", m_detect(&s));
        printf("%d ", m_predict_proba(&s, p));
        printf("%d ", 2 * p[0] == M_PROBABILITY_ONE);
        m_step_block(&s, burst, 2);
        printf("%d", m_predict_proba(&s, p));
    """
    assert run_main(tmp_path, body, "m.h") == "-1 -1 2 1 -1 -1 1 0"


def test_header_states_rate_window_hop_and_version(tmp_path):
    file = ModelFile(build_log_mel_case(16_000, 0.1).program)
    header, _ = export_c(file, tmp_path / "m.c")
    macros = dict(re.findall(r"^#define M_(\w+) (\S+)", header.read_text(), re.MULTILINE))
    assert (macros["SAMPLE_RATE"], macros["WINDOW"], macros["HOP"]) == ("16000", "2240", "320")
    assert macros["HWRC_VERSION"] == f'"{version("hwrc")}"'


def test_step_block_matches_step_for_every_block_size_up_to_max_steps(tmp_path):
    builder = CaseBuilder.for_series(np.random.default_rng(0), 2, 16)
    builder.append_op(Frames(7, 5)).append_op(Pool("mean", max_steps=8))
    export_c(ModelFile(builder.build_case("frames").program), tmp_path / "m.c")
    body = """
        m_input x[120]; m_output a[14], b[14]; static m_state one, block; int mismatch_count = 0;
        for (int i = 0; i < 120; i++) x[i] = (m_input)(i * i % 97);
        for (int size = 1; size <= 13; size++) {
            m_init(&one), m_init(&block);
            for (int t = 0, status = 0; status >= 0; t += size) {
                int expected = 0;
                for (int k = 0; k < size; k++) {
                    const int updated = m_step(&one, x + 2 * (t + k));
                    expected = updated < 0 ? -1 : expected + updated;
                }
                status = m_step_block(&block, x + 2 * t, size);
                m_predict(&one, a), m_predict(&block, b);
                mismatch_count += status != expected || memcmp(a, b, sizeof a);
            }
            mismatch_count += *block.steps != 44;
        }
        printf("%d", mismatch_count);
    """
    assert run_main(tmp_path, body, "string.h", "m.h") == "0"


def test_windowed_state_is_periodic_so_that_no_stream_length_overflows_it(tmp_path):
    """The state recurs on constant input, so it holds no step counter, under UBSan's checks."""
    program = attach_head(CASES_BY_NAME["like-windowed-esn"].program)
    header, _ = export_c(ModelFile(program), tmp_path / "m.c")
    assert "MAX_STEPS" not in header.read_text()
    body = """
        static m_state s, earlier;
        for (int value = -128; value <= 127; value += 255) {
            const m_input x[3] = {(m_input)value, (m_input)value, (m_input)value};
            int period = 0;
            m_init(&s);
            for (int t = 0; t < 100000; t++) m_step(&s, x);
            earlier = s;
            do m_step(&s, x); while (++period < 100000 && memcmp(&s, &earlier, sizeof s));
            printf("%d", period < 100000);
        }
    """
    assert run_main(tmp_path, body, "string.h", "m.h", flags=SANITIZER_FLAGS) == "11"


@pytest.mark.toolchain
@pytest.mark.parametrize(("sample_rate", "core"), [(8000, "cortex-m4"), (44_100, "cortex-m0plus")])
def test_log_mel_firmware_matches_reference_on_pcm_blocks(sample_rate, core):
    require_cortex_m_tools()
    case = build_log_mel_case(sample_rate, 0.13)
    firmware = cortex_m.measure(ModelFile(case.program), case.raw, core)
    np.testing.assert_array_equal(firmware.integers, case.expected)


@pytest.mark.toolchain
def test_log_mel_front_end_meets_its_instruction_limit_on_cortex_m4():
    require_cortex_m_tools()
    case = build_log_mel_case(16_000, 1)
    firmware = cortex_m.measure(ModelFile(case.program), case.raw)
    np.testing.assert_array_equal(firmware.integers, case.expected)
    assert firmware.instructions <= 1_300_000
