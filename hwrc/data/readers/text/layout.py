"""Locate a table in a text file: its delimiter, its header and its first data row."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.text.cells import UNIT_PATTERN, is_missing, is_number
from hwrc.data.tables.table import extract_words, normalize_name
from hwrc.errors import DataError

Row = list[str]

_SAMPLED_ROWS = 15
_UNIT_CELL = re.compile(
    rf"[(\[].*[)\]]|{UNIT_PATTERN}|(?i:sec(ond)?s?|volts?|amp(ere)?s?|sequence|units?)|-|"
)
_COUNTER_NAME = re.compile(r"\b(n|no|nr|i|index|idx|row|count|counter|sample|step|seq|frame)\b")
_TIME_NAME = re.compile(
    r"\b(t|ts|ms|us|time|timestamp|date|datetime|when|epoch|elapsed|millis|micros|ticks?"
    r"|zeit|datum|fecha|temps|tiempo)\b"
)


@dataclass
class TextLayout:
    """The position and the column types of a table in a text file."""

    delimiter: str
    column_count: int
    numeric_columns: list[int]
    label_columns: list[int]
    """The indices of the columns of text without digits."""
    names: Row = field(default_factory=list)
    units: Row = field(default_factory=list)
    header_line: int = 0
    """The index of the header's line, or of the first row's if there is no header."""
    first_line: int = 0

    def count_numbers(self, row: Row) -> int:
        return sum(i < len(row) and is_number(row[i]) for i in self.numeric_columns)

    def is_complete(self, row: Row) -> bool:
        """Return whether `row` has a number or a missing value in every numeric column."""
        cells = [row[i] for i in self.numeric_columns if i < len(row)]
        is_valid = all(is_number(cell) or is_missing(cell) for cell in cells)
        return is_valid and len(cells) == len(self.numeric_columns) and any(map(is_number, cells))

    def is_comment(self, row: Row) -> bool:
        """Return whether `row` starts with `#`, unless as data, like `#ff0000` or `#REF!`."""
        if not re.match(r"#(?!N/A|[A-Z/0]+[!?]|\d)", row[0]):
            return False
        return row[0].startswith("# ") or not self.is_complete(row)


def split_line(line: str, delimiter: str) -> Row:
    """Return the cells of `line`. The `delimiter` " " matches any run of spaces and tabs."""
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells] or [""]


def detect_layout(
    head: list[str], options: ReaderOptions, format_location: Callable[[int], str]
) -> TextLayout:
    """Detect the layout from a file's first lines, `head`. With `skip_rows`, it has no preamble."""
    delimiter = options.delimiter or _detect_delimiter(head, options.decimal)
    all_rows = [split_line(line, delimiter) for line in head]
    lines = [index for index, row in enumerate(all_rows) if any(row)]
    rows = [all_rows[index] for index in lines]
    sample = _sample_data_rows(rows)
    DataError.require(
        sample, f"{format_location(0)} and the next {len(head) - 1:,} lines have no rows of numbers"
    )
    column_count = len(sample[0])
    columns = [[x for x in column if not is_missing(x)] for column in zip(*sample, strict=True)]
    numeric_columns = [i for i, x in enumerate(columns) if 2 * sum(map(is_number, x)) >= len(x) > 0]
    label_columns = [
        i for i, x in enumerate(columns) if 2 * sum(bool(re.search(r"\d", c)) for c in x) <= len(x)
    ]
    layout = TextLayout(delimiter, column_count, numeric_columns, label_columns)
    start = _find_first_complete_row(rows, sample, layout)
    header = _find_header(rows, start, sample, layout, options)
    if header is None and options.skip_rows is not None:
        start = 0
    if header is None:
        # A malformed first row must raise an error, not be skipped as a title.
        while start and (
            2 * layout.count_numbers(rows[start - 1]) > len(numeric_columns) > 1
            or _has_only_missing_values(rows[start - 1])
        ):
            start -= 1
        layout.header_line = layout.first_line = lines[start]
        return layout
    location = format_location(lines[header])
    text = head[lines[header]], head[lines[min(max(start, header + 1), len(rows) - 1)]]
    layout.names = _align_header(rows[header], sample[::-1], text, layout, location)
    layout.column_count = max(column_count, len(layout.names))
    last = header
    while last + 1 < start and not _is_data_row(rows[last + 1], sample[0], layout):
        last += 1
        layout.units = rows[last] if _is_units_row(rows[last]) else layout.units
    layout.header_line, layout.first_line = lines[header], lines[last] + 1
    return layout


