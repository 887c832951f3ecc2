"""The rows on which a windowed model's decisions are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwrc.data.samples import Samples
from hwrc.data.windows import get_window_targets
from hwrc.program import Output
from hwrc.program.graph import Window
from hwrc.tasks import get_task
from hwrc.tasks.base import Task

_MAX_MEASURED_SERIES = 100


def is_scored_per_decision(task: Task, samples: Samples, window: Window) -> bool:
    """Return whether `samples` are scored on every decision, or else once per recording."""
    indices = range(0, len(samples), -(-len(samples) // _MAX_MEASURED_SERIES))
    median_length = float(np.median([len(samples.inputs[index]) for index in indices]))
    is_long = median_length > task.max_clip_windows * window.length
    return is_long or task.is_scored_per_window(samples)


def select_scored_windows(
    outputs: Mapping[str, Any], samples: Samples, window: Window
) -> tuple[dict[str, Any], Samples]:
    """Return `outputs` and `samples` with one row and one target per scored window.

    Each value of `outputs` is a list with one `[hops, channels]` per series.
    """
    hop_indices, targets = zip(*get_window_targets(samples, window), strict=True)
    rows = {
        name: np.concatenate(
            [series[hops] for series, hops in zip(values, hop_indices, strict=True)]
        )
        for name, values in outputs.items()
    }
    return rows, replace(samples, targets=np.concatenate(targets), warmup_steps=0)


def select_recording_hop(task: Task, scores: np.ndarray, window: Window, output: Output) -> int:
    """Return the row of a recording's `[hops, outputs]` scores that represents the recording.

    `task` selects among the complete windows. A recording with none has its last hop.
    """
    first = min((window.length - 1) // window.hop, len(scores) - 1)
    return first + task.select_window(scores[first:], output)


def score_window_outputs(
    scores: Sequence[np.ndarray], samples: Samples, window: Window, output: Output
) -> dict[str, float]:
    """Score one `[hops, outputs]` per series, on the rows that `Predictor.evaluate` scores."""
    task = get_task(samples)
    if is_scored_per_decision(task, samples, window):
        rows, samples = select_scored_windows({"scores": scores}, samples, window)
        return task.score_outputs(rows["scores"], samples)
    selected = [series[select_recording_hop(task, series, window, output)] for series in scores]
    return task.score_outputs(np.array(selected), samples)
