"""Parse numeric cells in locale and spreadsheet formats: `1,5`, `1 234.5`, `−3`, `12 %`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hwrc.data.tables.table import TEXT_DTYPE, Column
from hwrc.errors import DataError

UNIT_PATTERN = (
    r"%|°[CF]?|[€$£¥]|[pnuµμmckMG]?(?:s|V|A|W|Wh|Hz|g|m|Pa|T|Ω|N)|hPa|dB|K|deg|rpm|ppm|lux"
    r"|m/s(?:\^?2|²)?|(?:rad|deg|°)/s"
)
_MISSING_VALUES = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "?", "-", "--"))
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        r"(?P<sign>[-+−–(]?)(?P<currency>[€$£¥]?) ?(?P<inner_sign>-?)"
        rf"(?P<integer>[1-9]\d{{0,2}}(?:[{group} \xa0\u202f'’]\d{{2,3}})*"
        rf"[{group} \xa0\u202f'’]\d{{3}}|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eED](?P<exponent>[-+−]?\d+))?"
        rf"\s?(?P<unit>{UNIT_PATTERN})?(?P<suffix>[-)]?)"
    )
    for mark, group in (".,", ",.")
}
_SAMPLED_CELLS = 100


def parse_number(cell: str, decimal_mark: str) -> tuple[float, str] | None:
    """Return `(value, unit)` of `cell`, or `None` if it is not a number with `decimal_mark`."""
    match = _NUMBER_BY_DECIMAL_MARK[decimal_mark].fullmatch(cell.strip())
    if not match or (match["sign"] == "(") != (match["suffix"] == ")"):
        return None
    sign = "-" if match["sign"].strip("+") or match["inner_sign"] or match["suffix"] else ""
    integer, exponent = re.sub(r"\D", "", match["integer"]), match["exponent"] or "0"
    value = float(f"{sign}{integer}.{match['fraction'] or 0}e{exponent.replace('−', '-')}")
    return value, match["currency"] + (match["unit"] or "")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_VALUES


@lru_cache(maxsize=1024)
def is_number(cell: str) -> bool:
    """Return whether `cell` parses as a number with either decimal mark."""
    with_point, with_comma = _NUMBER_BY_DECIMAL_MARK.values()
    return bool(with_point.fullmatch(cell.strip()) or with_comma.fullmatch(cell.strip()))


def parse_columns(
    columns: Sequence[pa.Array],
    decimal_mark: str | None,
    delimiter: str,
    locations: Callable[[int], str],
) -> list[Column]:
    """Parse the string arrays `columns`. Without `decimal_mark`, it is inferred per column.

    A column's own cells decide, and otherwise the other columns'. Raise `DataError` at
    `locations(row)` for a cell such as `1,234` if nothing in the file determines the mark.
    """
    evidence = [(decimal_mark, None) if decimal_mark else _infer_decimal_mark(x) for x in columns]
    file_marks = {mark for mark, _ in evidence if mark}
    marks = []
    for cells, (mark, ambiguous_cell) in zip(columns, evidence, strict=True):
        if not mark and len(file_marks) == 1:
            (mark,) = file_marks
        elif not mark and ambiguous_cell:
            mark = "," if "," in ambiguous_cell else "."
            # Three decimals would be in every cell, so a plain 987 suggests thousands separators.
            digits = r"^-?\d+$" if delimiter == ";" else r"^-?[1-9]\d\d$"
            has_integer = (
                delimiter != "," and pc.any(pc.match_substring_regex(cells, digits)).as_py()
            )
            if has_integer or (mark == "," and delimiter != ";"):
                raise DataError(
                    f"{locations(cells.to_pylist().index(ambiguous_cell))}: {ambiguous_cell!r} may "
                    "have a decimal mark or a thousands separator; "
                    "specify --decimal . or --decimal ,"
                )
        marks.append(mark or ".")
    return list(map(_parse_column, columns, marks))


def _infer_decimal_mark(cells: pa.Array) -> tuple[str | None, str | None]:
    """Return the mark of the first three unambiguous `cells`, and the first ambiguous cell."""
    votes: list[str] = []
    ambiguous_cell = None
    sample = cells[:_SAMPLED_CELLS].to_pylist()
    if not any("." in cell or "," in cell for cell in sample):
        sample = cells.filter(pc.match_substring_regex(cells, "[.,]"))[:_SAMPLED_CELLS].to_pylist()
    for cell in sample:
        marks = [mark for mark in ".," if _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(cell)]
        if len(marks) == 1:
            votes += marks
        elif marks and not ambiguous_cell and ("." in cell or "," in cell):
            ambiguous_cell = cell
        if len(votes) == 3:
            break
    return max(votes, key=votes.count, default=None), ambiguous_cell


def _parse_column(cells: pa.Array, decimal_mark: str) -> Column:
    """Parse `cells`. The first number fixes the unit, and a cell with another unit stays text."""
    with suppress(pa.ArrowInvalid):
        _cast_to_floats(cells[:_SAMPLED_CELLS], decimal_mark)  # A failed cast is slow.
        return Column(_cast_to_floats(cells, decimal_mark))
    sample = [cells[i].as_py() for i in range(0, len(cells), len(cells) // _SAMPLED_CELLS + 1)]
    if not any(map(is_number, sample)) and not all(map(is_missing, sample)):
        return Column.from_text(np.array(cells.to_pylist(), TEXT_DTYPE))
    encoded = cells.dictionary_encode()
    distinct_cells = encoded.dictionary.to_pylist()
    parsed = [parse_number(cell, decimal_mark) for cell in distinct_cells]
    unit = next((number[1] for number in parsed if number), "")
    numbers = np.array([x[0] if x and x[1] == unit else np.nan for x in parsed])
    text = np.array(["" if is_missing(cell) else cell for cell in distinct_cells], TEXT_DTYPE)
    text[~np.isnan(numbers)] = ""
    indices = np.from_dlpack(encoded.indices).astype(np.intp)
    return Column(numbers[indices], text[indices] if (text != "").any() else None, unit)


def _cast_to_floats(cells: pa.Array, decimal_mark: str) -> np.ndarray:
    """Return `cells` as float64, or raise `ArrowInvalid` unless all are plain numbers."""
    if decimal_mark == ",":
        # A point must fail the cast, as it may be a thousands separator.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    return np.from_dlpack(cells.cast(pa.float64()))
