"""SVG charts of test scores against latency and size."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from hwrc.data.metrics import Metric
from hwrc.escaping import escape_control_characters
from hwrc.footprint.reporting.tables import format_bytes, format_milliseconds, group_results
from hwrc.footprint.results import ModelProfile, ProfileReport
from hwrc.tasks import find_metric

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#a0519a", "#b88600", "#4a4a4a", "#3d9bd1")
_MARKERS = "osD^vP"

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hwrc",
    "text.parse_math": False,  # Dollar signs in a model's name must not start mathtext.
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class ScoreAxis(NamedTuple):
    """The y axis of a chart. Only scores with the same data set and metric are comparable."""

    data_name: str
    metric: Metric


class CostAxis(NamedTuple):
    """The x axis of one subplot."""

    title: str
    values_by_model: dict[str, float]
    format_tick: Callable[[float], str]


def get_model_color(report: ProfileReport, model: ModelProfile) -> str:
    """Return the color that identifies `model` in every chart of `report`."""
    return _COLORS[report.models.index(model) % len(_COLORS)]


def list_score_axes(report: ProfileReport) -> list[ScoreAxis]:
    """Return each distinct data set and metric for which a model has a score."""
    return list(dict.fromkeys(filter(None, map(_get_score_axis, report.models))))


def list_cost_axes(report: ProfileReport) -> list[CostAxis]:
    """Return the latency on the first timed target, if there is one, and the weights' size."""
    sizes = {model.name: float(model.totals["weight_bytes"]) for model in report.models}
    size_axis = CostAxis("Stored weights, fixed ones included (counted)", sizes, format_bytes)
    for title, results in group_results(report).items():
        # A score is for one precision, so the latency must be for the same precision.
        latencies = {
            model.name: run.latency_ms
            for model, run in results
            if run.precision == model.precision and run.latency_ms
        }
        if latencies:
            title = f"Latency on {title} (measured)"
            return [CostAxis(title, latencies, format_milliseconds), size_axis]
    return [size_axis]


def render_chart(
    report: ProfileReport, score_axis: ScoreAxis, cost_axes: Sequence[CostAxis]
) -> str:
    """Return an SVG document with one subplot per cost axis. An unscored model is a dashed line."""
    models = [model for model in report.models if _get_score_axis(model) in (None, score_axis)]
    legend_columns = 2 * len(cost_axes)
    height = 3.1 + 0.22 * -(-len(models) // legend_columns)
    # The SVG viewer's fonts render the text, so matplotlib's missing-glyph warnings do not apply.
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # type: ignore[arg-type]
        figure = Figure((4.4 * len(cost_axes), height), layout="constrained")
        subplots = figure.subplots(1, len(cost_axes), squeeze=False)[0]
        handles: dict[str, Line2D] = {}
        for axes, cost_axis in zip(subplots, cost_axes, strict=True):
            handles |= _draw_subplot(axes, report, models, score_axis, cost_axis)
        figure.legend(
            handles.values(),
            handles,
            loc="outside lower center",
            ncols=legend_columns,
            frameon=False,
            fontsize=9,
        )
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return svg.getvalue()


def _get_score_axis(model: ModelProfile) -> ScoreAxis | None:
    metric = find_metric(model.score)
    return ScoreAxis(model.score["data"], metric) if metric else None


def _truncate_start(text: str, width: int) -> str:
    text = escape_control_characters(text)
    return text if len(text) <= width else "…" + text[1 - width :]


def _draw_subplot(
    axes: Axes,
    report: ProfileReport,
    models: list[ModelProfile],
    score_axis: ScoreAxis,
    cost_axis: CostAxis,
) -> dict[str, Line2D]:
    """Plot `models` on `axes`, and return their legend handles by label."""
    metric, costs = score_axis.metric, cost_axis.values_by_model
    models = [model for model in models if costs.get(model.name)]
    handles = {}
    for model in models:
        x, color = costs[model.name], get_model_color(report, model)
        label = _truncate_start(model.name, 16)
        if metric.name in model.score:
            marker = _MARKERS[report.models.index(model) % len(_MARKERS)]
            (line,) = axes.plot(x, model.score[metric.name], marker, color=color, markersize=8)
            handles[f"{label}, {model.precision}"] = line
        else:
            handles[f"{label}, no score"] = axes.axvline(x, color=color, linestyle="--")
    x_values = [costs[model.name] for model in models] or [1]
    axes.set(xscale="log", xlim=(min(x_values) / 2, max(x_values) * 2))
    axes.set_xlabel(textwrap.fill(escape_control_characters(cost_axis.title), 50), fontsize=9)
    metric_label = metric.display_name[0].upper() + metric.display_name[1:]
    axes.set_ylabel(f"{metric_label} on {_truncate_start(score_axis.data_name, 20)}")
    is_narrow_range = max(x_values) < 25 * min(x_values)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_narrow_range else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: cost_axis.format_tick(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.15)
    if metric.is_fraction:
        axes.set_ylim(top=min(axes.get_ylim()[1], 1.002))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    return handles
