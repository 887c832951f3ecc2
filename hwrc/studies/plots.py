"""Plots of the studies' JSON reports. They need no display, and render names as plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from hwrc.errors import OutputPathError
from hwrc.escaping import escape_control_characters
from hwrc.files import stage_output_file
from hwrc.reservoirs.analysis.capacity import RANK_THRESHOLD
from hwrc.runs import check_output_path
from hwrc.tasks import get_metrics

_SUFFIXES = (".png", ".svg", ".pdf")

_STYLE: Any = {
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,  # TrueType. Publishers reject the default, Type 3.
}
_MAX_HEAT_MAP_TICKS = 8
_LOG_SCALE_RATIO = 20
"""An axis is logarithmic if its maximum exceeds its minimum by more than this factor."""


def check_plot_path(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Raise unless `path` has a plot's suffix, is writable and is none of `inputs`."""
    OutputPathError.require(
        path.suffix.lower() in _SUFFIXES,
        f"{path}: a plot's name must end in {', '.join(_SUFFIXES)}",
    )
    check_output_path(path, inputs)


@contextmanager
def create_figure(path: Path, title: str, subplot_count: int) -> Iterator[Sequence[Any]]:
    """Yield a row of `subplot_count` axes, and save the figure to `path` on exit."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(max(4.4 * subplot_count, 6), 3.8), layout="constrained")
        figure.suptitle(escape_control_characters(title))
        yield figure.subplots(1, subplot_count, squeeze=False)[0]
        with stage_output_file(path) as temporary_path:
            figure.savefig(temporary_path)


def set_log_scale(axes: Any, axis_name: str) -> None:
    """Make the axis `x` or `y` logarithmic, with decimal tick labels."""
    axes.set(**{f"{axis_name}scale": "log"})
    getattr(axes, f"{axis_name}axis").set(major_formatter="{x:g}", minor_formatter="")


def _has_wide_range(values: Sequence[float]) -> bool:
    return 0 < _LOG_SCALE_RATIO * min(values) < max(values)


def plot_analysis(result: Mapping[str, Any], path: Path, title: str) -> None:
    """Plot each reservoir's memory function, capacity by degree and singular values."""
    reservoirs = result["reservoirs"]
    with create_figure(path, title, 3) as (memory, degrees, spectrum):
        bar_width, max_delay = 0.8 / len(reservoirs), 10
        for index, (name, measures) in enumerate(reservoirs.items()):
            max_delay = max(max_delay, int(np.flatnonzero(measures["memory"]).max(initial=0) * 1.2))
            memory.plot(
                measures["memory"], ".-", ms=4, label=f"{name}: {measures['memory_capacity']:.2f}"
            )
            bar_positions = np.array([*measures["by_degree"]]) - 0.4 + bar_width * (index + 0.5)
            degrees.bar_label(
                degrees.bar(bar_positions, [*measures["by_degree"].values()], bar_width), fmt="%.1f"
            )
            values = np.maximum(measures["spectrum"], 1e-9)
            spectrum.plot(
                np.arange(len(values)) + 1, values, label=f"{name}: {measures['kernel_rank']}"
            )
        memory.set(xlabel="delay, steps", ylabel="squared correlation", ylim=(-0.03, 1.03))
        memory.set_xlim(-max_delay / 40, max_delay)
        memory.legend(title="memory capacity")
        degrees.set(xlabel="degree", ylabel="capacity", xticks=[*measures["by_degree"]])
        spectrum.set(xlabel="component", ylabel="singular value over the largest")
        set_log_scale(spectrum, "y")
        spectrum.axhline(RANK_THRESHOLD, color="grey", linestyle=":")
        spectrum.legend(title="kernel rank")
        for axes in (memory, spectrum):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_sweep(result: Mapping[str, Any], path: Path, title: str) -> None:
    """Plot the first varied setting on the x axis, and a line per combination of the rest.

    With exactly two varied settings, a heat map of the mean score is the last panel.
    """
    points, metric = result["points"], get_metrics()[result["metric"]]
    if not result["varied"]:
        with create_figure(path, title, 1) as (axes,):
            axes.hist([run["score"] for run in points[0]["runs"]], bins="auto")
            axes.set(xlabel=metric.display_name, ylabel="runs")
            if result["pass_mark"] is not None:
                axes.axvline(result["pass_mark"], color="black", linestyle=":")
        return
    x_setting, *other_settings = result["varied"]
    lines: dict[str, list] = {}
    for point in points:
        label = ", ".join(f"{name} {point['settings'][name]}" for name in other_settings)
        lines.setdefault(label, []).append(point)
    y_labels = {
        "mean": f"{metric.display_name}: mean, min and max",
        "weight_bytes": "bytes of weights",
    }
    y_labels |= {"yield": "yield"} if result["pass_mark"] is not None else {}
    x_values = [point["settings"][x_setting] for point in points]
    is_numeric = all(type(value) in (int, float) for value in x_values)
    has_heat_map = len(other_settings) == 1
    for line in lines.values() if is_numeric else ():
        line.sort(key=lambda point: point["settings"][x_setting])
    with create_figure(path, title, len(y_labels) + has_heat_map) as subplots:
        if has_heat_map:
            _draw_heat_map(subplots[-1], result)
        for axes, (key, label) in zip(subplots, y_labels.items(), strict=False):
            for name, line in lines.items():
                x = [point["settings"][x_setting] for point in line]
                x = x if is_numeric else list(map(str, x))
                axes.plot(x, [point[key] for point in line], "o-", ms=4, label=name)
                if key != "weight_bytes":
                    intervals = [
                        point["span" if key == "mean" else "yield_interval"] for point in line
                    ]
                    axes.fill_between(x, *np.transpose(intervals), alpha=0.2)
            axes.set(xlabel=x_setting, ylabel=label)
            if is_numeric and _has_wide_range(x_values):
                set_log_scale(axes, "x")
            elif all(type(value) is int for value in x_values):
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        means = [point["mean"] for point in points]
        if not metric.is_fraction and _has_wide_range(means):
            set_log_scale(subplots[0], "y")
        subplots[1].set_ylim(bottom=0)
        if other_settings:
            subplots[0].legend()


