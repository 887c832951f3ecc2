"""Robustness to corrupted images, as in the ViR paper's Eq. 23 and Table 4."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.metrics import score
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.images import convert_images
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.extras import import_optional
from hwrc.progress import track_progress

CORRUPTIONS = (
    "gaussian_noise",
    "shot_noise",
    "defocus_blur",
    "motion_blur",
    "snow",
    "frost",
    "contrast",
    "jpeg_compression",
)
SEVERITIES = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class RobustnessResult:
    """Top-1 error rates: `clean` on the original images, `errors` by corruption and severity."""

    clean: float
    errors: dict[str, tuple[float, ...]]

    @property
    def corruption_errors(self) -> dict[str, float]:
        """CE_c = Σ_s E(s, c) − E(clean). As Eq. 23 is written, the clean error counts once."""
        return {name: sum(errors) - self.clean for name, errors in self.errors.items()}

    @property
    def mean(self) -> float:
        """CE, the mean of CE_c over the corruptions. Lower is more robust."""
        return float(np.mean(list(self.corruption_errors.values())))


def robustness(
    scores: Callable[[np.ndarray], np.ndarray],
    clean: Samples,
    folder: str | Path | None = None,
    seed: int = 0,
) -> RobustnessResult:
    """Measure the error rate of `scores` under every corruption and severity.

    `scores` maps uint8 `[batch, height, width, channels]` to `[batch, classes]`. The images are
    the CIFAR-10-C files in the directory `folder`, or else `clean` corrupted with `seed`.
    """

    def compute_error_rate(samples: Samples) -> float:
        return 1 - score(map_batches(scores, samples.inputs), samples)["accuracy"]

    errors = {
        name: tuple(
            compute_error_rate(corrupt_samples(clean, name, severity, folder, seed))
            for severity in SEVERITIES
        )
        for name in track_progress(CORRUPTIONS, "Corruptions")
    }
    return RobustnessResult(compute_error_rate(clean), errors)


def corrupt_samples(
    clean: Samples, name: str, severity: int, directory: str | Path | None = None, seed: int = 0
) -> Samples:
    """Return `clean` under the corruption `name`, read from `directory` or else generated.

    Generated corruptions use ImageNet-C's severities, which are stronger than CIFAR-10-C's.
    """
    DataError.require(
        clean.kind == "images" and clean.labels, "`clean` must be images with class labels"
    )
    SettingsError.require(
        name in CORRUPTIONS, f"the corruption must be one of {', '.join(CORRUPTIONS)}; got {name!r}"
    )
    SettingsError.require(severity in SEVERITIES, f"severity must be from 1 to 5; got {severity}")
    if directory is None:
        pixels = _corrupt_images(np.asarray(clean.inputs), name, severity, seed)
        targets = clean.targets
    else:
        pixels, targets = _read_cifar_10_c(Path(directory), name, severity)
        class_count = int(targets.max()) + 1
        DataError.require(
            class_count == len(clean.labels),
            f"{directory} has {class_count} classes, but the model has {len(clean.labels)}",
        )
    images = convert_images(pixels, ReaderOptions().match_samples(clean))
    return replace(clean, inputs=images, targets=targets, sources=())


def _read_cifar_10_c(directory: Path, name: str, severity: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 images and int64 labels. Each file has five test sets, by rising severity."""
    arrays = []
    for path in (directory / f"{name}.npy", directory / "labels.npy"):
        with translate_read_errors(path, "CIFAR-10-C"):
            arrays.append(np.split(np.load(path, mmap_mode="r"), len(SEVERITIES))[severity - 1])
    pixels, labels = arrays
    DataError.require(
        pixels.dtype == np.uint8 and pixels.ndim == 4 and labels.shape == pixels.shape[:1],
        f"{directory / name}.npy must contain one uint8 image for each entry of labels.npy",
    )
    return np.array(pixels), np.array(labels, np.int64)


def _corrupt_images(images: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    feature = "corrupting images without the CIFAR-10-C files in `folder`"
    corrupt = import_optional("imagecorruptions", "corruptions", feature).corrupt
    height, width = images.shape[1:3]
    DataError.require(
        min(height, width) >= 32,
        f"corruptions need images of at least 32 × 32 pixels; got {height} × {width}",
    )
    # imagecorruptions draws from NumPy's global generator.
    random_state = np.random.get_state()
    np.random.seed([seed, CORRUPTIONS.index(name), severity])
    try:
        return np.stack([corrupt(image, severity, name) for image in images])
    finally:
        np.random.set_state(random_state)
