"""The plot of `hwrc eval --continuous`: recall against false alarms an hour."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import PercentFormatter

from hwrc.inference import load
from hwrc.inference.continuous import evaluate_events
from hwrc.runs import reserve_output_path
from hwrc.studies.plots import check_plot_path, create_figure


def evaluate_and_plot_events(
    model_path: Path,
    data: str,
    target: Sequence[str],
    plot_path: Path | None,
    **reader_options: Any,
) -> dict[str, Any]:
    """Return `evaluate_events`, with the path of its `plot`, by default a new file in runs/."""
    if plot_path:
        check_plot_path(plot_path, [model_path, data])
    result = evaluate_events(load(model_path), data, target, **reader_options)
    with reserve_output_path(plot_path, f"{model_path.stem}-events", [".png"]) as path:
        plot_event_curve(result, path, f"{model_path.name} on {Path(data).absolute().name}")
    return {**result, "plot": str(path)}


def plot_event_curve(result: Mapping[str, Any], path: Path, title: str) -> None:
    """Plot the `curve` of `evaluate_events`, and mark the model's own threshold."""
    rates = [point["false_alarms_per_hour"] for point in result["curve"]]
    recalls = [point["recall"] or 0 for point in result["curve"]]
    with create_figure(path, title, 1) as (axes,):
        axes.plot(rates, recalls, ".-", label="other thresholds")
        axes.plot(
            result["false_alarms_per_hour"],
            result["recall"] or 0,
            "o",
            markersize=9,
            clip_on=False,
            label=f"the model's threshold, {result['threshold']:.4f}",
        )
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)
        axes.set(xlabel=f"false alarms an hour, in {result['hours']:.3g} hours", ylabel="recall")
        axes.set(xlim=(0, 1.2 * max(*rates, 10)), ylim=(0, 1.02))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower right")
