"""Warnings about series training data that degrades a model or is not used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwrc.data.samples import Samples
from hwrc.escaping import escape_control_characters
from hwrc.progress import log_info
from hwrc.tasks import get_task
from hwrc.text import format_count
from hwrc.training.preparation.statistics import (
    ChannelStatistics,
    InputStatistics,
    compute_channel_statistics,
)

_MIN_STD_ULPS = 16
"""A channel whose standard deviation is below this many float32 ULPs has lost precision."""
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True, eq=False)
class DataDiagnostics:
    """The statistics, cleaned targets and warnings of a training set."""

    input_statistics: InputStatistics
    """Its `samples` are the original data."""
    samples: Samples
    """The data with target outliers clipped. If all input is constant, each target is its mean."""
    warnings: tuple[str, ...]
    has_outliers: bool
    """Whether outliers were left out of the input statistics, or clipped in the targets."""

    def log_warnings(self) -> None:
        """Log each of `warnings`."""
        for warning in self.warnings:
            log_info(escape_control_characters(f"Warning: {warning}"))


def diagnose_data(samples: Samples, washout: int) -> DataDiagnostics:
    """Analyze `samples`, and log a warning for each problem that is found."""
    diagnostics = analyze_data(samples, washout)
    diagnostics.log_warnings()
    return diagnostics


def analyze_data(samples: Samples, washout: int, keep_outliers: bool = False) -> DataDiagnostics:
    """Return the diagnostics of `samples`. With `keep_outliers`, no value counts as an outlier."""
    input_statistics, targets = InputStatistics(samples, keep_outliers), samples.targets
    has_outliers = input_statistics.channels.outlier_counts.any()
    assert targets is not None
    warnings = [*_diagnose_inputs(input_statistics.channels, samples.channel_names)]
    skipped_steps = max(washout, samples.warmup_steps)
    if short_count := sum(len(x) <= skipped_steps for x in samples.inputs):
        warnings.append(
            f"skipped {short_count:,} of {len(samples):,} series, which end within the washout of "
            f"{format_count(skipped_steps, 'step')}; reduce washout to use them"
        )
    if get_task(samples).has_classes:
        class_counts = samples.count_classes()
        for count, amount in enumerate(["no example", "only one example"]):
            if names := _format_names(class_counts == count, "class", samples.labels):
                warnings.append(f"the training data has {amount} of {names}; add more")
    else:
        statistics = compute_target_statistics(samples, keep_outliers)
        has_outliers |= statistics.outlier_counts.any()
        warnings += _diagnose_columns(statistics, "target", samples.target_names, "only repeats")
        is_input_constant = input_statistics.channels.is_constant.all()
        if is_input_constant or statistics.outlier_counts.any():
            bounds = [statistics.minimum, statistics.maximum]
            if is_input_constant:
                # The readout would otherwise fit the reservoir's initial transient.
                bounds = [statistics.mean] * 2
            low, high = np.array(bounds, np.float32)
            clipped = [y.clip(low, high) for y in targets]
            samples = replace(
                samples, targets=clipped if samples.has_step_targets else np.array(clipped)
            )
    return DataDiagnostics(input_statistics, samples, tuple(warnings), bool(has_outliers))


def compute_target_statistics(samples: Samples, keep_outliers: bool) -> ChannelStatistics:
    """Return the statistics of the target values of `samples`."""
    assert samples.targets is not None
    blocks = samples.targets if isinstance(samples.targets, list) else [samples.targets]
    return compute_channel_statistics(blocks, keep_outliers)


def _diagnose_inputs(statistics: ChannelStatistics, names: Sequence[str]) -> Iterator[str]:
    if statistics.is_constant.all():
        yield (
            "every input channel is constant, so the model's output is constant too; check the "
            f"input columns{_format_offset_hint(statistics)}"
        )
    else:
        yield from _diagnose_columns(statistics, "channel", names, "ignores")


def _diagnose_columns(
    statistics: ChannelStatistics, noun: str, names: Sequence[str], constant_effect: str
) -> Iterator[str]:
    """Yield warnings about constant columns, lost float32 precision and outliers."""
    if columns := _format_names(statistics.is_constant, noun, names):
        yield (
            f"the training data has one value in {columns}, so the model {constant_effect} it"
            + _format_offset_hint(statistics)
        )
    ulp = np.spacing(np.abs(statistics.mean).astype(np.float32))
    is_imprecise = ~statistics.is_constant & (statistics.std < _MIN_STD_ULPS * ulp)
    if columns := _format_names(is_imprecise, noun, names):
        yield (
            f"the values of {columns} differ only in the last of float32's 7 digits, so precision "
            "is lost; subtract the offset first"
        )
    if columns := _format_names(statistics.outlier_counts > 0, noun, names):
        index = statistics.outlier_counts.argmax()
        yield (
            f"clipped {format_count(int(statistics.outlier_counts.sum()), 'outlier')} in "
            f"{columns}, far outside the range {statistics.minimum[index]:.4g} to "
            f"{statistics.maximum[index]:.4g} of the other values; check the data"
        )


def _format_offset_hint(statistics: ChannelStatistics) -> str:
    """Return a hint if a constant column is at least 2²⁴, where float32 merges integers."""
    hint = "; if it does vary, float32's 7 digits cannot show that, so subtract its offset first"
    return hint * bool((statistics.is_constant & (np.abs(statistics.mean) >= 2**24)).any())


def _format_names(mask: np.ndarray, noun: str, names: Sequence[str]) -> str:
    """Return text such as `channel 'ax'` or `channels 0, 3`, or `""` if `mask` is all false."""
    items = [repr(names[i]) if names else str(i) for i in np.flatnonzero(mask).tolist()]
    if not items:
        return ""
    plural = ("es" if noun.endswith("s") else "s") * (len(items) > 1)
    remainder = f" and {len(items) - _MAX_LISTED_NAMES:,} more" * (len(items) > _MAX_LISTED_NAMES)
    return f"{noun}{plural} {', '.join(items[:_MAX_LISTED_NAMES])}{remainder}"
