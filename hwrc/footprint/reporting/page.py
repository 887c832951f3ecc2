"""A report as one self-contained HTML page, without scripts or external resources."""

import base64
from typing import NamedTuple

import jinja2

from hwrc.escaping import escape_control_characters
from hwrc.footprint.reporting import charts, tables
from hwrc.footprint.results import ProfileReport


class MemoryBar(NamedTuple):
    """One stacked bar of a memory chart."""

    label: str
    color: str
    segment_bytes: tuple[int, ...]


def render_page(report: ProfileReport) -> str:
    """Return the HTML of `report`, with its charts embedded as data URLs."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hwrc.footprint.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
    )
    environment.filters["format_bytes"] = tables.format_bytes
    encoded_charts = [
        (
            f"{score_axis.metric.display_name} on {score_axis.data_name}. {cost_axis.title}",
            base64.b64encode(
                charts.render_chart(report, score_axis, [cost_axis]).encode()
            ).decode(),
        )
        for score_axis in charts.list_score_axes(report)
        for cost_axis in charts.list_cost_axes(report)
    ]
    layer_tables = [
        (
            tables.build_layers_table(model),
            [layer.macs for layer in tables.list_arithmetic_layers(model)],
        )
        for model in report.models
        if model.counts.layers
    ]
    return environment.get_template("page.html.jinja").render(
        report=report,
        charts=encoded_charts,
        memory_charts=_build_memory_charts(report),
        tables=list(tables.build_summary_tables(report)),
        layer_tables=layer_tables,
        notes=tables.build_notes(report),
    )


def _build_memory_charts(report: ProfileReport) -> dict[str, list[MemoryBar]]:
    bars_by_title = {
        "Weights + peak activations (counted)": [
            MemoryBar(
                f"{model.name}, {model.precision}",
                charts.get_model_color(report, model),
                (model.totals["weight_bytes"], model.totals["activation_bytes"]),
            )
            for model in report.models
        ]
    }
    for title, results in tables.group_results(report).items():
        bars_by_title[f"RAM on {title} ({results[0][1].basis})"] = [
            MemoryBar(
                f"{model.name}, {run.precision}",
                charts.get_model_color(report, model),
                (run.ram_bytes,),
            )
            for model, run in results
            if run.ram_bytes
        ]
    return {title: bars for title, bars in bars_by_title.items() if bars}
