"""The files of a Verilog export: the design, its test bench and the bench's vectors."""

import shlex
from pathlib import Path
from urllib.parse import quote

from hwrc.errors import OutputPathError
from hwrc.program import ModelFile
from hwrc.progress import log_info
from hwrc.targets.names import check_file_name, make_identifier
from hwrc.targets.verilog.design import build_core, render_design, render_template
from hwrc.targets.verilog.vectors import compute_expected, format_vectors, generate_bench_inputs
from hwrc.targets.writing import write_export

_SLOW_EXPORT_LUTS = 5000
"""Amaranth takes a few milliseconds for each adder of the unrolled shape."""


def export_verilog(file: ModelFile, path: str | Path, *, shape: str = "folded") -> list[Path]:
    """Write the design to `path`, and return the paths of all files written.

    For `model.v`, the others are `model.vh` with the port widths, the test bench `model_tb.v`,
    and its vectors `model_inputs.txt` and `model_expected.txt`.
    """
    path = Path(path)
    OutputPathError.require(path.suffix == ".v", f"{path}: a Verilog file's name must end in .v")
    check_file_name(path)
    # The prefix keeps a stem such as `input` from being a keyword.
    core, module = build_core(file.program, shape), f"hwrc_{make_identifier(path.stem)}"
    if core.min_luts > _SLOW_EXPORT_LUTS:
        log_info(f"A design of over {core.min_luts:,} LUTs may take minutes to write.")
    bench_name, inputs = get_bench_path(path).name, generate_bench_inputs(file.program)
    # Icarus cannot open a file whose name is not ASCII.
    vector_stem = "".join(c if c.isascii() else quote(c) for c in path.stem)
    sources = shlex.join([bench_name, path.name])
    texts = {
        bench_name: render_template(
            "bench.v", core, module=module, sources=sources, vector_stem=vector_stem
        ),
        f"{vector_stem}_inputs.txt": format_vectors(inputs),
        f"{vector_stem}_expected.txt": format_vectors(compute_expected(file.program, inputs)),
        f"{path.stem}.vh": render_template("widths.vh", core, module=module),
        path.name: render_design(file, core, module),
    }
    return sorted(write_export(path.parent, {name: text.encode() for name, text in texts.items()}))


def get_bench_path(design_path: Path) -> Path:
    return design_path.with_name(f"{design_path.stem}_tb.v")
