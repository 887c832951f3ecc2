"""Recognize the CSV files that `hwrc run` writes, which are not data."""

import re
from pathlib import Path

_HEADER_AND_SOURCE = re.compile(rb'input,.*\n(?:[^,\n]*|"[^\n]*?)\.[A-Za-z]\w*(?:\[\d+\])?"?,')


def is_prediction_file(path: str) -> bool:
    """Return whether `path` is a CSV file whose first column, `input`, has a file name."""
    if not path.lower().endswith(".csv") or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(_HEADER_AND_SOURCE.match(file.read(2**16)))
