"""Small untrained models with known outputs, and input files for them."""

from pathlib import Path

import numpy as np
from PIL import Image

from hwrc.program import (
    Builder,
    Dense,
    ImageInput,
    MatMul,
    ModelFile,
    Output,
    Pool,
    Range,
    Reshape,
    Ring,
    Scan,
    SeriesInput,
)

METADATA = {"settings": {"data": {"name": "toy"}}, "scores": {"integer": {"accuracy": 0.75}}}


def build_brightness_classifier(labels=("left", "right"), name="brightness", size=4):
    """Return a model that predicts which half of a square grey image is brighter."""
    builder = Builder(ImageInput(size, size, 1))
    left_mask = np.tile(np.repeat([1, 0], size // 2), size)
    weights = Dense(np.stack([left_mask, 1 - left_mask]))
    builder.add(MatMul(weights, trained=True), builder.add(Reshape((size**2,)), 0))
    return ModelFile(builder.finish(Output.from_labels(labels, 1 / 256)), name, **METADATA)


def make_half_bright_image(side):
    """Return a 4 × 4 image whose left (`side=0`) or right (`side=1`) half is bright."""
    image = np.zeros((4, 4), np.uint8)
    image[:, 2 * side : 2 * side + 2] = 200
    return image


def build_leaky_integrator(names=("a", "b"), labels=()):
    """Return the model `y(t) = x(t) + y(t − 1) / 2`, within ±128. `labels` adds mean pooling."""
    channel_count = len(names)
    port = SeriesInput(np.zeros(channel_count), np.full(channel_count, 8), Range.signed(16), names)
    builder = Builder(port)
    scan = Scan(Ring.from_diagonal(np.ones(channel_count, int)), 1, Range.signed(16), drive_shift=1)
    states = builder.add(scan, 0)
    if labels:
        builder.add(Pool("mean"), states)
        return ModelFile(builder.finish(Output.from_labels(labels, 1 / 256)), "integrator")
    output = Output(np.full(channel_count, 1 / 256), np.zeros(channel_count), names=names)
    return ModelFile(builder.finish(output), "integrator")


def write_input_files():
    """Write images/ and steps.csv. The label of images/left/3.png is deliberately wrong."""
    for name, side in {"left/1": 0, "left/2": 0, "left/3": 1, "right/1": 1}.items():
        path = Path("images", f"{name}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_half_bright_image(side)).save(path)
    Path("steps.csv").write_text("b,a\n2,1\n0,0\n0,0\n")
