"""Compare trained models' accuracy, size and latency, for the README's figures.

    python -m sims.footprint vir-grid.hwrc vir.hwrc vit.int8.onnx resnet8.int8.onnx --chart c.svg

With `--claims`, print each reservoir model's cost as a fraction of ViT-1's, as the ViR paper does.
"""

import argparse
from pathlib import Path

from hwrc import HwrcError, progress
from hwrc.footprint.profile import profile
from hwrc.footprint.reporting import charts
from hwrc.footprint.reporting.tables import build_notes, format_bytes, format_milliseconds
from hwrc.models.registry import get_baseline_settings
from hwrc.settings.profile import ProfileSettings
from hwrc.text import format_quantity
from sims.tables import print_table


def get_result(model, target):
    """Return the result of `model` on `target`, preferring the model's own precision."""
    runs = [run for run in model.runs if run.target == target]
    return max(runs, key=lambda run: run.precision == model.precision)


def print_comparison(report):
    header = ["Model", "Accuracy", "Trained", "Fixed", "Weights", "MACs", "Latency", "RAM"]
    rows = []
    for model in report.models:
        totals, run = model.totals, get_result(model, "onnxruntime-cpu")
        rows.append(
            [
                f"{model.name}, {model.precision}",
                f"{model.score['accuracy']:.2%}" if model.score else "untrained",
                *(
                    format_quantity(totals[key])
                    for key in ("trainable_parameters", "fixed_parameters")
                ),
                format_bytes(totals["weight_bytes"]),
                format_quantity(totals["macs"]),
                format_milliseconds(run.latency_ms),
                format_bytes(run.ram_bytes),
            ]
        )
    print_table(header, rows)


def collect_paper_costs(model):
    """Return the costs that the ViR paper compares, by row title."""
    totals, torch_result = model.totals, get_result(model, "torch-cpu")
    return {
        "Trained parameters": totals["trainable_parameters"],
        "All parameters": totals["trainable_parameters"] + totals["fixed_parameters"],
        "Stored bytes, int8": totals["weight_bytes"],
        "Multiplications": totals["macs"],
        "Additions": totals["additions"],
        "Inference memory, onnxruntime, int8": get_result(model, "onnxruntime-cpu").ram_bytes,
        "Inference memory, torch, float32": torch_result.ram_bytes,
        "Training memory, torch, batch 64": torch_result.training_bytes,
    }


def print_ratios_to_vit(report):
    *models, vit = report.models
    models = [model for model in models if model.kind not in get_baseline_settings()]
    rows = [
        [title, *(f"{collect_paper_costs(model)[title] / vit_cost:.1%}" for model in models)]
        for title, vit_cost in collect_paper_costs(vit).items()
    ]
    print_table(["Fraction of ViT-1's", *(model.name for model in models)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path, help=".hwrc and .onnx image classifiers")
    parser.add_argument("--against", action="append", default=[], help="an untrained baseline")
    parser.add_argument(
        "--accuracy",
        type=float,
        nargs="+",
        help="each model's accuracy in percent after full training, for briefly trained files",
    )
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument("--claims", action="store_true", help="check the ViR paper's ratios")
    options = parser.parse_args()
    try:
        if options.claims:
            settings = ProfileSettings(("vit-1",), batches=(1,), seconds=0.1, training_batch=64)
        else:
            settings = ProfileSettings(tuple(options.against), batches=(1,), seconds=3)
        with progress.shown():
            report = profile(options.models, settings)
    except HwrcError as error:
        parser.error(str(error))
    if options.accuracy:
        for model, percent in zip(report.models, options.accuracy, strict=True):
            model.score["accuracy"] = percent / 100
    (print_ratios_to_vit if options.claims else print_comparison)(report)
    print(f"\n{build_notes(report)[0]}")
    if options.chart:
        if len(score_axes := charts.list_score_axes(report)) != 1:
            parser.error("--chart requires models that were tested on the same data set")
        svg = charts.render_chart(report, score_axes[0], charts.list_cost_axes(report))
        options.chart.write_text(svg, "utf-8")


if __name__ == "__main__":
    main()
