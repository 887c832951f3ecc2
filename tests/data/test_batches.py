import numpy as np
import pytest

from hwrc.data.batches import MAX_BATCH_VALUES, map_batches
from hwrc.errors import DataError


def test_map_batches_preserves_order_of_ragged_series():
    series = [np.full((length, 1), index) for index, length in enumerate([3, 5, 3, 1, 5])]
    assert map_batches(lambda x: x.sum(axis=1), series).ravel().tolist() == [0, 5, 6, 3, 20]
    assert [y.tolist() for y in map_batches(np.negative, series)] == [(-x).tolist() for x in series]


def test_map_batches_bounds_values_per_batch():
    sizes = []
    images = np.arange(200, dtype=np.uint8).repeat(64 * 64).reshape(200, 64, 64, 1)
    result = map_batches(lambda x: sizes.append(x.size) or x[:, 0, 0], images)
    assert result.ravel().tolist() == list(range(200))
    assert max(sizes) <= MAX_BATCH_VALUES < images.size


def test_map_batches_rejects_empty_input():
    with pytest.raises(DataError, match="no samples"):
        map_batches(np.negative, [])