def _find_header(
    rows: list[Row], start: int, sample: list[Row], layout: TextLayout, options: ReaderOptions
) -> int | None:
    """Return the header's index in `rows`, at most that of the first complete row, or `None`."""
    columns = [i for i in range(layout.column_count) if not all(is_missing(x[i]) for x in sample)]
    expected_names = {
        normalize_name(name)
        for name in (*options.target_names, *options.input_names, *options.column_layout)
    }

    def count_names(row: Row) -> int:
        """Return how many cells of `row` are expected names. Numbers count only if all are."""
        cells = [cell for cell in row if normalize_name(cell.lstrip("#")) in expected_names]
        return len(cells) if len(cells) == len(row) > 2 else sum(not is_number(x) for x in cells)

    headers = [
        i
        for i in range(start + 1)
        if _is_header(rows[i : i + 2], i < start, columns, layout)
        or (count_names(rows[i]) and len(rows[i]) == layout.column_count)
    ]
    if options.skip_rows is not None or not headers:
        return 0 if 0 in headers else None

    def rank_header(index: int) -> tuple[int, bool, bool, int]:
        row = rows[index]
        is_second_row = index - 1 in headers and (
            _is_units_row(row) or _is_malformed(row, sample[0])
        )
        return count_names(row), not is_second_row, not layout.is_comment(row), index

    header = max(headers, key=rank_header)
    # Name and value pairs under a line of text are an instrument's settings.
    settings = [row for row in rows[header + 1 : start] if layout.count_numbers(row)]
    has_settings = len(settings) > 2 and all(
        2 * layout.count_numbers(x) <= len(x) == 2 for x in settings
    )
    return None if has_settings and len(layout.numeric_columns) > 1 else header


def _detect_delimiter(head: list[str], decimal_mark: str | None) -> str:
    """Return the delimiter that puts the most digits of the last lines in numeric cells."""
    data_lines = (x for x in reversed(head) if re.search(r"\d", x) and not x.startswith("# "))
    lines = list(islice(data_lines, _SAMPLED_ROWS))[::-1]
    digit_counts: dict[str, int] = {}
    for delimiter in "\t;,| ":
        if not any(delimiter in line for line in lines):
            continue
        rows = [split_line(line, delimiter) for line in lines]
        cells = [cell for row in rows for cell in row]
        # Spaces also occur inside the cells of a file that has another delimiter.
        is_inside_cells = delimiter == " " and (
            digit_counts.keys() - {","}
            or any(re.search(r"\d,|,-?\d", x) and not is_number(x) for x in cells)
        )
        if _find_common_length(rows) > 1 and not (is_inside_cells and digit_counts):
            digit_counts[delimiter] = len(re.sub(r"\D", "", "".join(filter(is_number, cells))))
    delimiter = max(digit_counts, key=digit_counts.__getitem__, default=",")
    numbers = [line.strip() for line in lines if is_number(line) and '"' not in line]
    if delimiter != "," or 2 * len(numbers) <= len(lines) or "," not in "".join(numbers):
        return delimiter
    # Lines such as `1,5` are one column of decimals or two columns of integers.
    if decimal_mark:
        return ";" if decimal_mark == "," else ","
    if text_lines := [line for line in takewhile(lambda x: not is_number(x), head) if line.strip()]:
        is_indexed = _is_increasing([number.partition(",")[0] for number in numbers])
        return "," if "," in text_lines[-1] or is_indexed else ";"
    return ";" if any(re.search(r",0\d|^-0,", number) for number in numbers) else ","


