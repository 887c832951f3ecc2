"""Do torch, the reference, the simulator and onnxruntime give the same integers on a test set?

python -m sims.exactness --images mnist
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hwrc
from hwrc.data import load_dataset
from sims.tables import print_table


def compare_engines(name: str, estimator, batches: list[np.ndarray]) -> list:
    """Return a table row that ends with the number of mismatched integers on each engine."""
    model = estimator.model_
    with tempfile.TemporaryDirectory() as directory:
        model.export(Path(directory, "model.onnx"))
        exported = hwrc.load(Path(directory, "model.onnx"))
    engines = (
        estimator.module_.integers,
        model.compute_batch_integers,
        exported.compute_batch_integers,
    )
    integer_count, mismatch_counts = 0, np.zeros(len(engines), int)
    for raw in batches:
        expected = model.program.reference(raw)
        integer_count += expected.size
        mismatch_counts += [np.count_nonzero(engine(raw) != expected) for engine in engines]
    max_bits = max(tensor.range.bits for tensor in model.program.types)
    return [name, max_bits, f"{integer_count:,}", *mismatch_counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", default="digits", help="an image set's name or path")
    parser.add_argument("--epochs", type=int, help="overrides the default epoch count")
    options = parser.parse_args()
    images, narma = load_dataset(options.images), load_dataset("narma10")
    classifier = hwrc.ViRClassifier(epochs=options.epochs)
    classifier.fit(images.train.inputs, images.train.targets)
    regressor = hwrc.ESNRegressor(units=400, state_bits=16, readout_bits=16)
    regressor.fit(narma.train.inputs[0], narma.train.targets[0])

    batches = np.array_split(images.test.inputs[:], len(images.test) // 100 + 1)
    rows = [
        compare_engines(images.name, classifier, batches),
        compare_engines("NARMA-10, 400 units, 16 bits", regressor, [narma.test.inputs[0][None]]),
    ]
    engines = "Differ: torch", "Simulator", "onnxruntime"
    print_table(["Data", "Widest sum, bits", "Integers", *engines], rows)
    raise SystemExit(any(any(row[-len(engines) :]) for row in rows))


if __name__ == "__main__":
    main()
