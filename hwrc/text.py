"""Formatting of counts and quantities, and CSV output."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hwrc.escaping import escape_formula
from hwrc.files import stage_output_file


def write_csv(path: str | Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write `rows` to `path` atomically, as UTF-8 CSV with spreadsheet formulas escaped."""
    with (
        stage_output_file(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(escape_formula, row) for row in rows)


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` with its noun, such as `1 channel` or `2,700 images`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_quantity(value: float | None, unit: str = "") -> str:
    """Format `value` with three digits and an SI prefix, such as `3.49 MB`. `None` is `-`."""
    if value is None:
        return "-"
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**k for k in (1, 2, 3))
    return f"{value / 1000**power:g}{' ' * bool(unit)}{('', 'k', 'M', 'G')[power]}{unit}"
