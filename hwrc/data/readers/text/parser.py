"""Read CSV and other delimited text, as spreadsheets, loggers and instruments write it."""

import io
import re
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hwrc.data.readers.decoding import read_text
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.text.cells import is_missing, is_number, parse_columns, parse_number
from hwrc.data.readers.text.layout import Row, TextLayout, detect_layout, split_line
from hwrc.data.readers.text.serial_log import strip_arrival_times, strip_value_labels
from hwrc.data.tables.table import Table
from hwrc.errors import DataError
from hwrc.progress import log_info
from hwrc.text import format_count

MAX_HEAD_LINES = 2000
"""The table must start within this many lines, or fewer if they exceed about 1 MB."""

_QUOTED_CELL = re.compile(r'(?<![^,;\t| \n])"[^"]*(?:""[^"]*)*"(?![^,;\t| \n])')
_SUMMARY_LABEL = re.compile(r"(?i)((grand |sub)?totals?|sum|average|mean)\b")
_LABVIEW_INTERVAL = re.compile(r"Delta_X[\t,]([\d.]+(?:,\d+)?(?:E[-+]\d+)?)(\s|$)")


def read_text_table(path: str, options: ReaderOptions) -> Table:
    """Read the table in the text file `path`."""
    return parse_text_table(read_text(path, options), path, options)


