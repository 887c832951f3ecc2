from dataclasses import replace

import numpy as np
import pytest

from hwrc.settings.images import ImageSettings
from hwrc.training.gradient.recipe import choose_image_recipe
from tests.models.images import generate_stripes


@pytest.mark.parametrize(
    ("image_count", "side", "expected"),
    [
        (100, 40, (16, 0.5, 1 / 8)),
        (1500, 40, (32, 0.2, 1 / 8)),
        (100, 8, (64, 0.03, 1 / 16)),
        (10_000, 40, (128, 0.03, 1 / 16)),
    ],
)
def test_only_small_sets_of_large_images_get_extra_regularization(image_count, side, expected):
    images = np.broadcast_to(np.uint8(0), (image_count, side, side, 1))
    recipe = choose_image_recipe(replace(generate_stripes(2), inputs=images), ImageSettings(), 0.02)
    assert (recipe.batch_size, recipe.weight_decay, recipe.augmentation.max_shift) == expected
