"""Export a model as one C99 header and one source file."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hwrc.errors import LimitError
from hwrc.program import ModelFile, Program
from hwrc.program.ops.decision import NO_CLASS, PROBABILITY_BITS
from hwrc.program.outputs import select_outputs
from hwrc.targets.c.adaptation import prepare_program, render_adaptation
from hwrc.targets.c.count_scaling import define_count_scaling
from hwrc.targets.c.lowering import LoweredProgram, flatten_program, is_event_series, lower_program
from hwrc.targets.c.source import render_template
from hwrc.targets.c.stages import render_stage
from hwrc.targets.inputs import generate_inputs, get_step_count
from hwrc.targets.names import check_file_name, make_identifier
from hwrc.targets.writing import write_export

MAX_WEIGHT_BYTES = 1 << 24
"""A compiler needs about 1 GB of memory for this many."""

_SELF_TEST_PERIODS = 8
"""The length of a series' self-test, in the program's longest periods."""


def get_source_path(path: str | Path) -> Path:
    """Return `kws.c` for `kws.c` or `kws.h`, and `kws/kws.c` for the directory `kws`."""
    path = Path(path)
    if path.suffix in (".c", ".h"):
        return path.with_suffix(".c")
    return path / f"{path.resolve().name}.c"


def check_program(program: Program, adapt: bool = False) -> None:
    """Raise `UnsupportedModelError` or `LimitError` if `program` cannot be exported as C."""
    nodes = flatten_program(prepare_program(program) if adapt else program)[0].nodes
    weight_bytes = sum(weight.nbytes for node in nodes for weight in node.op.weights)
    LimitError.require(
        weight_bytes <= MAX_WEIGHT_BYTES,
        f"the model has {weight_bytes:,} bytes of weights, and C takes at most "
        f"{MAX_WEIGHT_BYTES:,}; train it with fewer units, or export it with --onnx",
    )


def export_c(file: ModelFile, path: str | Path, adapt: bool = False) -> list[Path]:
    """Write the header and the source file of `file`, and return their paths.

    `path` is either file, or a directory for both. Their stem prefixes every public name.
    `adapt` adds the functions that learn on the device.
    """
    source_path = get_source_path(path)
    check_file_name(source_path)
    check_program(file.program, adapt)
    header, source = _render_files(file, source_path.stem, adapt)
    contents = {f"{source_path.stem}.h": header.encode(), source_path.name: source.encode()}
    return write_export(source_path.parent, contents)


def _render_files(file: ModelFile, stem: str, adapt: bool) -> tuple[str, str]:
    """Return the contents of `<stem>.h` and `<stem>.c`."""
    prefix = make_identifier(stem).lower()
    if not prefix[:1].isalpha():
        prefix = f"model_{prefix}".strip("_")
    program = prepare_program(file.program) if adapt else file.program
    lowering, is_series = lower_program(program), program.input.type.is_series
    adaptation_header = adaptation_source = ""
    if adapt:
        statements = render_template(
            "templates/example.c", prefix=prefix, is_series=is_series, lowering=lowering
        )
        adaptation_header, adaptation_source = render_adaptation(program, prefix, statements)
    ports = [lowering.input_buffer, *[lowering.result_buffer] * (not program.result.is_series)]
    definitions, calls = zip(
        *(render_stage(s, f"run_stage_{i}", ports) for i, s in enumerate(lowering.stages, 1)),
        strict=True,
    )
    has_events = is_event_series(lowering.named_outputs)
    class_index_fields = [
        output.buffer.name
        for output in lowering.named_outputs.values()
        if output.type.size == 1 and output.type.range.low == NO_CLASS
    ]
    context = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "stem": stem,
        "model_name": file.name,
        "program": program,
        "is_series": is_series,
        "lowering": lowering,
        "count_scaling": define_count_scaling(program.input, lowering.source),
        "stage_definitions": list(definitions),
        "stage_calls": list(zip(lowering.stages, calls, strict=True)),
        "version": version("hwrc"),
        "sample_rate": file.step_rate,
        "input_bases": file.data_origin.get("input_offsets"),
        "output_bases": file.data_origin.get("target_offsets"),
        "probability_one": 1 << PROBABILITY_BITS,
        "has_events": has_events,
        "class_index_fields": class_index_fields + ["state->pending_event"] * has_events,
        "adaptation_header": adaptation_header,
        "adaptation_source": adaptation_source,
        **_compute_test_vectors(program, lowering),
    }
    digest = hashlib.sha256(render_template("templates/model.h", checksum="", **context).encode())
    context["checksum"] = f"0x{digest.hexdigest()[:8]}"
    header = render_template("templates/model.h", **context)
    return header, render_template("templates/model.c", **context)


def _compute_test_vectors(program: Program, lowering: LoweredProgram) -> dict[str, Any]:
    """Return the self-test's input, every result for it, and each named output's last value."""
    pattern = "ramp" if program.input.type.is_series else "integers"
    x = generate_inputs(program.input, [pattern], get_step_count(program, _SELF_TEST_PERIODS))

    def compute_output(name: str) -> list[int]:
        return select_outputs(program, [name])[0].run_chunk(x)[0].ravel().tolist()

    last_values = {
        name: compute_output(name)[-output.type.size :]
        for name, output in lowering.named_outputs.items()
    }
    return {
        "test_input": x.ravel().tolist(),
        "test_result": compute_output("windows" if program.window else "result"),
        "test_outputs": {name: values for name, values in last_values.items() if values},
    }
