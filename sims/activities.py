"""Measure activity recognition on HAPT's raw accelerometer logs, with one decision a second.

python -m sims.activities HAPT/RawData                # train with the defaults, and score
python -m sims.activities HAPT/RawData --write logs/  # only write the CSV files

HAPT is by Reyes-Ortiz et al., UCI. Each experiment becomes one log of its rows with activities 1
to 6, so the activity changes abruptly where a postural transition or an unlabelled gap was. The
nine official test people are the test split.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hwrc
from sims.tables import print_table

ACTIVITIES = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
TEST_SUBJECTS = (2, 4, 9, 10, 12, 13, 18, 20, 24)
STEP_RATE = 50


def write_logs(source: Path, directory: Path) -> None:
    """Write one CSV file per experiment in `source` to `directory`/train or `directory`/test."""
    segments = np.loadtxt(source / "labels.txt", np.int64)
    for experiment, subject in np.unique(segments[:, :2], axis=0):
        acceleration = np.loadtxt(source / f"acc_exp{experiment:02}_user{subject:02}.txt")
        rows = [
            f"{subject},{x:.5f},{y:.5f},{z:.5f},{ACTIVITIES[activity - 1]}"
            for _, _, activity, first, last in segments[segments[:, 0] == experiment]
            if activity <= len(ACTIVITIES)
            for x, y, z in acceleration[first - 1 : last]
        ]
        lines = [f"{index / STEP_RATE:.2f},{row}\n" for index, row in enumerate(rows)]
        path = (
            directory / ("test" if subject in TEST_SUBJECTS else "train") / f"{experiment:02}.csv"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(["time_s,subject,ax,ay,az,activity\n", *lines]), "utf-8")


def measure_model(directory: Path, seed: int) -> list[str]:
    """Train on `directory`/train with the defaults, and return the table row of the test split."""
    model = hwrc.train(directory / "train", directory / "test", target=["activity"], seed=seed)
    assert model.window is not None
    model.save(directory / "model.hwrc")
    command = ["profile", directory / "model.hwrc", "--on", "cortex-m4", "--json"]
    process = subprocess.run(
        [sys.executable, "-m", "hwrc", *command], capture_output=True, check=True
    )
    (run,) = json.loads(process.stdout)["models"][0]["runs"]
    accuracies = [f"{model.test_scores[name]['accuracy']:.1%}" for name in ("integer", "float")]
    sizes = [f"{run[name]:,}" for name in ("flash_bytes", "ram_bytes")]
    return [str(seed), *map(str, model.window), *accuracies, *sizes]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="HAPT's RawData directory.")
    parser.add_argument("--write", type=Path, help="Write the logs here, and do not train.")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.write:
        write_logs(options.source, options.write)
        return
    with tempfile.TemporaryDirectory() as name:
        write_logs(options.source, Path(name))
        header = ["Seed", "Window", "Hop", "Integer", "Float", "Flash, bytes", "RAM, bytes"]
        print_table(header, (measure_model(Path(name), seed) for seed in range(options.seeds)))


if __name__ == "__main__":
    main()
