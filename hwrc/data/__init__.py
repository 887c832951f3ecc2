"""File readers, splits, named data sets and generated series."""

from hwrc.data.loading import load_dataset, load_inputs, load_test
from hwrc.data.samples import Dataset, Samples

__all__ = ["Dataset", "Samples", "load_dataset", "load_inputs", "load_test"]
