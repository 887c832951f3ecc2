"""Data sets that need no download: scikit-learn's digits and the generated series."""

import importlib.util
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hwrc.data.arrays import images_from_arrays
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.data.splits import hold_out
from hwrc.data.tasks import FORECAST_GENERATORS, GENERATORS
from hwrc.errors import MissingDependencyError

BUILTIN_NAMES = ("digits", *GENERATORS)
TEST_STEPS = 4000
TEST_WARMUP_STEPS = 200


def open_builtin_dataset(name: str) -> DataSource:
    """Return the training and test readers of `name`, one of `BUILTIN_NAMES`."""
    if name == "digits":
        return DataSource(
            lambda _: _load_digits()[0], lambda _: _load_digits()[1], "a fixed fifth is held out"
        )
    return DataSource(
        partial(_generate_series, name, False),
        partial(_generate_series, name, True),
        "a separate series",
    )


def _load_digits() -> tuple[Samples, Samples]:
    """Return `(train, test)` of Alpaydin and Kaynak's 8 × 8 digits, scaled from 0–16 to 0–255."""
    # Importing scikit-learn would take longer than scoring a model, so its file is read directly.
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise MissingDependencyError(
            "the digits data set requires scikit-learn; run `pip install scikit-learn`"
        )
    path = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(path, np.uint8, delimiter=",")
    pixels = np.rint(table[:, :-1] * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8)
    return hold_out(images_from_arrays(pixels, table[:, -1]), 0.2)


def _generate_series(name: str, is_test: bool, options: ReaderOptions) -> Samples:
    """Generate one split of `name`. Only the training split depends on `options.seed`."""
    generator, train_steps = GENERATORS[name]
    if generator in FORECAST_GENERATORS:
        generator = partial(generator, horizon=options.horizon or 1)
    if is_test:
        samples = generator(TEST_WARMUP_STEPS + TEST_STEPS, (0, 1))
        return replace(samples, warmup_steps=TEST_WARMUP_STEPS)
    return generator(train_steps, (options.seed % 2**32, 0))
