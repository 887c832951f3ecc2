"""A data set that has been located but not read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples

SplitReader = Callable[[ReaderOptions], Samples]


@dataclass(frozen=True)
class DataSource:
    """Lazy readers of a data set's splits, so that a command reads only the split that it needs."""

    read_train: SplitReader
    """Reads the training split, or all samples if there is no test split."""
    read_test: SplitReader | None = None
    split_description: str = ""
    """Where the test split comes from, for display."""
    directory: Path | None = None
    """Set if `read_train` reads one sample from each file under this directory."""
