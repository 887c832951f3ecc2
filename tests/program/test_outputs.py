from dataclasses import replace

import numpy as np
import pytest

from hwrc.errors import ProgramError, UnsupportedModelError
from hwrc.program import ArgMax, ModelFile, Pool, SlidingPool
from hwrc.program.outputs import HeadBuilder, select_outputs
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES

CASE = next(case for case in CASES if case.name == "like-windowed-esn")


@pytest.fixture
def program():
    builder = HeadBuilder(CASE.program)
    return builder.attach_outputs(
        label=builder.add(ArgMax(0), CASE.program.named_outputs["windows"])
    )


def test_head_does_not_change_the_result(program):
    np.testing.assert_array_equal(program.reference(CASE.raw), CASE.expected)


def test_window_is_given_in_input_samples(program):
    assert program.window == (13, 5)
    assert program.max_steps is None
    pooled = CaseBuilder.for_series(np.random.default_rng(0)).append_op(SlidingPool("max", 4, 2))
    assert pooled.append_op(Pool("last")).build_case("").program.window is None


def test_selected_series_outputs_have_a_row_for_each_hop(program):
    selected, channels = select_outputs(program, ["label", "windows"])
    rows = selected.reference(CASE.raw)
    scores = rows[..., channels["windows"]]
    assert scores.shape == (3, 9, 3)
    np.testing.assert_array_equal(scores[:, -1], CASE.expected)
    expected = np.where(scores.max(axis=-1) >= 0, scores.argmax(axis=-1), -1)
    np.testing.assert_array_equal(rows[..., channels["label"]][..., 0], expected)


def test_series_output_beside_the_result_gives_its_latest_step(program):
    labels = select_outputs(program, ["label"])[0].reference(CASE.raw)
    combined = select_outputs(program, ["result", "label"])[0].reference(CASE.raw)
    np.testing.assert_array_equal(combined, np.hstack([CASE.expected, labels[:, -1]]))


def test_head_survives_saving(program, tmp_path):
    ModelFile(program).save(tmp_path / "model.hwrc")
    loaded = ModelFile.load(tmp_path / "model.hwrc").program
    assert (loaded.named_outputs, loaded.all_types) == (program.named_outputs, program.all_types)


def test_select_rejects_unknown_output(program):
    with pytest.raises(UnsupportedModelError, match="no output event; it has result, windows"):
        select_outputs(program, ["event"])


def test_program_rejects_head_with_invalid_value(program):
    with pytest.raises(ProgramError, match="named output"):
        replace(program, head=replace(program.head, values=(99,)))


def test_input_can_be_a_named_output():
    program = HeadBuilder(CASE.program).attach_outputs(quantized=0)
    selected, _ = select_outputs(program, ["quantized"])
    np.testing.assert_array_equal(selected.reference(CASE.raw), CASE.raw)
