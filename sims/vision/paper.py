"""Rerun the ViR paper's Table 3 (accuracy), Figure 1 (convergence) and Table 4 (robustness)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hwrc.data.corruptions import CORRUPTIONS, robustness
from sims.tables import print_table
from sims.vision.runs import TrainingRun, create_parser, train_recipes

BUDGETS = {"small": ([1], 2, 200), "full": ([1, 3, 6, 12], 100, 10_000)}
"""The depths, the epoch count and the number of corrupted images of each budget."""


def build_recipes(depths: list[int], epochs: int, vit_epochs: int) -> dict[str, str]:
    recipes = {}
    for depth in depths:
        shared_options = f"--depth {depth} --validation 0.02"
        recipes[f"ViT-{depth}"] = f"--model vit {shared_options} --epochs {vit_epochs}"
        for stack in ["series"] if depth == 1 else ["series", "parallel"]:
            name = "ViR-1" if depth == 1 else f"{stack.title()}-ViR-{depth}"
            recipes[name] = f"--model vir {shared_options} --stack {stack} --epochs {epochs}"
    return recipes


def plot_curves(runs: dict[str, TrainingRun], path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    epoch_axes, time_axes = figure.subplots(1, 2, sharey=True)
    for name, run in runs.items():
        accuracy = [100 * epoch["validation_accuracy"] for epoch in run.curve]
        epoch_axes.plot(np.arange(len(accuracy)) + 1, accuracy, label=name)
        time_axes.plot(np.cumsum([epoch["seconds"] for epoch in run.curve]), accuracy)
    epoch_axes.set(xlabel="Epoch", ylabel="Validation accuracy (%)")
    time_axes.set(xlabel="Seconds of training")
    epoch_axes.legend()
    figure.savefig(path)


def measure_corruption_errors(
    run: TrainingRun, data: str, image_count: int, directory: Path | None
) -> list[str]:
    model = run.model
    test = model.load_test(data)
    if directory is None:
        indices = np.random.default_rng(0).permutation(len(test))[:image_count]
        test = replace(test, inputs=test.inputs[indices], targets=test.targets[indices], sources=())
    result = robustness(model.batch_scores, test, directory)
    return [f"{error:.3f}" for error in (*result.corruption_errors.values(), result.mean)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--budget", choices=BUDGETS, default="small")
    parser.add_argument("--epochs", type=int, help="overrides the budget's epoch count")
    parser.add_argument(
        "--vit-epochs", type=int, help="ViT's epoch count, to equalize training time"
    )
    parser.add_argument("--corruptions", action="store_true", help="add Table 4")
    parser.add_argument("--cifar10-c", type=Path, help="directory of CIFAR-10-C's .npy files")
    arguments = parser.parse_args()
    depths, epochs, image_count = BUDGETS[arguments.budget]
    epochs = arguments.epochs or epochs
    runs = train_recipes(arguments, build_recipes(depths, epochs, arguments.vit_epochs or epochs))
    print_table(
        ["Model", "Float", "int8", "Epochs", "Seconds"],
        (
            [name, *run.format_accuracies(), len(run.curve), round(run.training_seconds)]
            for name, run in runs.items()
        ),
    )
    plot_curves(runs, arguments.output_directory / f"{Path(arguments.data).name}_curves.svg")
    if arguments.corruptions or arguments.cifar10_c:
        print()
        print_table(
            ["Model", *CORRUPTIONS, "CE"],
            (
                [
                    name,
                    *measure_corruption_errors(
                        run, arguments.data, image_count, arguments.cifar10_c
                    ),
                ]
                for name, run in runs.items()
            ),
        )


if __name__ == "__main__":
    main()
