"""Convert the result of any `table` or `arrays` reader to `Samples`."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_reader_kind, load_reader
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.data.tables.matrices import NamedArrays, convert_arrays_to_table
from hwrc.data.tables.sample_arrays import convert_sample_arrays, select_split_arrays
from hwrc.data.tables.series import convert_rows_to_steps, convert_table_to_samples
from hwrc.data.tables.table import Table
from hwrc.errors import DataError
from hwrc.progress import shown, track_progress

_MAX_LOGGED_FILES = 3
"""The files of one directory share a format, so later ones would repeat these files' messages."""


def open_tabular_file(path: str) -> DataSource:
    """Return the source for `path`. Arrays named for `train` and `test` give it a test split."""
    if get_reader_kind(path) != "arrays":
        return DataSource(
            lambda options: convert_table_to_samples(_read_table(path, options), options)
        )
    arrays = _read_arrays(path)
    convert = partial(_convert_arrays, path)
    train = select_split_arrays(arrays, "training|train")
    test = select_split_arrays(arrays, "testing|test")
    test = test or select_split_arrays(arrays, "validation|valid|val")
    if train and test:
        description = "the file's own test arrays"
        return DataSource(partial(convert, train), partial(convert, test), description)
    # A single match among other arrays, such as `test_voltage`, is an ordinary column.
    split = train or test
    return DataSource(partial(convert, split if len(split) >= min(len(arrays), 2) else arrays))


def read_table_files(paths: Sequence[str], options: ReaderOptions) -> Samples:
    """Read one series from each of `paths`, with one time step per row."""
    tables: list[Table] = []
    for path in track_progress(paths, "Reading recordings"):
        with nullcontext() if len(tables) < _MAX_LOGGED_FILES else shown(False):
            tables.append(_read_table(path, options))
    return convert_rows_to_steps(tables, options)


def _read_table(path: str, options: ReaderOptions) -> Table:
    DataError.require(
        not options.image_size, f"{path} has no image file suffix, but the model takes images"
    )
    if get_reader_kind(path) == "arrays":
        return convert_arrays_to_table(path, _read_arrays(path), options)
    return load_reader(path)(path, options)


def _read_arrays(path: str) -> NamedArrays:
    """Return the arrays in `path` by name, without scalars and empty arrays."""
    arrays = {name: x for name, x in load_reader(path)(path).items() if x.size and x.ndim}
    DataError.require(arrays, f"{path} contains no arrays; save its data as dense matrices")
    return arrays


def _convert_arrays(path: str, arrays: NamedArrays, options: ReaderOptions) -> Samples:
    samples = convert_sample_arrays(path, arrays, options)
    if samples is not None:
        return samples
    DataError.require(
        not options.image_size, f"{path} contains no images, but the model takes images"
    )
    return convert_table_to_samples(convert_arrays_to_table(path, arrays, options), options)
