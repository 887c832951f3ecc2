"""Measure the accuracy of the default ESN, in integers and in float.

python -m sims.signals_accuracy                                  # the generated tasks
python -m sims.signals_accuracy --ucr GunPoint_TRAIN.ts ...      # each with its _TEST file beside
python -m sims.signals_accuracy --fsdd fsdd/ --santa-fe laser.npy --ett ETTh1.csv \
    --occupancy train.txt test.txt
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import hwrc
from hwrc.data import load_dataset
from hwrc.data.samples import Dataset
from hwrc.jobs.scoring import score_float_and_integer
from hwrc.settings.signals import SignalSettings
from hwrc.tasks import get_task
from hwrc.training.signals import fit_signals
from sims.tables import print_table

Job = tuple[str, list[Dataset], dict]
"""A title, one data set for each seed, and any settings."""


def iterate_generated_jobs(seeds: int) -> Iterator[Job]:
    for title, name, settings in [
        ("NARMA-10, 400 units", "narma10", {"units": 400}),
        ("NARMA-10, 400 units, int8", "narma10", {"units": 400, "state_bits": 8}),
        ("Polynomial, 150 units", "polynomial", {"units": 150}),
        ("Polynomial, R²SP of 150", "polynomial", {"units": 150, "model": "r2sp"}),
    ]:
        yield title, [load_dataset(name, seed=seed) for seed in range(seeds)], settings


def split_by_speaker(fsdd: Dataset) -> list[Dataset]:
    """Return one data set per speaker, who is excluded from training and is the only test."""
    train_speakers, test_speakers = (
        np.array([Path(source).name.split("_")[1] for source in part.sources])
        for part in (fsdd.train, fsdd.test)
    )
    return [
        replace(
            fsdd,
            train=fsdd.train.take(np.flatnonzero(train_speakers != speaker)),
            test=fsdd.test.take(np.flatnonzero(test_speakers == speaker)),
        )
        for speaker in np.unique(test_speakers)
    ]


def iterate_file_jobs(options: argparse.Namespace) -> Iterator[Job]:
    seeds = options.seeds
    if options.santa_fe:
        yield "Santa Fe, 1 step ahead", [load_dataset(options.santa_fe, horizon=1)] * seeds, {}
    if options.ett:
        ett = load_dataset(options.ett, target=["OT"], horizon=24)
        yield "ETTh1's OT, 24 hours ahead", [ett] * seeds, {}
    if options.occupancy:
        yield "Occupancy", [load_dataset(*options.occupancy, target=["Occupancy"])] * seeds, {}
    if options.fsdd:
        fsdd = load_dataset(options.fsdd)
        yield "FSDD, official split", [fsdd] * seeds, {}
        yield "FSDD, R²SP", [fsdd] * seeds, {"model": "r2sp"}
        yield "FSDD, each speaker unseen in turn", split_by_speaker(fsdd), {}
    for path in options.ucr:
        yield Path(path).name.split("_")[0], [load_dataset(path)] * seeds, {}


def build_row(title: str, datasets: list[Dataset], settings: dict) -> list[str]:
    integer_scores, float_scores, widths = [], [], set()
    task = get_task(datasets[0].test)
    for seed, data in enumerate(datasets):
        result = fit_signals(data.train, SignalSettings(seed=seed, **settings))
        widths.add(str(result.file.settings["state_bits"]))
        scores, _ = score_float_and_integer(hwrc.Model(result.file), result.float_scores, data.test)
        integer_scores.append(scores["integer"][task.metric.name])
        float_scores.append(scores["float"][task.metric.name])
    format_value = ("{:.1%}" if task.metric.is_fraction else "{:#.3g}").format
    for name, score in task.score_baselines(data.test).items():
        title += f" ({name}: {format_value(score[task.metric.name])})"
    score_range = f"{format_value(min(integer_scores))} to {format_value(max(integer_scores))}"
    medians = format_value(np.median(integer_scores)), format_value(np.median(float_scores))
    return [title, ", ".join(sorted(widths)), medians[0], score_range, medians[1]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("--fsdd", "--santa-fe", "--ett"):
        parser.add_argument(name)
    parser.add_argument("--occupancy", nargs=2)
    parser.add_argument("--ucr", nargs="+", default=[])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    header = ["Task", "State bits", "Integer, median", "Integer, range", "Float, median"]
    jobs = list(iterate_file_jobs(options)) or iterate_generated_jobs(options.seeds)
    print_table(header, (build_row(*job) for job in jobs))


if __name__ == "__main__":
    main()
