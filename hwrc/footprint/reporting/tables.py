"""A report as text tables and notes, for the terminal and the HTML page."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hwrc.footprint.boards import BOARDS, CYCLES_PER_INSTRUCTION, ModelFit
from hwrc.footprint.results import ModelProfile, ProfileReport, TargetResult
from hwrc.program.cost import LayerCost
from hwrc.targets.c.cores import CORES
from hwrc.targets.tools import Dependencies
from hwrc.tasks import format_score
from hwrc.text import format_count, format_quantity

ModelResult = tuple[ModelProfile, TargetResult]
ColumnFormats = dict[str, tuple[str, Callable[[Any], str]]]
"""The field name and the formatter of each column, by heading."""


@dataclass(frozen=True)
class ReportTable:
    """A titled table of formatted cells."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_column_count: int = 1
    """The number of leading columns that are left-aligned."""


def format_bytes(byte_count: float | None) -> str:
    """Format a size with three significant digits and a decimal prefix, such as `3.49 MB`."""
    return format_quantity(byte_count, "B")


def format_milliseconds(milliseconds: float) -> str:
    """Format a duration with three significant digits, such as `1230 ms`."""
    return f"{float(f'{milliseconds:.3g}'):g} ms"


_COUNT_COLUMNS: ColumnFormats = {
    "trained": ("trainable_parameters", format_quantity),
    "fixed": ("fixed_parameters", format_quantity),
    "weights": ("weight_bytes", format_bytes),
    "MACs": ("macs", format_quantity),
    "adds": ("additions", format_quantity),
    "activations": ("activation_bytes", format_bytes),
}
_MEASUREMENT_COLUMNS: ColumnFormats = {
    "median": ("latency_ms", format_milliseconds),
    "p99": ("latency_p99_ms", format_milliseconds),
    "speed-up": ("speedup", lambda ratio: f"{float(f'{ratio:.3g}'):g}×"),
    "load": ("load_ms", format_milliseconds),
    "instructions": ("instructions", format_quantity),
    "flash": ("flash_bytes", format_bytes),
    "RAM": ("ram_bytes", format_bytes),
    "GPU": ("gpu_bytes", format_bytes),
    "LUTs": ("luts", "{:,}".format),
    "FFs": ("flip_flops", "{:,}".format),
    "BRAMs": ("block_rams", str),
    "DSPs": ("dsps", str),
    "MHz": ("fmax_mhz", "{:.1f}".format),
    "steps/s": ("samples_per_second", format_quantity),
}
_TRAINING_COLUMNS: ColumnFormats = {
    "batch": ("training_batch", str),
    "step": ("training_step_ms", format_milliseconds),
    "memory": ("training_bytes", format_bytes),
}
_ADAPTATION_COLUMNS: ColumnFormats = {
    "instructions per update": ("update_instructions", format_quantity),
    "flash": ("adaptive_flash_bytes", format_bytes),
    "RAM": ("adaptive_ram_bytes", format_bytes),
    "learned state": ("learned_state_bytes", format_bytes),
}


def build_summary_tables(report: ProfileReport) -> Iterator[ReportTable]:
    """Yield the tables of counts, test scores, measurements and boards."""
    yield _build_counts_table(report)
    if rows := [
        [model.name, model.precision, model.score["data"], format_score(model.score)]
        for model in report.models
        if model.score
    ]:
        header = ["model", "", "data", "score"]
        yield ReportTable("Test scores (measured in training)", header, rows, 3)
    for title, results in group_results(report).items():
        basis: str = results[0][1].basis
        if any(run.speedup for _, run in results):
            basis += f"; speed-up over {report.reference}"
        yield _build_results_table(f"{title} ({basis})", results, _MEASUREMENT_COLUMNS)
        batch_sizes = sorted({size for _, run in results for size in run.throughput or ()})
        if len(batch_sizes) > 1:
            rows = [
                [model.name, run.precision]
                + [format_quantity((run.throughput or {}).get(size)) for size in batch_sizes]
                for model, run in results
            ]
            header = ["model", "", *(f"batch {size}" for size in batch_sizes)]
            yield ReportTable(f"{title}: inputs per second (measured)", header, rows, 2)
        if any(run.training_batch for _, run in results):
            training_title = f"{title}: one training step (measured)"
            yield _build_results_table(training_title, results, _TRAINING_COLUMNS)
        if any(run.learned_state_bytes for _, run in results):
            adaptation_title = f"{title}: with adaptation (emulated)"
            yield _build_results_table(adaptation_title, results, _ADAPTATION_COLUMNS)
    yield from (_build_boards_table(model, model.fit) for model in report.models if model.fit)


def list_arithmetic_layers(model: ModelProfile) -> list[LayerCost]:
    """Return the layers that have parameters, multiplications or additions."""
    return [
        layer
        for layer in model.counts.layers
        if layer.macs or layer.additions or layer.trainable_parameters or layer.fixed_parameters
    ]


def build_layers_table(model: ModelProfile) -> ReportTable:
    """Return the counts of each of `list_arithmetic_layers(model)`."""
    rows = [
        [layer.name, *_format_cells(vars(layer), _COUNT_COLUMNS)]
        for layer in list_arithmetic_layers(model)
    ]
    return ReportTable(f"Layers of {model.name} (counted)", ["layer", *_COUNT_COLUMNS], rows)