def _find_common_length(rows: Iterable[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _sample_data_rows(rows: list[Row]) -> list[Row]:
    """Return the last `rows` with numbers in reverse order, back to a header at the most."""
    sample: list[Row] = []
    for row in reversed(rows):
        if any(map(is_number, row)) and not re.match(r"#(\s|$)", row[0]):
            sample.append(row)
        elif len(sample) > 2 and len(row) >= len(sample[-1]) and not any(map(is_missing, row)):
            break
        if len(sample) == _SAMPLED_ROWS:
            break
    length = _find_common_length(sample[::-1]) if sample else 0
    return [row for row in sample if len(row) == length]


def _find_first_complete_row(rows: list[Row], sample: list[Row], layout: TextLayout) -> int:
    """Return the index of the first of `rows` that is like `sample`, rather than a setting."""
    # A setting's name occurs once, while a class or a tag such as `DataValue` recurs.
    counts = Counter(row[0] for row in rows)
    is_tagged = 0 not in layout.numeric_columns and len({row[0] for row in sample}) == 1 < len(
        sample
    )
    has_digits = all(re.search(r"\d", row[0]) for row in sample)
    for index, row in enumerate(rows):
        is_setting = (is_tagged and counts[row[0]] <= 2 and row[0] != sample[0][0]) or (
            has_digits and not re.search(r"\d", row[0]) and not is_missing(row[0])
        )
        is_long_enough = len(row) >= layout.column_count
        if (
            is_long_enough
            and layout.is_complete(row)
            and not is_setting
            and not layout.is_comment(row)
        ):
            return index
    return 0


def _is_header(
    rows: list[Row], is_above_data: bool, columns: list[int], layout: TextLayout
) -> bool:
    """Return whether `rows[0]` has a name or a consecutive number for most of the `columns`."""
    row = rows[0]
    numbers = [row[i] for i in layout.numeric_columns if i < len(row) and is_number(row[i])]
    first = next((k for k in (0, 1) if numbers == [str(k + i) for i in range(len(numbers))]), None)
    if not is_above_data:  # pandas names the columns of an array 0, 1, 2 and so on.
        has_decimals = len(numbers) > 1 and not all(map(str.isdecimal, rows[-1]))
        return (
            first == 0
            and len(numbers) >= len(row) - 1
            and (row[0] == "" != rows[-1][0] or (row == numbers and has_decimals))
        )
    row = [""] * (len(row) == layout.column_count - 1) + row
    columns = columns[1:] or columns
    name_count = sum(i < len(row) and not (is_missing(row[i])) for i in columns)
    return first is not None and 2 * name_count > len(columns) and len(row) >= columns[-1]


def _is_units_row(row: Row) -> bool:
    cells = [cell for cell in row[1:] or row if not is_number(cell)]
    return any(cells) and all(map(_UNIT_CELL.fullmatch, cells))


def _is_malformed(row: Row, data_row: Row) -> bool:
    """Return whether `row` has a date, decimals or an error code where `data_row` has a value."""
    pattern = r"(?i)\b\d+[.,．，]\d|^#.*[!?]$|^[-+]?inf(inity)?$"
    # With one numeric column, no other cell shows that `about 0` is in a data row.
    pattern += r"|\b\d+\b" * (sum(map(is_number, data_row)) == 1)
    return len(row) == len(data_row) and any(
        re.search(pattern, cell)
        if is_number(value)
        else re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", value) and re.search(r"\d.*\d", cell)
        for cell, value in zip(row, data_row, strict=True)
    )


def _has_only_missing_values(row: Row) -> bool:
    """Return whether `row` is like `NaN,NaN`. Dashes alone are a rule or a row of units."""
    return all(map(is_missing, row)) and any(cell.strip("-") for cell in row)


def _is_data_row(row: Row, data_row: Row, layout: TextLayout) -> bool:
    """Return whether a `row` below the header is data, valid or not, rather than units or text."""
    has_values = (
        layout.count_numbers(row) or _has_only_missing_values(row) or _is_malformed(row, data_row)
    )
    return bool(has_values) and not layout.is_comment(row)


def _is_increasing(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,18}", cell)]
    return len(numbers) == len(cells) and numbers == sorted(set(numbers))


def _align_header(
    header: Row, rows: list[Row], lines: tuple[str, str], layout: TextLayout, location: str
) -> Row:
    """Return one name for each column of `rows`. `lines` are the raw header and first row."""
    names = [header[0].lstrip("#") or header[0], *header[1:]]
    if names[0] == "#" and len(names) > layout.column_count:
        del names[0]
    # Splitting at spaces discards an empty last cell.
    has_discarded_cell = layout.delimiter == " " and [
        bool(re.search(r"\S $", x)) for x in lines
    ] == [False, True]
    if len(names) >= layout.column_count + has_discarded_cell:
        return names
    # R omits its column of row names from the header.
    first, second = ([row[min(i, len(row) - 1)] for row in rows] for i in (0, 1))
    has_row_names = _is_increasing(first) or (
        len(set(first)) == len(first) and not any(map(is_number, first))
    )
    if any(any(row[len(names) - (names[-1] == "") :]) for row in rows):
        DataError.require(
            len(names) == 1 or (has_row_names and len(names) == layout.column_count - 1),
            f"{location}: the header has {len(names)} names, but the rows have "
            f"{layout.column_count} cells; name every column, or specify --delimiter",
        )
        return ["", *names] if has_row_names and len(names) == layout.column_count - 1 else []
    # The rows end in a delimiter: either a trailing one, or the one before an empty column.
    if not has_row_names or not names[0] or re.match(r"0\b", lines[1]):
        return names
    is_time = [bool(_TIME_NAME.search(extract_words(name))) for name in [*names, ""][:2]]
    is_dated = [
        all(re.search(r"\d[-/.:]\d", x) and not is_number(x) for x in c) for c in (first, second)
    ]
    if re.match(r'"\d+".*[,;\s]-?\d', lines[1]) or (
        is_time == [True, False] and is_dated == [False, True]
    ):
        return ["", *names]
    is_counter = _is_increasing(first) and int(first[-1]) - int(first[0]) == len(first) - 1
    DataError.require(
        _COUNTER_NAME.search(extract_words(names[0])) if is_counter else is_time[0],
        f"{location}: the rows end in a delimiter that the header lacks, so {names[0]!r} may "
        "name the first column or, if that has R's row names, the second. Append a delimiter "
        "to the header or, for row names, prepend the name id",
    )
    return names
