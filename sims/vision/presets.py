"""Measure the accuracy and cost of each `vir-grid` preset, and the effect of its recurrence."""

from sims.tables import print_table
from sims.vision.runs import create_parser, train_recipes

RECIPES = {
    "micro": "--preset micro",
    "default": "--preset default",
    "large": "--preset large",
    "no-recurrence": "--no-recurrent",
    "resnet8": "--model resnet8",
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments = parser.parse_args()
    rows = []
    runs = train_recipes(
        arguments, {name: f"{RECIPES[name]} --validation 0" for name in arguments.only}
    )
    for name, run in runs.items():
        costs = run.model.footprint() if name != "resnet8" else {}
        counts = [f"{costs[key]:,}" if costs else "" for key in ("macs", "weight_bytes")]
        seconds = round(run.training_seconds)
        rows.append([name, *run.format_accuracies(), *counts, len(run.curve), seconds])
    print_table(["Model", "Float", "Integer", "MACs", "Weight bytes", "Epochs", "Seconds"], rows)


if __name__ == "__main__":
    main()
