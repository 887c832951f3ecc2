# amaranth: UnusedElaboratable=no
"""Building a program's hardware in either shape, and rendering it as Verilog."""

import json
from typing import TYPE_CHECKING, Any

import jinja2

from hwrc.program import ModelFile, Program, SeriesInput
from hwrc.targets.verilog.lowering import lower_program
from hwrc.targets.verilog.target import AMARANTH

if TYPE_CHECKING:
    from hwrc.targets.verilog.components import StreamCore

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("hwrc.targets.verilog"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def build_core(program: Program, shape: str) -> "StreamCore":
    """Return the Amaranth design of `program` in the `folded` or `unrolled` shape."""
    plan = lower_program(program, shape)
    AMARANTH.check_installed("Verilog export")
    from hwrc.targets.verilog.folded import FoldedCore
    from hwrc.targets.verilog.unrolled import UnrolledCore

    return FoldedCore(plan) if shape == "folded" else UnrolledCore(plan)


def render_template(name: str, core: "StreamCore", **context: Any) -> str:
    return _templates.get_template(name).render(core=core, plan=core.plan, **context)


def render_design(file: ModelFile, core: "StreamCore", module_name: str) -> str:
    """Return the module's Verilog, after a comment that states its number formats."""
    from hwrc.targets.verilog.source import convert_to_verilog

    port, output = file.program.input, file.program.output
    assert isinstance(port, SeriesInput)
    input_names = _format_names(port.names, port.channels)
    output_names = _format_names(output.labels or output.names, output.channels)
    header = render_template(
        "header.v",
        core,
        module=module_name,
        model_name=json.dumps(file.name),
        has_labels=bool(output.labels),
        inputs=zip(port.offset, port.exponent, input_names, strict=True),
        outputs=zip(output.scale, output.offset, output_names, strict=True),
    )
    return header + convert_to_verilog(core, module_name)


def _format_names(names: tuple[str, ...], channel_count: int) -> list[str]:
    """Return each channel's name as quoted ASCII, which cannot terminate a comment."""
    return [f", {json.dumps(name)}" for name in names] or [""] * channel_count
