"""Deriving the names in generated code from the name of the exported file."""

import re
import unicodedata
from pathlib import Path

from hwrc.errors import OutputPathError


def check_file_name(path: Path) -> None:
    """Raise `OutputPathError` if a C or Verilog string literal cannot hold the name of `path`."""
    OutputPathError.require(
        path.name.isprintable() and not re.search(r"""["'\\]|\?\?""", path.name),
        f"{path}: source code cannot name this file; "
        "remove quotes, backslashes, control characters and '??' from its name",
    )


def make_identifier(stem: str) -> str:
    """Return `stem` as ASCII letters, digits and single underscores.

    Accents are removed, and any other letter becomes `u` and its code point.
    """
    letters = (c for c in unicodedata.normalize("NFKD", stem) if not unicodedata.combining(c))
    escaped = "".join(c if c.isascii() or not c.isalnum() else f"u{ord(c):04x}" for c in letters)
    return re.sub(r"[\W_]+", "_", escaped, flags=re.ASCII).strip("_")
