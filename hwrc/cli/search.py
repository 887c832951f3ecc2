"""The `hwrc search` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_clipping_warning, print_json, print_line, print_table
from hwrc.errors import OutputPathError
from hwrc.runs import RUNS_DIRECTORY, check_model_output_path
from hwrc.settings.reader_options import split_options
from hwrc.settings.signals import SignalSettings
from hwrc.text import format_count, format_quantity

_POSITIVE_FLOAT = click.FloatRange(min=0, max=1e9, min_open=True)


@click.command("search", short_help="Find the best model within a budget.")
@click.option("--data", required=True, help="A data set's name or path.")
@click.option("--flash", metavar="SIZE", help="Maximum flash, such as 32kB or 32KiB.")
@click.option("--ram", metavar="SIZE", help="Maximum RAM, stack included.")
@click.option("--macs", metavar="COUNT", help="Maximum MACs per prediction, such as 50k.")
@click.option("--latency", metavar="TIME", help="Maximum time per prediction, such as 5ms.")
@click.option("--clock", type=_POSITIVE_FLOAT, default=64, show_default=True, metavar="MHZ",
              help="The Cortex-M4's clock, for --latency.")  # fmt: skip
@click.option("--minutes", type=_POSITIVE_FLOAT, default=10, show_default=True, metavar="M",
              help="Time limit, including earlier runs of this search.")  # fmt: skip
@click.option("--trials", type=click.IntRange(min=1), help="Maximum number of trials.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True,
              help="Processes on this machine.")  # fmt: skip
@click.option("--storage", metavar="URL", help="An Optuna database, which machines can share.")
@click.option(
    "-o", "--output", type=options.PATH, help="Model path.  [default: a new file in runs/]"
)
@options.add_json_option
@options.add_reader_options
@options.build_settings_options(SignalSettings, skip=("tune",))
def search_models(
    data: str,
    test: str | None,
    flash: str | None,
    ram: str | None,
    macs: str | None,
    latency: str | None,
    clock: float,
    minutes: float,
    trials: int | None,
    workers: int,
    storage: str | None,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Search for the ESN or R²SP that scores best on validation data, within a budget.

    Settings that you specify stay fixed. Repeating the command resumes an interrupted search.
    Flash and RAM are those of Cortex-M4 firmware.
    """
    from hwrc import progress
    from hwrc.jobs.scoring import evaluate_and_save
    from hwrc.jobs.summary import log_dataset_summary
    from hwrc.studies.budget import Budget, parse_quantity
    from hwrc.studies.plots import plot_search
    from hwrc.studies.search import BudgetSearch
    from hwrc.tasks import format_score, load_task_dataset

    limit_options = (flash, "bytes"), (ram, "bytes"), (macs, "count"), (latency, "milliseconds")
    limits: Any = [
        None if text is None else parse_quantity(text, unit) for text, unit in limit_options
    ]
    budget = Budget(*limits, clock_mhz=clock)  # type: ignore[misc]
    OutputPathError.require(
        not output or output.suffix == ".hwrc", f"{output}: a model's name must end in .hwrc"
    )
    check_model_output_path(output, [data, test])
    reader_options, fixed_settings = split_options(settings)
    database = output.with_suffix(".search.db") if output else RUNS_DIRECTORY / "search.db"
    with progress.shown():
        seed = SignalSettings(**fixed_settings).seed
        dataset = load_task_dataset(data, test, seed=seed, **reader_options)
        log_dataset_summary(dataset)
        search = BudgetSearch(
            dataset, budget, fixed_settings, storage or _build_sqlite_url(database)
        )
        training_result, report = search.find_best_model(minutes, workers, trials)
        result = evaluate_and_save(training_result, dataset, output)
    assert result is not None
    plot_path = Path(result["path"]).with_suffix(".search.png")
    trial_count_text = format_count(report["trials"], "trial")
    plot_search(report, plot_path, f"{dataset.name}, {trial_count_text}")
    print_clipping_warning(result["clipped"])
    if as_json:
        print_json(result | report | {"plot": str(plot_path)})
        return
    best = report["best"]
    records = [record for record in report["front"] if record["trial"] != best["trial"]]
    records = sorted([*records, best], key=lambda record: record[report["cost"]])
    print_table(
        ["", "trial", "model", "units", "validation", "flash", "RAM", "macs", "ms"],
        (_format_row(record, fixed_settings, record is best) for record in records),
    )
    print_line()
    print_line(f"The Pareto front of {trial_count_text}; sizes are {report['sizes']}")
    for name in ("float", "integer"):
        print_line(f"{name:<12}{format_score(result[name])} on the test split")
    print_line(f"Saved {result['path']} and {plot_path}")


def _build_sqlite_url(path: Path) -> str:
    """Create the parent directory of `path`, and return the URL of a database there."""
    from sqlalchemy import URL

    path.parent.mkdir(parents=True, exist_ok=True)
    return URL.create("sqlite", database=str(path)).render_as_string()


def _format_row(record: dict[str, Any], fixed_settings: dict[str, Any], is_best: bool) -> list[Any]:
    settings = fixed_settings | record["settings"]
    return [
        "chosen" if is_best else "" if record["fits"] else "over",
        *(record["trial"], settings["model"], settings["units"], f"{record['validation']:.4f}"),
        *(
            f"{record['flash_bytes']:,}",
            f"{record['ram_bytes']:,}",
            format_quantity(record["macs"]),
        ),
        f"{record['latency_ms']:.3g}" if "latency_ms" in record else "-",
    ]
