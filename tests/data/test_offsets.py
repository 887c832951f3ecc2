import numpy as np

from hwrc.data.offsets import find_large_offsets


def test_offset_is_found_only_where_float32_loses_the_variation():
    wave = 0.4 * np.sin(np.arange(100))
    values = np.column_stack([1e7 + wave, -5e9 + 100 * wave, 20 + wave, np.full(100, 1e9)])
    values[3] = np.nan
    assert find_large_offsets(values).tolist() == [1e7, -5e9, 0, 0]
