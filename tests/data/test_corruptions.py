import numpy as np
import pytest

from hwrc.data.arrays import images_from_arrays
from hwrc.data.corruptions import CORRUPTIONS, corrupt_samples, robustness
from hwrc.errors import DataError
from tests.toolchain import require_module

LABELS = np.arange(10) % 2


def test_robustness_computes_corruption_error_from_cifar_10_c_files(tmp_path):
    def create_images(error_count):
        predictions = LABELS ^ (np.arange(10) < error_count)
        return np.broadcast_to(predictions[:, None, None, None], (10, 2, 2, 3)).astype(np.uint8)

    def compute_scores(batch):
        return np.eye(2)[batch[:, 0, 0, 0]]

    clean = images_from_arrays(create_images(1), LABELS)
    with pytest.raises(DataError, match=r"gaussian_noise\.npy: No such file"):
        robustness(compute_scores, clean, tmp_path)
    np.save(tmp_path / "labels.npy", np.tile(LABELS, 5))
    for name in CORRUPTIONS:
        error_count = [1, 2, 3, 4, 5] if name == "snow" else [1] * 5
        np.save(
            tmp_path / f"{name}.npy",
            np.concatenate([create_images(count) for count in error_count]),
        )
    result = robustness(compute_scores, clean, tmp_path)
    assert result.errors["snow"] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert result.corruption_errors["snow"] == pytest.approx(1.4)
    assert result.mean == pytest.approx((1.4 + 7 * 0.4) / 8)


@pytest.mark.toolchain
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_generated_corruptions_are_deterministic_and_grow_with_severity(name):
    require_module("imagecorruptions", ".[corruptions]")
    blocks = np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), np.uint8)
    clean = images_from_arrays(blocks.repeat(4, 1).repeat(4, 2), LABELS)
    mild, repeated, severe = (
        corrupt_samples(clean, name, severity).inputs.astype(int) for severity in (1, 1, 5)
    )
    assert (mild == repeated).all()
    assert 0 < abs(mild - clean.inputs).mean() < abs(severe - clean.inputs).mean()
