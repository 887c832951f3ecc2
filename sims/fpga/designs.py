"""Train a classifier and a regressor, verify their Verilog, and measure their cost on an iCE40.

    python -m sims.fpga.designs JapaneseVowels_TRAIN.ts JapaneseVowels_TEST.ts

The classifier's settings are chosen by cross-validation on the training split, among sizes that fit
the block RAM. The regressor is a plain saturating ring, whose settings are chosen on the last
quarter of NARMA-10's training split. So is the best 50-unit int8 ring of any kind, which it is
compared with. Each design is then simulated on its whole test set, under stalls and resets, and
placed and routed. No board is run.
"""

import argparse
import itertools
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc import Model
from hwrc.data import Samples, load_dataset
from hwrc.data.splits import hold_out
from hwrc.inference import ClippedInputWarning
from hwrc.program import ModelFile
from hwrc.settings.signals import ACTIVATIONS, SignalSettings
from hwrc.targets.simulator import Simulator
from hwrc.targets.verilog import ice40
from hwrc.targets.verilog.export import export_verilog
from hwrc.targets.verilog.simulation import simulate_design
from hwrc.tasks import format_score
from hwrc.training.signals import fit_signals
from sims.tables import print_table

INT8_RING = SignalSettings(units=50, state_bits=8, readout_bits=8, weight_bits=8, input_bits=8)
PLAIN_RING = replace(
    INT8_RING, activation="saturate", leak=1, time_scales=1, bias_scaling=0, squares=True
)
SEEDS = range(3)
CLASSIFIER_CANDIDATES = [
    SignalSettings(front_end="none", scaling_octaves=0, tune=False, **size, **leaks, **scaling)
    for size, leaks, scaling in itertools.product(
        (
            {"units": 128, "pooling": "mean,max,last"},
            {"units": 192, "pooling": "mean", "squares": True},
            {"units": 256, "pooling": "mean"},
        ),
        ({"leak": 1, "time_scales": 2}, {"leak": 0.5, "time_scales": 3}),
        ({"input_scaling": 1}, {"input_scaling": 2}),
    )
]
FOLD_COUNT = 5


def fit_model(samples: Samples, settings: SignalSettings) -> ModelFile:
    return fit_signals(samples, settings, "cpu").file


def select_classifier(samples: Samples) -> ModelFile:
    """Return the candidate with the lowest cross-validated squared error of the class scores.

    Accuracy is too noisy a criterion, as only a few labels are wrong.
    """
    folds = np.arange(len(samples)) % FOLD_COUNT

    def compute_error(settings: SignalSettings, fold: int) -> float:
        train, holdout = (
            samples.take(np.flatnonzero(mask)) for mask in (folds != fold, folds == fold)
        )
        scores = Model(fit_model(train, settings)).scores(holdout.inputs)
        return np.square(scores - np.eye(len(samples.labels))[holdout.targets]).sum()

    best = min(
        CLASSIFIER_CANDIDATES,
        key=lambda candidate: sum(compute_error(candidate, fold) for fold in range(FOLD_COUNT)),
    )
    return fit_model(samples, best)


def select_regressor(candidates: list[SignalSettings], samples: Samples) -> ModelFile:
    """Return the candidate with the lowest validation NRMSE, fitted again on all of `samples`."""
    train, validation = hold_out(samples, 0.25)
    best = min(
        candidates,
        key=lambda candidate: Model(fit_model(train, candidate)).evaluate(validation)["nrmse"],
    )
    return fit_model(samples, best)


def report_score(name: str, file: ModelFile, test: Samples) -> str:
    print(f"{name}: {file.settings}")
    text = format_score(Model(file).evaluate(test))
    print(f"  {text}", flush=True)
    return text


def measure_design(name: str, file: ModelFile, test: Samples, shape: str) -> list[str]:
    """Verify the design on `test`, place and route it, and return its row of the table."""
    score, program = report_score(name, file, test), file.program
    with tempfile.TemporaryDirectory() as directory:
        export_verilog(file, path := Path(directory, "model.v"), shape=shape)
        simulation = simulate_design(
            path, program, [program.input.quantize(x[None])[0] for x in test.inputs]
        )
    simulator = Simulator(program)
    for x, result in zip(test.inputs, simulation.outputs, strict=True):
        np.testing.assert_array_equal(result.ravel(), simulator.run(x[None]).ravel())
    print(f"  {simulation.log.splitlines()[0]}", flush=True)
    cost = ice40.measure(file, shape=shape)
    counts = cost.luts, cost.flip_flops, cost.logic_cells, cost.block_rams, cost.dsps
    speed = f"{cost.fmax_mhz:.1f}", f"{cost.samples_per_second:,.0f}"
    return [name, shape, cost.device.upper(), score, *(f"{count:,}" for count in counts), *speed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="JapaneseVowels_TRAIN.ts")
    parser.add_argument("test", help="JapaneseVowels_TEST.ts")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ClippedInputWarning)
    vowels, narma = load_dataset(options.train, options.test), load_dataset("narma10")

    plain = [
        replace(PLAIN_RING, seed=seed, spectral_radius=radius, input_scaling=scaling, tune=False)
        for seed, radius, scaling in itertools.product(SEEDS, (0.75, 0.875), (1 / 16, 1 / 8, 1 / 4))
    ]
    tuned = [
        replace(INT8_RING, seed=seed, model=model, activation=activation)
        for seed, model, activation in itertools.product(SEEDS, ("esn", "r2sp"), ACTIVATIONS)
    ]
    report_score("Best 50-unit int8 ring", select_regressor(plain + tuned, narma.train), narma.test)
    rows = [
        measure_design("JapaneseVowels", select_classifier(vowels.train), vowels.test, "folded"),
        measure_design("NARMA-10", select_regressor(plain, narma.train), narma.test, "unrolled"),
    ]
    cost_columns = (
        "LUTs",
        "Flip-flops",
        "Logic cells",
        "Block RAMs",
        "DSPs",
        "MHz",
        "Samples a second",
    )
    print()
    print_table(["Model", "Shape", "Device", "Test score", *cost_columns], rows, 4)


if __name__ == "__main__":
    main()
