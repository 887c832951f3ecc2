import numpy as np
import pandas as pd
import pytest

from hwrc.data.arrays import images_from_arrays, series_from_arrays
from hwrc.errors import DataError

RAGGED_SERIES = [np.zeros((3, 2)), np.zeros((5, 2))]


@pytest.mark.parametrize(
    ("x", "y", "options", "input_shapes", "target_shapes"),
    [
        (np.zeros(6), np.zeros(6), {}, [(6, 1)], [(6, 1)]),
        ([[1, 2], [3, 4], [5, 6]], [0, 1, 0], {"classes": True}, [(3, 2)], [(3,)]),
        (np.zeros((2, 6)), [0, 1], {"classes": True, "rows": "samples"}, [(6, 1)] * 2, (2,)),
        (np.zeros((2, 6, 3)), [0.5, 1], {}, [(6, 3)] * 2, (2, 1)),
        (np.zeros((2, 6, 3)), np.zeros((2, 6)), {}, [(6, 3)] * 2, [(6, 1)] * 2),
        (RAGGED_SERIES, ["a", "b"], {"classes": True}, [(3, 2), (5, 2)], (2,)),
        (RAGGED_SERIES, [[0] * 3, [1] * 5], {"classes": True}, [(3, 2), (5, 2)], [(3,), (5,)]),
        ([[1, 2], [1, 2, 3]], [0, 1], {"classes": True}, [(2, 1), (3, 1)], (2,)),
    ],
)
def test_series_from_arrays_infers_input_and_target_shapes(
    x, y, options, input_shapes, target_shapes
):
    samples = series_from_arrays(x, y, **options)
    assert [series.shape for series in samples.inputs] == input_shapes
    actual = (
        [y.shape for y in samples.targets] if samples.has_step_targets else samples.targets.shape
    )
    assert actual == target_shapes


def test_class_indices_follow_numpy_unique():
    samples = series_from_arrays(np.zeros((3, 2, 1)), [10.0, 2.0, 10.0], classes=True)
    assert (samples.labels, samples.targets.tolist()) == (("2", "10"), [1, 0, 1])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [3, None]}), None, "X has NaN at row 1, column b"),
        (np.zeros(3), [0, np.inf, 0], "y has inf at row 1"),
        (np.zeros(3), np.zeros(4), "X has 3 steps, but y has 4"),
        ([np.zeros((3, 2)), np.zeros((4, 1))], None, r"X\[1\] has 1 channels"),
        (["a", "b"], None, "not an array of numbers"),
        (np.zeros(3, complex), None, "not real numbers"),
    ],
)
def test_series_from_arrays_rejects_invalid_input(x, y, message):
    with pytest.raises(DataError, match=message):
        series_from_arrays(x, y)


def test_images_from_arrays_normalizes_layout_and_scale():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 6, 5, 3), np.uint8)
    for array in (pixels / 255, pixels.astype(float), pixels.transpose(0, 3, 1, 2), list(pixels)):
        np.testing.assert_array_equal(images_from_arrays(array).inputs, pixels, strict=True)
    with pytest.raises(DataError, match="0 to 255"):
        images_from_arrays(pixels / 128 - 1)
