"""Escaping of user text, such as labels and file names, for terminals and spreadsheets.

The Raspberry Pi kit includes a copy of this module, so it imports nothing from hwrc.
"""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?\d*\.?\d+([eE][+-]?\d+)?")


def escape_control_characters(text: object) -> str:
    """Return `str(text)` as one line, with each non-printable character as a backslash escape."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + value if is_formula and not _NUMBER.fullmatch(value) else value


def escape_terminal_cell(text: str) -> str:
    """Escape a CSV cell for standard output, which may be a terminal or a redirected file."""
    return escape_formula(escape_control_characters(text))
