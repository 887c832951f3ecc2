"""The named columns of one file, before they are assigned to inputs and targets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np

from hwrc.data.labels import format_names, normalize_label
from hwrc.errors import DataError

TEXT_DTYPE = np.dtypes.StringDType()
_BOOLEAN_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1, "off": 0, "on": 1}
_MISSING_TEXT = np.array(["", "nan", "NaN", "NA", "N/A", "#N/A"], TEXT_DTYPE)


@dataclass(frozen=True, eq=False)
class Column:
    """float64 `numbers`, NaN where a cell is not numeric, and those cells' strings in `text`."""

    numbers: np.ndarray
    text: np.ndarray | None = None
    unit: str = ""
    """The unit that the cells or a row of units state, if any."""

    @staticmethod
    def from_array(values: np.ndarray) -> "Column":
        """Return the vector `values` as numbers if all parse as such, and otherwise as text."""
        if values.dtype.kind in "SUT":
            with suppress(ValueError):
                values = values.astype(np.float64)
        if values.dtype.kind in "iuf":
            return Column(values.astype(np.float64, copy=False))
        return Column.from_text(values.astype(TEXT_DTYPE))

    @staticmethod
    def from_text(cells: np.ndarray) -> "Column":
        """Return the strings `cells` as a column with no numbers."""
        return Column(np.full(len(cells), np.nan), np.strings.strip(cells))

    @property
    def is_text(self) -> bool:
        """Whether text cells outnumber numeric cells."""
        text_count = 0 if self.text is None else np.count_nonzero(self.text != "")
        return bool(text_count > np.count_nonzero(~np.isnan(self.numbers)))

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.numbers).all()) and not self.is_text

    def find_missing_cells(self) -> np.ndarray:
        """Return a mask of the cells that have neither a number nor text."""
        is_missing = np.isnan(self.numbers)
        return is_missing if self.text is None else is_missing & np.isin(self.text, _MISSING_TEXT)

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.numbers[rows], None if self.text is None else self.text[rows], self.unit)

    def convert_booleans(self) -> "Column":
        """Return the column with true/false, yes/no or on/off converted to 1 and 0."""
        if self.text is None or not _BOOLEAN_WORDS.keys() & map(str.lower, self.text[:5].tolist()):
            return self
        lowercase, numbers = np.strings.lower(self.text), self.numbers.copy()
        for word, value in _BOOLEAN_WORDS.items():
            numbers[lowercase == word] = value
        return Column(numbers, np.where(np.isnan(numbers), self.text, ""))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. An unnamed column has the placeholder name `column <index>`."""

    path: str
    columns: dict[str, Column]
    has_header: bool
    line_numbers: np.ndarray | None = None
    """The line number of each row, if the file is text."""
    step_rate: float = 0.0
    """The rows per second, if the file's metadata states them."""

    @staticmethod
    def from_columns(
        path: str, names: list[str], columns: list[Column], line_numbers: np.ndarray | None = None
    ) -> "Table":
        """Build a table. `names` may be short or have blanks. Empty unnamed columns are dropped."""
        DataError.require(columns and len(columns[0].numbers), f"{path} has no rows of numbers")
        names = [" ".join(name.split()) for name in names] + [""] * len(columns)
        items = [
            (name or format_placeholder(index), column)
            for index, (name, column) in enumerate(zip(names, columns, strict=False))
            if name or not column.is_empty
        ]
        duplicates = [name for name, count in Counter(n for n, _ in items).items() if count > 1]
        DataError.require(
            not duplicates,
            f"{path} has several columns named {format_names(duplicates)}; rename them",
        )
        return Table(path, dict(items), any(names), line_numbers)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).numbers)

    def take(self, rows: np.ndarray) -> "Table":
        """Return the table of the row indices `rows`."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        line_numbers = None if self.line_numbers is None else self.line_numbers[rows]
        return replace(self, columns=columns, line_numbers=line_numbers)

    def find_empty_rows(self) -> np.ndarray:
        """Return a mask of the rows with neither a number nor text. It is never all true."""
        is_empty = np.ones(len(self), bool)
        for column in self.columns.values():
            is_empty &= np.isnan(column.numbers)
        for column in self.columns.values():
            if column.text is not None and is_empty.any():
                is_empty &= column.text == ""
        return is_empty & ~is_empty.all()

    def format_location(self, row: int) -> str:
        """Return the path and the line number of `row`, or its index if the file is binary."""
        location = f"row {row}" if self.line_numbers is None else f"line {self.line_numbers[row]}"
        return f"{self.path}, {location}"

    def describe_columns(self) -> str:
        """Return a clause for error messages that lists the valid column names or indices."""
        if self.has_header:
            return f"its columns are {format_names(self.columns, 40)}"
        return f"it has no header, so its {len(self.columns)} columns are indexed from 0"

    def find_column(self, name: str) -> str | None:
        """Return the key in `columns` for `name`, ignoring case and spacing, or `None`.

        If the table has no header, `name` may be an index, negative ones included. It may also
        be a glob pattern that matches exactly one column.
        """
        if name in self.columns:
            return name
        if not self.has_header and re.fullmatch(r"-?\d+", name):
            if -len(self.columns) <= int(name) < 0:
                return list(self.columns)[int(name)]
            name = format_placeholder(int(name))
        matches = [key for key in self.columns if normalize_name(key) == normalize_name(name)]
        matches = matches or self.match_pattern(name)
        return matches[0] if len(matches) == 1 else None

    def match_pattern(self, pattern: str) -> list[str]:
        """Return the columns that match the glob `pattern`, or else those of a matrix so named."""
        is_glob = "*" in pattern or "?" in pattern
        return [
            key
            for key in self.columns
            if (is_glob and fnmatchcase(key.casefold(), pattern.casefold().replace("[", "[[]")))
            or re.fullmatch(rf"{re.escape(pattern)}\[\d+\]", key)
        ]

    def resolve_columns(self, names: Iterable[str]) -> list[str]:
        """Return `find_column` of each of `names`, or raise `DataError` if one is missing."""
        keys = {name: self.find_column(name) for name in names}
        if missing := [name for name, key in keys.items() if key is None]:
            raise DataError(
                f"{self.path} has no column {format_names(missing)}; {self.describe_columns()}"
            )
        return list(filter(None, keys.values()))

    def get_values(
        self, names: Iterable[str], allow_missing: bool = False, offsets: Sequence[float] = ()
    ) -> np.ndarray:
        """Return finite float32 `[rows, len(names)]`. `allow_missing` makes empty cells NaN.

        `offsets`, one for each column, are subtracted in float64.
        """
        columns = {name: self.columns[name].convert_booleans() for name in names}
        values = np.empty((len(self), len(columns)), np.float32)
        for index, (name, column) in enumerate(columns.items()):
            numbers = values[:, index]
            with np.errstate(over="ignore"):
                numbers[:] = column.numbers - offsets[index] if offsets else column.numbers
            is_invalid = np.isinf(numbers) if allow_missing else ~np.isfinite(numbers)
            if column.text is not None:
                is_invalid |= column.text != ""
            self._check_cells(name, column, is_invalid)
        return values

    def get_labels(self, name: str) -> list[str]:
        """Return each cell of the column `name` as a normalized class label."""
        column = self.columns[name]
        numbers, indices = np.unique(column.numbers, return_inverse=True)
        number_labels = [normalize_label(x) if np.isfinite(x) else "" for x in numbers.tolist()]
        cells = np.array(number_labels, TEXT_DTYPE)[indices]
        if column.text is not None:
            cells = np.where(column.text == "", cells, column.text)
        is_missing = np.isin(cells, _MISSING_TEXT)
        self._check_cells(name, Column(column.numbers), is_missing)
        labels = {cell: normalize_label(cell) for cell in set(cells.tolist())}
        return [labels[cell] for cell in cells.tolist()]

    def _check_cells(self, name: str, column: Column, is_invalid: np.ndarray) -> None:
        """Raise `DataError` for the first row of `column` at which `is_invalid` is true."""
        if not is_invalid.any():
            return
        row, remedy = int(is_invalid.argmax()), ""
        if column.text is not None and column.text[row]:
            cause = f"{column.text[row][:40]!r} is not a number in the column's format"
        elif np.isnan(column.numbers[row]):
            cause = "the value is missing (NaN)"
            remedy = ", or specify --missing interpolate or --missing drop"
        else:
            cause = f"{column.numbers[row]} does not fit a 32-bit float"
        others = f", and {is_invalid.sum() - 1:,} more in that column" * int(is_invalid.sum() > 1)
        raise DataError(
            f"{self.format_location(row)}, column {name!r}: {cause}; "
            f"correct or remove that row{others}{remedy}"
        )


def format_placeholder(index: int) -> str:
    """Return the name of the unnamed column at `index`."""
    return f"column {index}"


def is_placeholder(name: str) -> bool:
    """Return whether `name` is one that `format_placeholder` gives."""
    return bool(re.fullmatch(r"column \d+", name))


def normalize_name(name: str) -> str:
    """Return `name` case-folded and NFKC-normalized, without whitespace and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=4096)
def extract_words(name: str, keep_unit: bool = False) -> str:
    """Return `elapsed time` for `elapsedTime (ms)`, or `elapsed time ms` with `keep_unit`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name if keep_unit else re.sub(r"[(\[].*", "", name))
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def is_integral(numbers: np.ndarray) -> bool:
    """Return whether all `numbers` other than NaN are integers."""
    return bool((np.isnan(numbers) | (numbers == np.rint(numbers))).all())
