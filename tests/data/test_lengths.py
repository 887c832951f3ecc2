from dataclasses import replace

import numpy as np
import pytest

from hwrc import progress
from hwrc.data.lengths import check_input_lengths, measure_supported_lengths
from hwrc.data.samples import Samples
from hwrc.errors import DataError

CLASSES = np.arange(40) % 2
TRAIN = Samples([np.full((64, 1), label, np.float32) for label in CLASSES], CLASSES, ("a", "b"))


@pytest.mark.parametrize(
    ("min_steps", "max_steps", "expected"), [(1, 10**6, (1, 0)), (20, 300, (17, 1023))]
)
def test_supported_lengths_exclude_only_lengths_that_collapse(min_steps, max_steps, expected):
    def compute_scores(batch):
        evidence = batch[:, 0] * (min_steps <= batch.shape[1] <= max_steps)
        return np.hstack([1 - evidence, evidence])

    assert measure_supported_lengths(compute_scores, TRAIN) == expected


@pytest.mark.parametrize(("length", "limit"), [(9, "at least 10"), (101, "at most 100")])
def test_unsupported_length_error_names_file_and_limit(length, limit):
    inputs = [np.zeros((n, 1), np.float32) for n in (10, 100, length)]
    samples = Samples(inputs, sources=("a.csv", "b.csv", "c.csv"))
    check_input_lengths({}, samples)
    with pytest.raises(
        DataError, match=f"c.csv has {length} steps, but the model requires {limit}"
    ):
        check_input_lengths({"input_steps": [10, 100]}, samples)


def test_segment_shorter_than_hop_is_counted_unless_all_are(capsys):
    settings = {"input_steps": [50, 0], "hop": 50}
    inputs = [np.zeros((n, 1), np.float32) for n in (2970, 30)]
    log = Samples(inputs, [np.zeros(len(x), np.int64) for x in inputs], ("a",))
    with progress.shown():
        check_input_lengths(settings, log)
        check_input_lengths(settings, replace(log, targets=None), is_continuous=True)
    assert capsys.readouterr().err.count("1 of 2 segments are shorter than 50 steps") == 2
    for samples in (log.take([1]), replace(log, targets=None)):
        with pytest.raises(DataError, match="has 30 steps, but the model requires at least 50"):
            check_input_lengths(settings, samples)
