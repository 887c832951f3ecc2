"""Labelled recordings for scoring events: annotated audio, labelled logs, or joined clips."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError

CLIPS_PER_STREAM = 40
GAP_NOISE_STD = 1e-3
"""The level of the white noise between joined audio clips: −60 dB of full scale."""


class LabelledStream(NamedTuple):
    series: np.ndarray
    """float32 `[time, channels]`."""
    intervals: np.ndarray
    """int64 `[count, 3]`: each labelled interval's first sample, end sample and class index."""
    warmup_steps: int = 0
    """The number of leading samples that are run but not scored."""


def generate_streams(samples: Samples, max_gap_steps: int) -> Iterator[LabelledStream]:
    """Yield each series with its runs of one class, or with a class per series, joined series.

    Series are joined in a seeded random order. In audio, up to `max_gap_steps` samples of quiet
    noise precede each clip, and `max_gap_steps` follow the last one.
    """
    assert samples.targets is not None
    if isinstance(samples.targets, list):
        for series, classes in zip(samples.inputs, samples.targets, strict=True):
            starts = np.flatnonzero(np.diff(classes, prepend=classes[0] - 1))
            ends = np.append(starts[1:], len(classes))
            intervals = np.column_stack([starts, ends, classes[starts]])
            yield LabelledStream(series, intervals, samples.warmup_steps)
        return
    rng, max_gap_steps = np.random.default_rng(0), max_gap_steps * bool(samples.sample_rate)
    order = rng.permutation(len(samples))
    for first in range(0, len(order), CLIPS_PER_STREAM):
        indices = order[first : first + CLIPS_PER_STREAM]
        clips = [samples.inputs[index] for index in indices]
        lengths = np.array([len(clip) for clip in clips])
        ends = np.cumsum(lengths + rng.integers(max_gap_steps + 1, size=len(clips)))
        shape = (ends[-1] + max_gap_steps, samples.channel_count)
        series = GAP_NOISE_STD * rng.standard_normal(shape, np.float32)
        for clip, end in zip(clips, ends, strict=True):
            series[end - len(clip) : end] = clip
        intervals = np.column_stack([ends - lengths, ends, samples.targets[indices]])
        yield LabelledStream(series, intervals)


def find_annotation_file(recording_path: Path) -> Path | None:
    """Return the `.txt` or `.csv` file with the name of an audio file, if there is one."""
    candidates = (recording_path.with_suffix(suffix) for suffix in (".txt", ".csv"))
    return next((path for path in candidates if path.is_file() and path != recording_path), None)


def read_annotations(path: Path, duration_seconds: float) -> list[tuple[float, float, str]]:
    """Read `start, end, label` rows in seconds: an Audacity label track, or CSV with commas."""
    annotations = []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.reader(file, "excel" if path.suffix == ".csv" else "excel-tab")
        for row in reader:
            cells = [cell.strip() for cell in row]
            # Audacity writes a label's frequency range on a line that starts with a backslash.
            if not any(cells) or cells[0] == "\\" or cells[0].lower() == "start":
                continue
            try:
                start_text, end_text, label = cells
                start, end = float(start_text), float(end_text)
            except ValueError:
                raise DataError(
                    f"{path}: line {reader.line_num} must hold start, end and label, with times in "
                    f"seconds; got {cells}"
                ) from None
            DataError.require(
                0 <= start <= end < np.inf and start <= duration_seconds,
                f"{path}: line {reader.line_num} has start={start:g} and end={end:g}; they must be "
                f"in order, and in seconds within the recording's {duration_seconds:g}",
            )
            annotations.append((start, end, label))
    return annotations


def convert_annotations(
    annotations: Sequence[tuple[float, float, str]], labels: Sequence[str], step_rate: float
) -> np.ndarray:
    """Return the `LabelledStream.intervals` of the `annotations` that have one of `labels`."""
    rows = [
        (round(start * step_rate), round(end * step_rate) + 1, labels.index(label))
        for start, end, label in sorted(annotations)
        if label in labels
    ]
    return np.array(rows, np.int64).reshape(-1, 3)
