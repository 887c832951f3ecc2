"""The registry of file formats: one reader function for each file suffix.

A reader's kind fixes its signature:

| Kind | Signature | Result |
|---|---|---|
| `table` | `(path, options)` | a `Table` of named columns |
| `arrays` | `(path)` | a dict of named NumPy arrays |
| `samples` | `(path, options)` | `Samples`, from a file of many samples and their targets |
| `audio` | `(path)` | float32 `[time, 1]` within ±1, and the sample rate in Hz |
| `image` | `(path)` | a context manager that yields a Pillow image |

Column selection, resampling, resizing, class directories and splits are shared by all readers.
"""

import os
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

ReaderKind = Literal["table", "arrays", "samples", "audio", "image"]
SampleKind = Literal["images", "audio", "tables"]


class FileFormat(NamedTuple):
    kind: ReaderKind
    reader: str
    """`module:function`. It is imported on first use, so a format costs no start-up time."""


FILE_FORMATS: dict[str, FileFormat] = {}
"""Lower-case suffix, without its dot, to file format."""


def register_reader(kind: ReaderKind, reader: str, suffixes: str) -> None:
    """Register `reader`, given as `module:function`, for the space-separated `suffixes`."""
    FILE_FORMATS.update(dict.fromkeys(suffixes.split(), FileFormat(kind, reader)))


register_reader("table", "hwrc.data.readers.text.parser:read_text_table", "csv tsv txt dat lvm")
register_reader("table", "hwrc.data.readers.parquet:read_parquet", "parquet pq")
register_reader("table", "hwrc.data.readers.excel:read_spreadsheet", "xlsx xlsm xls ods")
register_reader("table", "hwrc.data.readers.wfdb:read_wfdb_record", "hea")
register_reader("table", "hwrc.data.readers.edge_impulse:read_acquisition", "json cbor")
register_reader("arrays", "hwrc.data.readers.hdf5:read_hdf5_arrays", "h5 hdf5")
register_reader("arrays", "hwrc.data.readers.npy:read_numpy_arrays", "npy npz")
register_reader("arrays", "hwrc.data.readers.matlab:read_matlab_arrays", "mat")
register_reader("samples", "hwrc.data.readers.ucr:read_ts", "ts")
register_reader(
    "audio", "hwrc.data.readers.audio:read_audio", "wav wave flac ogg opus mp3 aif aiff"
)
register_reader(
    "image",
    "hwrc.data.pixels:open_image",
    "png jpg jpeg jpe jfif webp bmp gif tif tiff pgm ppm pbm pnm avif heic heif",
)
FILE_FORMATS[""] = FILE_FORMATS["csv"]

_SAMPLE_KINDS: dict[ReaderKind | None, SampleKind] = {
    "table": "tables",
    "arrays": "tables",
    "audio": "audio",
    "image": "images",
}
_import_reader = cache(resolve_name)


def get_suffix(path: str) -> str:
    """Return the lower-case suffix of `path` without its dot, or "" if it has none."""
    return os.path.splitext(path)[1][1:].lower()  # noqa: PTH122  (`Path` is ten times slower.)


def get_reader_kind(path: str) -> ReaderKind | None:
    """Return the kind of the reader for the suffix of `path`, or `None` if none is registered."""
    file_format = FILE_FORMATS.get(get_suffix(path))
    return file_format.kind if file_format else None


def get_sample_kind(path: str) -> SampleKind | None:
    """Return the kind of sample that `path` is in a directory, or `None` if it cannot be one."""
    return _SAMPLE_KINDS.get(get_reader_kind(path))


def load_reader(path: str) -> Callable[..., Any]:
    """Import and return the reader for `path`. An unregistered suffix gets the CSV reader."""
    return _import_reader(FILE_FORMATS.get(get_suffix(path), FILE_FORMATS["csv"]).reader)
