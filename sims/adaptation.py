"""Adapt an ESN to each FSDD speaker that it was not trained on, with the exported C code.

python -m sims.adaptation --fsdd fsdd/

The examples are drawn from the speaker's recordings in the official training split, and the scores
are on that speaker's recordings in the official test split.
"""

import argparse
from dataclasses import replace

import numpy as np

from hwrc.data import load_dataset
from hwrc.settings.signals import SignalSettings
from hwrc.targets.c.adaptation_runner import measure_update, run_learning
from hwrc.targets.c.toolchains import Toolchain
from hwrc.training.adaptation import attach_adaptation
from hwrc.training.signals import fit_signals
from sims.signals_accuracy import split_by_speaker
from sims.tables import print_table

SCHEDULES = [(0, 0), (1, 5), (3, 5), (10, 1), (10, 5)]
"""The number of digits that are learned, and the number of examples of each."""

DRAW_COUNT = 2
QUICK_TOOLCHAIN = Toolchain(("cc", "-O1", "-DHWRC_PORTABLE"))


def score_adaptation(file, candidates, test, digit_count, example_count, rng):
    """Return the accuracy on `test` after the C code has learned random `candidates`."""
    members = [np.flatnonzero(candidates.targets == d) for d in rng.permutation(10)[:digit_count]]
    indices = [index for digit in members for index in rng.choice(digit, example_count, False)]
    examples = candidates.take(rng.permutation(indices))
    targets = np.concatenate([examples.targets, test.targets])[:, None]
    inputs = [*examples.inputs, *test.inputs]
    run = run_learning(file, inputs, targets, len(examples), QUICK_TOOLCHAIN)
    return np.mean(run.results[len(examples) :].argmax(axis=1) == test.targets)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fsdd", required=True)
    fsdd, rng, scores = load_dataset(parser.parse_args().fsdd), np.random.default_rng(0), []
    for data in split_by_speaker(fsdd):
        file = fit_signals(data.train, SignalSettings()).file
        file = replace(file, program=attach_adaptation(file.program, data.train))
        is_unseen = ~np.isin(fsdd.train.sources, data.train.sources)
        candidates = fsdd.train.take(np.flatnonzero(is_unseen))
        scores += [
            [score_adaptation(file, candidates, data.test, *each, rng) for each in SCHEDULES]
            for _ in range(DRAW_COUNT)
        ]
    rows = zip(SCHEDULES, np.mean(scores, axis=0), strict=True)
    print_table(["Digits", "Examples of each", "Accuracy"], ([*s, f"{a:.1%}"] for s, a in rows), 0)
    print(measure_update(file, data.test.inputs[0][None]))


if __name__ == "__main__":
    main()