def group_results(report: ProfileReport) -> dict[str, list[ModelResult]]:
    """Group the results by a title that names their target, device and thread count."""
    groups: dict[str, list[ModelResult]] = {}
    for model in report.models:
        for run in model.runs:
            terms = (
                run.target,
                run.device,
                format_count(run.threads, "thread") if run.threads else None,
            )
            groups.setdefault(", ".join(filter(None, terms)), []).append((model, run))
    return groups


def build_notes(report: ProfileReport) -> list[str]:
    """Return the machine's description, followed by the assumptions, failures and other targets."""
    processor, *versions = report.machine.items()
    notes = [f"{processor[1]}; {', '.join(map(' '.join, versions))}."]
    if untrained := [model.name for model in report.models if not model.source]:
        notes.append(f"Random weights, so no score: {', '.join(untrained)}.")
    if any(model.kind == "ds-cnn" for model in report.models):
        notes.append("ds-cnn's counts are for one decision, without its front end.")
    notes += _build_board_notes(report)
    notes += ["Skipped {model} on {target}: {reason}".format(**entry) for entry in report.skipped]
    if report.unused:
        notes.append(f"Also available with --on: {', '.join(report.unused)}.")
    return notes + [f"{target} is unavailable: {hint}." for target, hint in report.absent.items()]


def _build_counts_table(report: ProfileReport) -> ReportTable:
    step_counts = sorted({model.counts.steps or 0 for model in report.models})
    unit = " or ".join(
        format_count(steps, "step") if steps else "one input" for steps in step_counts
    )
    rows = [
        [model.name, model.precision, *_format_cells(model.totals, _COUNT_COLUMNS)]
        for model in report.models
    ]
    title = f"Parameters and operations for {unit} (counted)"
    return ReportTable(title, ["model", "", *_COUNT_COLUMNS], rows, 2)


def _build_boards_table(model: ModelProfile, fit: ModelFit) -> ReportTable:
    """Return each board's status, its memory utilization, and its load or maximum sample rate."""
    header = ["board", "core", "status", "flash", "RAM", "load", "max Hz"]
    rows = [
        [
            *(board.name, CORES[board.core].label, board_fit.status),
            _format_percentage(board_fit.flash_bytes / board.flash_bytes),
            _format_percentage(board_fit.ram_bytes / board.ram_bytes),
            _format_percentage(board_fit.load),
            format_quantity(board_fit.max_sample_rate),
        ]
        for board, board_fit in zip(BOARDS, fit.by_board, strict=True)
    ]
    if not fit.sample_rate:
        load_index = header.index("load")
        for row in (header, *rows):
            del row[load_index]
    rate = f" at {fit.sample_rate:,g} Hz" if fit.sample_rate else ""
    sizes = f"{format_bytes(fit.flash_bytes)} of flash, {format_bytes(fit.ram_bytes)} of RAM"
    if fit.instructions_per_second:
        sizes += (
            f", {format_quantity(fit.instructions_per_second)} Cortex-M4 instructions per second"
        )
    title = f"Boards for {model.name}{rate}: {sizes} ({fit.basis})"
    return ReportTable(title, header, rows, 3)


def _build_board_notes(report: ProfileReport) -> Iterator[str]:
    fits = {model.name: model.fit for model in report.models if model.fit}
    if not fits:
        yield "Boards are checked only for a .hwrc file that can be exported to C."
        return
    yield "The application and the board's libraries need flash, RAM and time in addition."
    tools = {
        tool: apt for board in BOARDS for tool, apt in CORES[board.core].required_tools.items()
    }
    if hint := Dependencies(tools).get_install_hint():
        yield f"No board is recommended, because speed was not checked: {hint}."
        return
    yield (
        "Load and max Hz (time steps or images per second) are estimates: instructions emulated "
        f"on each board's core, at an assumed {CYCLES_PER_INSTRUCTION} cycles each."
    )
    if names := [name for name, fit in fits.items() if not fit.sample_rate]:
        yield (
            f"No sample rate is recorded for {', '.join(names)}, so a board fits only up to its "
            "max Hz. Pass --sample-rate to check a rate."
        )


def _build_results_table(
    title: str, results: list[ModelResult], columns: ColumnFormats
) -> ReportTable:
    """Return a row per result, omitting the `columns` for which no result has a value."""
    columns = {
        heading: (name, formatter)
        for heading, (name, formatter) in columns.items()
        if any(getattr(run, name) is not None for _, run in results)
    }
    rows = [
        [model.name, run.precision, *_format_cells(vars(run), columns)] for model, run in results
    ]
    return ReportTable(title, ["model", "", *columns], rows, 2)


def _format_cells(values: dict[str, Any], columns: ColumnFormats) -> list[str]:
    return [
        "-" if values[name] is None else formatter(values[name])
        for name, formatter in columns.values()
    ]


def _format_percentage(fraction: float | None) -> str:
    if fraction is None:
        return "-"
    return "<1%" if fraction < 0.01 else f"{fraction:,.0%}"
