"""Measure the sensitivity of ViR's accuracy to its reservoir settings (the paper's section 4.4)."""

from sims.tables import print_table
from sims.vision.runs import create_parser, train_recipes

BUDGETS = {"small": "--units 250 --epochs 1 --quantized-epochs 0", "full": "--epochs 20"}
OVERRIDES = (
    "",
    "--no-recurrent",
    "--spectral-radius 0.5",
    "--spectral-radius 1.3",
    "--input-scaling 0.3",
    "--input-scaling 3",
    "--units 100",
    "--hadamard",
    "--no-feedback",
)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--budget", choices=BUDGETS, default="small")
    arguments = parser.parse_args()
    base_recipe = f"--model vir --validation 0.1 {BUDGETS[arguments.budget]}"
    runs = train_recipes(arguments, {option: f"{base_recipe} {option}" for option in OVERRIDES})
    print_table(
        ["Change", "Validation accuracy"],
        (
            [f"`{option}`" if option else "none", f"{run.curve[-1]['validation_accuracy']:.1%}"]
            for option, run in runs.items()
        ),
    )


if __name__ == "__main__":
    main()
