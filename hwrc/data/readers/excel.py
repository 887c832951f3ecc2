"""Read a spreadsheet's data sheet as a table, with the same rules as a CSV file."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwrc.data.labels import format_names
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.text.parser import parse_text_table
from hwrc.data.tables.table import Table
from hwrc.errors import DataError
from hwrc.extras import import_optional
from hwrc.progress import log_info


def read_spreadsheet(path: str, options: ReaderOptions) -> Table:
    """Return the only sheet of `path` that has rows of numbers. A formula gives its saved value."""
    calamine = import_optional("python_calamine", "excel", f"reading {path}")
    with translate_read_errors(path, "a spreadsheet"), Path(path).open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
        # Leading empty rows are kept, so that a line number in an error is the sheet's row number.
        sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    used_names = [
        name for name, rows in sheets.items() if any(any(c != "" for c in row) for row in rows)
    ]
    data_names = [name for name in used_names if _has_numeric_rows(sheets[name])] or used_names
    DataError.require(data_names, f"{path} has no cells")
    DataError.require(
        len(data_names) == 1,
        f"{path} has data in the sheets {format_names(data_names)}; "
        "save the sheet to read in a file of its own",
    )
    if skipped := [name for name in used_names if name not in data_names]:
        log_info(
            f"Skipping the sheets of {path} that have no rows of numbers: {format_names(skipped)}."
        )
    rows = sheets[data_names[0]]
    first_column = next(i for i in range(len(rows[0])) if any(row[i] != "" for row in rows))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        map(_format_cell, row[first_column:]) if any(cell != "" for cell in row) else ()
        for row in rows
    )
    return parse_text_table(text.getvalue(), path, replace(options, delimiter=",", decimal="."))


def _has_numeric_rows(rows: list[list[Any]]) -> bool:
    return sum(any(isinstance(cell, float | int) for cell in row) for row in rows) > 1


def _format_cell(cell: Any) -> str:
    """Return `cell` on one line. A float keeps all its digits, and an integer has no `.0`."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
