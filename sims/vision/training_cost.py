"""Measure each model's training throughput and peak memory.

`--figure6` compares ViR with ViT over depths and patch sizes, as the ViR paper does.
"""

import argparse
import resource
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

from hwrc.data.arrays import images_from_arrays
from hwrc.models.images import get_image_model_spec
from hwrc.settings.images import ImageSettings
from sims.tables import print_table

MODELS = {
    "vir-grid": {"model": "vir-grid"},
    "resnet8": {"model": "resnet8"},
    "vir": {"model": "vir"},
    "vit-1": {"model": "vit"},
}
SHAPES = {"cifar10": (32, 32, 3), "mnist": (28, 28, 1)}


def measure_training(
    overrides: dict[str, Any], shape: tuple[int, ...], device: str, steps: int
) -> list[float]:
    """Return images per second in the median of five epochs, and the added memory in megabytes."""
    image_count, rng = 128 * steps, np.random.default_rng(0)
    samples = images_from_arrays(
        rng.integers(0, 256, (image_count, *shape), np.uint8), np.arange(image_count) % 10
    )
    initial_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    settings = ImageSettings(epochs=5, batch_size=128, flip=True, **overrides)
    trainer = get_image_model_spec(settings.model).create_trainer(samples, settings, device)
    trainer.train_phase(trainer.recipe.float_phase)
    added_bytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kilobytes) * 1024
    memory = torch.cuda.max_memory_allocated() if device == "cuda" else added_bytes
    return [
        image_count / statistics.median(epoch["seconds"] for epoch in trainer.curve),
        memory / 1e6,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shape", choices=SHAPES, default="cifar10", help="shape of the random images"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=4, help="batches of 128 images per epoch")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--figure6", type=int, nargs="+", metavar="DEPTH")
    arguments = parser.parse_args()
    models = {name: MODELS[name] for name in arguments.only}
    if arguments.figure6:
        models = {
            f"{model}-{depth}, patches of {patch}": {"model": model, "depth": depth, "patch": patch}
            for depth in arguments.figure6
            for patch in (4, 14 if arguments.shape == "mnist" else 16)
            for model in ("vir", "vit")
        }
    rows = []
    for name, settings in models.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            job = pool.submit(
                measure_training,
                settings,
                SHAPES[arguments.shape],
                arguments.device,
                arguments.steps,
            )
            rows.append([name, *(f"{value:,.0f}" for value in job.result())])
    print_table(["Model", "Images a second", "Megabytes"], rows)


if __name__ == "__main__":
    main()