def _draw_heat_map(axes: Any, result: Mapping[str, Any]) -> None:
    """Draw the mean score over the two varied settings. A brighter cell is a better score."""
    points, metric = result["points"], get_metrics()[result["metric"]]
    x_name, y_name = result["varied"]
    x_values, y_values = (
        list(dict.fromkeys(point["settings"][name] for point in points))
        for name in (x_name, y_name)
    )
    means = np.full((len(y_values), len(x_values)), np.nan)
    for point in points:
        x, y = point["settings"][x_name], point["settings"][y_name]
        means[y_values.index(y), x_values.index(x)] = point["mean"]
    is_logarithmic = not metric.is_fraction and _has_wide_range(means.ravel().tolist())
    mesh = axes.pcolormesh(
        means,
        cmap="viridis" if metric.is_higher_better else "viridis_r",
        norm="log" if is_logarithmic else None,
    )
    axes.figure.colorbar(mesh, ax=axes, label=f"mean {metric.display_name}", format="{x:g}")
    for axis, values in ((axes.xaxis, x_values), (axes.yaxis, y_values)):
        stride = -(-len(values) // _MAX_HEAT_MAP_TICKS)
        axis.set_ticks(np.arange(len(values))[::stride] + 0.5, list(map(str, values[::stride])))
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.grid(False)


def plot_search(result: Mapping[str, Any], path: Path, title: str) -> None:
    """Plot each trial's validation score against its cost, with the Pareto front and the limit."""
    metric, cost = get_metrics()[result["metric"]], result["cost"]
    with create_figure(path, title, 1) as (axes,):
        styles: Any = {"tried": {"alpha": 0.3}, "front": {"drawstyle": "steps-post"}}
        for name, style in styles.items():
            x, y = ([record[key] for record in result[name]] for key in (cost, "validation"))
            axes.plot(x, y, "o-" if name == "front" else "o", ms=4, label=name, **style)
        if limit := result["budget"].get(cost):
            axes.axvline(limit, color="black", linestyle=":", label="budget")
        axes.set(xlabel=cost.replace("_", " "), ylabel=f"validation {metric.display_name}")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend()
