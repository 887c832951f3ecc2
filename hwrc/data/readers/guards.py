"""The size check and error translation that every reader applies to a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hwrc.errors import DataError, HwrcError, LimitError
from hwrc.text import format_quantity

MAX_FILE_BYTES = 8 * 10**9
"""The limit on one file's decompressed size."""


def check_data_size(path: str | Path, byte_count: int, memory_factor: int = 1) -> None:
    """Raise `LimitError` if `byte_count` exceeds `MAX_FILE_BYTES`, or if reading cannot allocate.

    Reading `path` is expected to take `memory_factor × byte_count` bytes of memory.
    """
    size_description = f"{path} contains {format_quantity(byte_count, 'B')} of data"
    LimitError.require(
        byte_count <= MAX_FILE_BYTES,
        f"{size_description}, over the {format_quantity(MAX_FILE_BYTES, 'B')} limit for one file; "
        "split the file or use a subset",
    )
    try:
        # No page is touched, so this costs nothing. It fails at once under a memory limit.
        np.empty(byte_count * memory_factor, np.uint8)
    except MemoryError:
        raise LimitError(
            f"{size_description}, too much to read into memory; use a subset"
        ) from None


@contextmanager
def translate_read_errors(path: str | Path, format_name: str) -> Iterator[None]:
    """Convert any exception from parsing `path` as `format_name` to an `HwrcError` naming it."""
    try:
        yield
    except HwrcError:
        raise
    except MemoryError:
        raise LimitError(f"out of memory while reading {path}; use a subset of the data") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        raise DataError(
            f"cannot read {path} as {format_name} ({error}); replace or remove the file"
        ) from None
