"""Measure the near-copy search: its time, its recall on edited copies, and the clusters it finds.

python -m sims.splits cifar10
"""

import argparse
import io
import time
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from hwrc.data import load_dataset
from hwrc.data.duplicates.fingerprints import find_training_data
from hwrc.data.duplicates.search import find_near_copies
from sims.tables import print_table

COPY_COUNT = 250


def recompress(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75)
    return Image.open(buffer)


def shift_image(image, pixels):
    padded = np.pad(image, [(pixels, 0), (pixels, 0), (0, 0)], "edge")
    return padded[: image.height, : image.width]


EDITS = {
    "JPEG, quality 75": recompress,
    "Resized to 75% and back": lambda image: ImageOps.scale(image, 0.75).resize(image.size),
    "Shifted diagonally by 1 pixel": lambda image: shift_image(image, 1),
    "Shifted diagonally by 2 pixels": lambda image: shift_image(image, 2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a data set of RGB images")
    dataset = load_dataset(parser.parse_args().data)
    train, rng = dataset.train, np.random.default_rng(0)
    find_near_copies(train.take(range(10)))  # Imports SciPy before the timing.
    rows = []
    for count in (len(train) // 4, len(train) // 2, len(train)):
        samples, start = (
            train.take(np.sort(rng.permutation(len(train))[:count])),
            time.process_time(),
        )
        sizes = np.bincount(find_near_copies(samples))
        seconds = time.process_time() - start
        rows.append([f"{count:,}", f"{seconds:.1f}", f"{sizes[sizes > 1].sum():,}", sizes.max()])
    print_table(["Images", "CPU seconds", "Images in a cluster", "Largest cluster"], rows, 0)

    originals = rng.permutation(len(train))[: len(EDITS) * COPY_COUNT]
    edits = np.repeat(list(EDITS.values()), COPY_COUNT)
    copies = [
        edit(Image.fromarray(train.images[i])) for edit, i in zip(edits, originals, strict=True)
    ]
    samples = train.take([*range(len(train)), *originals])
    samples = replace(samples, inputs=np.concatenate([train.images, np.stack(copies)]))
    clusters = find_near_copies(samples)
    is_clustered = clusters[len(train) :] == clusters[originals]
    copy_samples = samples.take(range(len(train), len(samples)))
    is_recognized = find_training_data(copy_samples, dataset.origin["fingerprints"])
    recalls = np.reshape([is_clustered, is_recognized], (2, len(EDITS), -1)).mean(2).T
    rows = [
        [name, *map("{:.0%}".format, recall)] for name, recall in zip(EDITS, recalls, strict=True)
    ]
    print_table(["Copy", "Kept with its original", "Left out by eval"], rows)


if __name__ == "__main__":
    main()
