"""Decode a text file."""

from pathlib import Path

from charset_normalizer import from_bytes

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.errors import DataError

DEFAULT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: str, options: ReaderOptions) -> str:
    """Return the text of `path`, in `options.encoding` or else in one of `DEFAULT_ENCODINGS`."""
    encodings = [options.encoding] if options.encoding else DEFAULT_ENCODINGS
    with translate_read_errors(path, "text"):
        check_data_size(path, Path(path).stat().st_size, memory_factor=6)
        # The threshold is lifted, because a table of numbers does not look like prose.
        match = from_bytes(Path(path).read_bytes(), cp_isolation=encodings, threshold=100).best()
    DataError.require(
        match is not None and "\0" not in str(match),
        f"{path} is binary, or is not text in {', '.join(encodings)}; "
        "export it as CSV, or specify its --encoding",
    )
    return str(match)
