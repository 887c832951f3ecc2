"""How well does the default anomaly model detect faults of a pump and of motor bearings?

    python -m sims.anomalies --skab SKAB/data --cwru CWRU-1/Data

SKAB is `data/` of github.com/waico/SKAB, and CWRU is `Data/` of github.com/XiongMeijing/CWRU-1.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io

import hwrc
from hwrc.tasks.anomaly import compute_auc, compute_f1, compute_false_alarm_rate
from sims.tables import print_table

SKAB_TRAINING_ROWS, SKAB_CHANNELS = 400, 8
CWRU_RATE, CWRU_LOADS, ADAPTATION_WINDOWS = 12_000, range(4), 30


def score_skab(directory: Path) -> Iterator[list]:
    """Train on each file's first rows and score the rest, pooling all rows as SKAB does."""
    results = []
    for path in sorted(path for path in directory.glob("*/*.csv") if "free" not in path.name):
        table = np.genfromtxt(path, delimiter=";", skip_header=1)[:, 1:]
        x, is_anomaly = table[:, :SKAB_CHANNELS], table[:, SKAB_CHANNELS]
        scores = -hwrc.ESNAnomalyDetector().fit(x[:SKAB_TRAINING_ROWS]).score_samples(x)
        results.append(np.stack([scores, is_anomaly])[:, SKAB_TRAINING_ROWS:])
    for name, subset in {
        "All": results,
        "Used to choose the defaults": results[::2],
        "Not used": results[1::2],
    }.items():
        rows = np.hstack(subset)
        false_alarms = f"{compute_false_alarm_rate(*rows):.1%}"
        yield [
            name,
            len(subset),
            f"{compute_f1(*rows):.3f}",
            false_alarms,
            f"{compute_auc(*rows):.3f}",
        ]


def read_drive_end(path: Path) -> np.ndarray:
    """Return the drive-end accelerometer of a CWRU file as `[time, 1]`."""
    arrays = scipy.io.loadmat(path)
    return arrays[max(name for name in arrays if name.endswith("DE_time"))].astype(np.float32)


def score_windows(model: hwrc.Model, x: np.ndarray) -> np.ndarray:
    """Return the scores of the windows of `x` after the warm-up."""
    first_hop = model.settings["input_steps"][0] // model.window.hop - 1
    return np.asarray(model.scores(x, continuous=True))[first_hop:, 0]


def score_bearings(model: hwrc.Model, normal: np.ndarray, directory: Path, load: int) -> list:
    """Return the table cells for `model` on the `normal` test data and every fault at `load`."""
    normal_scores = score_windows(model, normal)
    paths = sorted(directory.glob(f"12k_*/*_{load}.mat"))
    faults = [score_windows(model, read_drive_end(path)) for path in paths]
    aucs = [
        compute_auc(np.append(normal_scores, x), np.repeat([0, 1], [len(normal_scores), len(x)]))
        for x in faults
    ]
    # A stopped machine leaves a little noise, and a disconnected sensor a constant.
    silences = [
        0.02 * normal.std() * np.random.default_rng(0).normal(size=normal.shape),
        0 * normal,
    ]
    return [
        f"{np.mean(normal_scores >= 1):.1%}",
        len(faults),
        f"{min(aucs):.3f}",
        f"{min(np.mean(x >= 1) for x in faults):.1%}",
        f"{min(np.mean(score_windows(model, x) >= 1) for x in silences):.0%}",
    ]


def score_cwru(directory: Path, output_path: Path) -> Iterator[list]:
    """Train on the first 60% of normal recordings, and test on the rest and on all faults."""
    recordings = [read_drive_end(directory / f"Normal/Normal_{load}.mat") for load in CWRU_LOADS]
    train, test = zip(*(np.split(x, [len(x) * 3 // 5]) for x in recordings), strict=True)
    model = hwrc.ESNAnomalyDetector(step_rate=CWRU_RATE).fit(train[0]).model_
    model.save(output_path)
    yield ["0 hp", "0 hp", *score_bearings(model, test[0], directory, 0)]
    for load in CWRU_LOADS[1:]:
        yield ["0 hp", f"{load} hp", *score_bearings(model, test[load], directory, load)]
        step_count = model.window.length + (ADAPTATION_WINDOWS - 1) * model.window.hop
        adapted = model.adapt(train[load][:step_count])
        yield ["0 hp, adapted", f"{load} hp", *score_bearings(adapted, test[load], directory, load)]
    model = hwrc.ESNAnomalyDetector(step_rate=CWRU_RATE).fit(list(train)).model_
    for load in CWRU_LOADS:
        yield ["All loads", f"{load} hp", *score_bearings(model, test[load], directory, load)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--skab", type=Path)
    parser.add_argument("--cwru", type=Path)
    parser.add_argument("--output", type=Path, default=Path("runs/bearing.hwrc"))
    arguments = parser.parse_args()
    if arguments.skab:
        print_table(["Files", "Count", "F1", "False alarms", "AUC"], score_skab(arguments.skab))
    if arguments.cwru:
        header = ["Trained on", "Tested on", "False alarms", "Faults", "Lowest AUC"]
        header += ["Lowest recall", "Silence detected"]
        print_table(header, score_cwru(arguments.cwru, arguments.output), 2)


if __name__ == "__main__":
    main()
