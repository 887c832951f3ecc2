"""Measure the accuracy of `vir-stream` on FSDD, with each speaker held out in turn."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc.data import load_dataset
from hwrc.inference import create_model
from hwrc.models.registry import create_settings, get_model_spec
from sims.tables import print_table


def measure_held_out_speakers(directory: Path, options: dict) -> list[list[str]]:
    """Return a table row per speaker, whose name is the second field of each file's name."""
    dataset = load_dataset(directory / "train", directory / "test")
    train, test = dataset.train, dataset.test
    samples = replace(
        train,
        inputs=[*train.inputs, *test.inputs],
        targets=np.concatenate([train.targets, test.targets]),
        sources=train.sources + test.sources,
        groups=None,
    )
    speakers = np.array([Path(source).stem.split("_")[1] for source in samples.sources])
    settings = create_settings("series", options)
    accuracies = {}
    for speaker in np.unique(speakers):
        train, test = (
            samples.take(np.flatnonzero(mask))
            for mask in (speakers != speaker, speakers == speaker)
        )
        result = get_model_spec(settings.model).fit_model(train, settings)
        accuracies[speaker] = create_model(result.file).evaluate(test)["accuracy"]
    accuracies["mean"] = np.mean(list(accuracies.values()))
    return [[speaker, f"{accuracy:.1%}"] for speaker, accuracy in accuracies.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="FSDD as train/<digit>/ and test/<digit>/")
    parser.add_argument("--epochs", type=int)
    arguments = parser.parse_args()
    # On so few clips the saved model trains on all of them, so the holdout changes no accuracy.
    options = {"model": "vir-stream", "validation": 0, "epochs": arguments.epochs}
    print_table(["Speaker", "Accuracy"], measure_held_out_speakers(arguments.directory, options))


if __name__ == "__main__":
    main()
