"""Plain-text output: results on standard output, and messages on standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from hwrc.escaping import escape_control_characters
from hwrc.tasks import format_score, select_scores

MAX_CONFUSION_CLASSES = 20
"""A larger confusion matrix is unreadable in a terminal, and is printed only by `--json`."""
_MAX_COLUMN_LABEL_LENGTH = 4
_LOWEST_RECALL_COUNT = 5


def print_line(text: str = "") -> None:
    """Print `text` on standard output, with control characters escaped."""
    click.echo(escape_control_characters(text))


def print_stderr(text: str) -> None:
    """Print `text` on standard error, with control characters escaped."""
    click.echo(escape_control_characters(text), err=True)


def print_json(content: Mapping[str, Any]) -> None:
    """Print `content` as one line of strict JSON, in which NaN and infinity are null."""
    try:
        click.echo(json.dumps(content, default=str, allow_nan=False))
    except ValueError:
        print_json(json.loads(json.dumps(content, default=str), parse_constant=lambda _: None))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], text_column_count: int = 1
) -> None:
    """Print a table that fits the terminal. The leading text columns are left-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(
            Text(escape_control_characters(name)),
            justify="left" if index < text_column_count else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(value)) for value in row))
    Console().print(table)


def print_class_report(result: Mapping[str, Any]) -> None:
    """Print a classifier's confusion matrix with each class's recall, and its calibration."""
    labels = result.get("labels", ())
    recalls = ["-" if value is None else f"{value:.1%}" for value in result.get("recall", ())]
    if 0 < len(labels) <= MAX_CONFUSION_CLASSES:
        column_names = row_names = labels
        if max(map(len, labels)) > _MAX_COLUMN_LABEL_LENGTH:
            column_names = [f"#{index}" for index in range(len(labels))]
            row_names = [f"#{index} {label}" for index, label in enumerate(labels)]
        rows = zip(row_names, result["confusion"], recalls, strict=True)
        header = ["true \\ predicted", *column_names, "recall"]
        print_table(header, ([name, *counts, recall] for name, counts, recall in rows))
        print_line()
    elif labels:
        present = [index for index, value in enumerate(result["recall"]) if value is not None]
        lowest = sorted(present, key=result["recall"].__getitem__)[:_LOWEST_RECALL_COUNT]
        print_line("Lowest recall: " + ", ".join(f"{labels[i]} {recalls[i]}" for i in lowest))
    if "ece" in result:
        print_line(
            f"Expected calibration error {result['ece']:.3f}; "
            f"{result['unknown']:.1%} of the predictions would be rejected as unknown"
        )


def print_input_warnings(report: Mapping[str, Any]) -> None:
    """Print a warning on standard error for any `clipped` or `underscaled` input in `report`."""
    from hwrc.series_input import format_scale_warning

    print_clipping_warning(report["clipped"])
    if count := report.get("underscaled"):
        print_stderr(f"Warning: {format_scale_warning(count)}.")


def print_clipping_warning(count: int) -> None:
    """Print a warning on standard error if `count`, the number of clipped inputs, is not 0."""
    from hwrc.series_input import format_clipping_warning

    if count:
        print_stderr(f"Warning: {format_clipping_warning(count)}.")


def print_training_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print the scores and output paths in the `result` of a training job."""
    print_input_warnings(result)
    if as_json:
        print_json(result)
        return
    print_class_report(result)
    for name, score in select_scores(result).items():
        print_line(f"{name:<11} {format_score(score)}")
    if "split" in result:
        print_line(f"{'split':<11} {result['split']}")
    if "float_path" in result:
        print_line(f"Saved {result['float_path']} (float32) and {result['path']} (int8)")
    else:
        print_line(f"Saved {result['path']}")
