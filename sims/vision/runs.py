"""Training runs shared by the vision studies. A completed run is loaded instead of repeated."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hwrc


@dataclass(frozen=True)
class TrainingRun:
    """The `report` that `hwrc train --json` printed, and the model that it wrote."""

    report: dict[str, Any]

    @property
    def model(self) -> Any:
        return hwrc.load(self.report["path"])

    @property
    def curve(self) -> list[dict[str, Any]]:
        model = self.model
        return model.settings.get("curve") or model.test_scores["curve"]

    @property
    def training_seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.curve)

    def format_accuracies(self) -> list[str]:
        """Return the test accuracy of the float model and of the integer model, as percentages."""
        return [f"{self.report[precision]['accuracy']:.2%}" for precision in ("float", "integer")]


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser of the options that `train_recipes` reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", default="cifar10", help="name or path of the data set")
    parser.add_argument(
        "--output-directory",
        type=Path,
        default=Path("runs/vision"),
        help="directory of the models and reports",
    )
    parser.add_argument("--jobs", type=int, default=1, help="number of concurrent runs")
    return parser


def train_recipes(arguments: argparse.Namespace, recipes: dict[str, str]) -> dict[str, TrainingRun]:
    """Run `hwrc train` with each option string in `recipes`, and return the runs by name."""

    def train_recipe(recipe: str) -> TrainingRun:
        stem = "_".join([Path(arguments.data).name, *recipe.replace("--", "").split()])
        report_path = arguments.output_directory / f"{stem}.json"
        if not report_path.exists():
            command = [sys.executable, "-m", "hwrc", "train", "--data", arguments.data, "--json"]
            command += [*recipe.split(), "-o", report_path.with_suffix(".hwrc")]
            report_path.write_bytes(subprocess.check_output(command))
        return TrainingRun(json.loads(report_path.read_bytes()))

    with ThreadPoolExecutor(arguments.jobs) as pool:
        return dict(zip(recipes, pool.map(train_recipe, recipes.values()), strict=True))
