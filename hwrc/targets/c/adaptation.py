"""The C code of `hwrc export --c --adapt`: the learned state, and the update rule's kernels."""

from hwrc.errors import UnsupportedModelError
from hwrc.program import Program
from hwrc.program.adaptation import drift, learned_state, normal
from hwrc.program.adaptation.programs import build_example_program, get_adaptation
from hwrc.targets.c.source import render_template


def prepare_program(program: Program) -> Program:
    """Return `program` with the named output `features`, which an example holds."""
    adaptation = get_adaptation(program)
    UnsupportedModelError.require(
        not adaptation.rule.counts.any(),
        "the model is already adapted; export its factory model with --adapt, and give the "
        "firmware this model's save_learned_state file",
    )
    return build_example_program(program)


def render_adaptation(program: Program, prefix: str, example_statements: str) -> tuple[str, str]:
    """Return the declarations and the definitions for a program from `prepare_program`.

    `example_statements` fill `example->result` and `example->features` from `state` and `pixels`.
    """
    adaptation = get_adaptation(program)
    context = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "is_series": program.input.type.is_series,
        "adaptation": adaptation,
        "example_statements": example_statements,
        "column_count": learned_state.get_padded_column_count(adaptation.rule),
        "spare_class_count": learned_state.SPARE_CLASS_COUNT,
        "state_version": learned_state.STATE_VERSION,
        "model_id": learned_state.compute_model_id(program),
        "sum_type": "int32_t" if program.output.labels else "int64_t",
        "output_bits": 32 if program.output.labels and program.result.range.bits < 32 else 64,
        "drift": drift,
        "normal": normal,
    }
    header = render_template("templates/adaptation.h", **context)
    return header, render_template("templates/adaptation.c", **context)