def parse_text_table(text: str, path: str, options: ReaderOptions) -> Table:
    """Parse `text`, the content of `path`. Every skipped line is counted in a log message."""
    text = re.sub("\r+\n|\r", "\n", text) if "\r" in text else text
    skipped_count = min(options.skip_rows or 0, len(text))
    text, step_rate = strip_arrival_times(text.split("\n", skipped_count)[-1])
    text, labels = strip_value_labels(text)
    if '"' in text:  # NUL stands for a line break inside a cell, so that each row is one line.
        text = _QUOTED_CELL.sub(lambda match: match[0].replace("\n", "\0"), text)
    lines = text.split("\n")
    line_counts = (
        [1 + line.count("\0") for line in lines] if "\0" in text else np.ones(len(lines), int)
    )
    line_numbers = skipped_count + 1 + np.cumsum(line_counts) - line_counts
    head = lines[: min(MAX_HEAD_LINES, 50 + 2**20 * len(lines) // (len(text) + 1))]
    with translate_read_errors(path, "a table"):
        options = replace(options, delimiter=",") if labels else options
        layout = detect_layout(head, options, lambda i: f"{path}, line {line_numbers[i]}")
        body, line_numbers = lines[layout.first_line :], line_numbers[layout.first_line :]
        footer_count = _strip_footer(body, layout, path)
        is_data = _normalize_rows(body, line_numbers, layout, path)
        DataError.require(is_data.any(), f"{path} has no rows of numbers below its header")
        cells = _split_cells("\n".join(compress(body, is_data)), layout)
    line_numbers = line_numbers[: len(body)][is_data]
    preamble = list(filter(str.strip, head[: layout.header_line]))
    counts = {
        "above the table": len(preamble),
        "of units or notes below the header": max(layout.first_line - layout.header_line - 1, 0),
        "of comments or blanks": int(np.sum(~is_data)),
        "of totals or notes at the end": footer_count,
    }
    if skipped := [f"{format_count(n, 'line')} {where}" for where, n in counts.items() if n]:
        log_info(f"Skipping in {path}: {', '.join(skipped)}.")
    columns = parse_columns(
        cells, options.decimal, layout.delimiter, lambda row: f"{path}, line {line_numbers[row]}"
    )
    for index, unit in enumerate(layout.units[: len(columns)]):
        columns[index] = replace(columns[index], unit=unit.strip("()[]"))
    for match in filter(None, map(_LABVIEW_INTERVAL.match, preamble)):
        interval, _ = parse_number(match[1].replace(",", "."), ".") or (0.0, "")
        step_rate = float(f"{1 / interval:.5g}") if 1e-15 < interval != 1 else 0.0
    table = Table.from_columns(
        path, labels or [name.replace("\0", " ") for name in layout.names], columns, line_numbers
    )
    return replace(table, step_rate=step_rate)


def _strip_footer(lines: list[str], layout: TextLayout, path: str) -> int:
    """Remove final blanks, totals, notes and an unfinished row from `lines`. Count the notes."""
    if len(lines) > 2:
        previous, last = (split_line(line, layout.delimiter) for line in lines[-2:])
        is_short = len(last) < len(previous) == layout.column_count
        if is_short and any(last) and not _is_footer(last, lines, layout):
            log_info(f"Skipping the unfinished last line of {path}: {lines.pop()[:40]!r}.")
    count = 0
    while lines:
        row = split_line(lines[-1], layout.delimiter)
        if any(row) and ("\0" in lines[-1] or not _is_footer(row, lines, layout)):
            break
        count += any(row)
        lines.pop()
    return count


def _is_footer(row: Row, lines: list[str], layout: TextLayout) -> bool:
    """Return whether `row`, the last of `lines`, has totals or a note rather than data."""
    indices = [index for index, cell in enumerate(row) if not is_missing(cell)]
    if not indices or is_number(first_cell := row[indices[0]]):
        return False
    if _SUMMARY_LABEL.match(first_cell):
        # A class may be named "mean" or "total loss", but then its row is complete and it recurs.
        is_label = indices[0] in layout.label_columns and len(indices) == layout.column_count
        return not is_label or not any(first_cell in line for line in reversed(lines[:-1]))
    return not layout.count_numbers(row) and bool(re.search(r"[^\W\d]{3}|^\D*$", first_cell))


def _normalize_rows(
    lines: list[str], line_numbers: np.ndarray, layout: TextLayout, path: str
) -> np.ndarray:
    """Rewrite irregular `lines` as standard CSV, and return a mask of those that are rows."""
    delimiter, width = layout.delimiter, layout.column_count
    if delimiter == " ":
        lines[:] = map(" ".join, map(str.split, lines))
    # In a single column a blank line is a missing value, unless the file is double-spaced.
    skips_blanks = width > 1 or 2 * lines.count("") >= len(lines) - 1 > 2
    is_data = np.ones(len(lines), bool)
    for index, line in enumerate(lines):
        has_special_quotes = '"' in line and (
            line.count('"') % 2
            or ' "' in line
            or "\0" in line
            or delimiter in "".join(line.split('"')[1::2])
        )
        if line.count(delimiter) == width - 1 and line[:1] not in "# " and not has_special_quotes:
            continue
        row, location = split_line(line, delimiter), f"{path}, line {line_numbers[index]}"
        if layout.is_comment(row) or (skips_blanks and not line.strip(" ")):
            is_data[index] = False
            continue
        # An unmatched quotation mark takes the rest of its line, or whole rows, into one cell.
        pieces = re.split(f"[{re.escape(delimiter)}\0]", "\0".join(x for x in row if "\0" in x))
        is_unclosed = line.count('"') % 2 and split_line(line + delimiter, delimiter)[-1]
        DataError.require(
            not is_unclosed and sum(map(is_number, pieces)) < max(len(layout.numeric_columns), 1),
            f"{location} has an unmatched quotation mark; remove it",
        )
        DataError.require(
            len(row) > max(layout.numeric_columns, default=0) and not any(row[width:]),
            f"{location} has {len(row)} cells, but the table has {width} columns; "
            "correct or remove that line",
        )
        cells = (
            cell.replace('"', '""').replace("\0", " ") for cell in (row + [""] * width)[:width]
        )
        lines[index] = delimiter.join(f'"{cell}"' for cell in cells)
    return is_data


def _split_cells(body: str, layout: TextLayout) -> list[pa.Array]:
    """Return the columns of the standard CSV text `body` as trimmed strings."""
    names = list(map(str, range(layout.column_count)))
    table = csv.read_csv(
        io.BytesIO(body.encode() + b"\n"),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        csv.ParseOptions(delimiter=layout.delimiter),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
