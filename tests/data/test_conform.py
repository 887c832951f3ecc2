import numpy as np
import pytest

from hwrc.data import load_dataset, load_inputs
from hwrc.errors import DataError
from tests.data.helpers import create_series_port


@pytest.fixture
def write_log(write_file):
    def write_at_rate(rate, has_time=True):
        values = np.random.default_rng(rate).normal(size=200)
        rows = (f"{i / rate:.4f}," * has_time + f"{x:.3f}\n" for i, x in enumerate(values))
        return write_file(f"log{rate}.csv", "time_s," * has_time + "v\n" + "".join(rows))

    return write_at_rate


def test_test_data_at_another_rate_is_rejected(write_log):
    with pytest.raises(DataError, match=r"log100\.csv has 100 steps per second.* has 50;"):
        load_dataset(write_log(50), write_log(100), horizon=1)


def test_similar_unknown_or_stated_rate_is_accepted(write_log):
    for test, options in (
        (write_log(52), {}),
        (write_log(99, has_time=False), {}),
        (write_log(100), {"sample_rate": 50}),
    ):
        assert load_dataset(write_log(50), test, horizon=1, **options).test.step_rate == 50


def test_input_at_another_rate_than_the_models_is_rejected(write_log):
    origin, port = load_dataset(write_log(50), horizon=1).origin, create_series_port(1)
    assert len(load_inputs([write_log(51)], port, origin=origin)) == 1
    with pytest.raises(DataError, match=r"log25\.csv has 25 steps per second"):
        load_inputs([write_log(25)], port, origin=origin)
