"""Predictions and events as the rows of the tables that `hwrc run` writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from hwrc.inference.inputs import Predictions
from hwrc.inference.predictor import Event
from hwrc.program import Output
from hwrc.tasks.base import ColumnOptions, Task, TextEscaper
from hwrc.tasks.classification import PROBABILITY_DIGITS

_VALUES_PER_BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """The outputs of a model for some samples, which its task decodes to table columns."""

    task: Task
    output: Output
    sources: Sequence[str]
    """The name of each sample."""
    outputs: Mapping[str, Predictions]
    """`scores` and named outputs: `[samples, channels]`, or a `[rows, channels]` per sample."""
    options: ColumnOptions
    hop: int = 1
    """The number of input steps per row of a series."""

    def generate_rows(self, escape: TextEscaper = str) -> Iterator[Sequence[Any]]:
        """Yield the header, and then one row per sample, step or hop.

        `escape` is applied to every source, column name and label.
        """
        options, sources = replace(self.options, escape=escape), list(map(escape, self.sources))
        is_per_sample = not isinstance(self.outputs["scores"], list)
        first = {name: v if is_per_sample else v[0] for name, v in self.outputs.items()}
        header = self.task.build_columns(_slice_rows(first, slice(0)), self.output, options)
        yield ["input", *["step"] * (not is_per_sample), *(escape(name) for name, _ in header)]
        if is_per_sample:
            for block, columns in self._decode_blocks(first, options):
                yield from zip(sources[block], *columns, strict=True)
            return
        for index, source in enumerate(sources):
            outputs = {name: values[index] for name, values in self.outputs.items()}
            steps = range(self.hop - 1, len(outputs["scores"]) * self.hop, self.hop)
            for block, columns in self._decode_blocks(outputs, options):
                yield from zip(repeat(source), steps[block], *columns)

    def _decode_blocks(
        self, outputs: Mapping[str, Any], options: ColumnOptions
    ) -> Iterator[tuple[slice, list[list[Any]]]]:
        """Yield each block of rows of `outputs` with its columns, which bounds the memory use."""
        block_rows = max(_VALUES_PER_BLOCK // self.output.channels, 1)
        for start in range(0, len(outputs["scores"]), block_rows):
            block = slice(start, start + block_rows)
            columns = self.task.build_columns(_slice_rows(outputs, block), self.output, options)
            yield block, [values for _, values in columns]


@dataclass(frozen=True, eq=False)
class EventTable:
    """The events that a model detects in each of some recordings."""

    sources: Sequence[str]
    events: Sequence[Sequence[Event]]
    has_times: bool
    """Whether the sample rate is known. If not, the column `step` replaces `time`."""

    def generate_rows(self, escape: TextEscaper = str) -> Iterator[Sequence[Any]]:
        """Yield the header, and then one row per event. `escape` applies to sources and labels."""
        yield ["input", "time" if self.has_times else "step", "label", "confidence"]
        for source, events in zip(self.sources, self.events, strict=True):
            for step, time, label, confidence in events:
                position = step if time is None else round(time, 6)
                yield escape(source), position, escape(label), round(confidence, PROBABILITY_DIGITS)


def _slice_rows(outputs: Mapping[str, Any], rows: slice) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in outputs.items()}
