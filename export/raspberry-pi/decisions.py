"""Conversion of a model's outputs to CSV rows, with the same columns and values as `hwrc run`."""

import numpy as np
from escaping import escape_terminal_cell

PROBABILITY_ONE, PROBABILITY_DIGITS = 1 << 14, 5
ANOMALY_QUANTILE = 0.9


class RowFormat:
    """The columns that the command-line `arguments` select, for a model's `metadata`."""

    def __init__(self, metadata: dict, arguments) -> None:
        port, origin = metadata["output"], metadata["settings"].get("data", {})
        self.task, self.labels = port.get("task"), port["labels"]
        self.window_length, self.hop = metadata.get("window", (0, 0))
        self.step_rate = metadata["input"].get("sample_rate") or origin.get("step_rate")
        self.scale, self.offset = np.float32(port["scale"]), np.float32(port["offset"])
        self.target_offsets = origin.get("target_offsets")
        self.value_names = port["names"] or [f"output_{i}" for i in range(len(self.scale))]
        self.arguments = arguments
        self.has_confidence = arguments.probabilities or (arguments.continuous and self.labels)
        self.output_names = ["windows" if self.hop else "scores"]
        if arguments.events:
            self.output_names += ["smoothed", "event"]
        elif self.has_confidence:
            self.output_names += ["probabilities"]
        elif self.task == "anomaly":
            self.output_names += ["anomaly", "channel"]
        if arguments.continuous and not self.hop:
            raise ValueError("--continuous requires a windowed model")

    def get_header(self) -> list[str]:
        if self.arguments.events:
            return ["time" if self.step_rate else "step", "label", "confidence"]
        names = ["step"] * self.arguments.continuous
        if self.labels:
            names += ["label", *["confidence"] * bool(self.has_confidence)]
            names += [f"probability {x}" for x in self.labels if self.arguments.probabilities]
            names += [f"score {x}" for x in self.labels if self.arguments.scores]
        else:
            names += [*self.value_names, *self.output_names[1:]]
        return list(map(escape_terminal_cell, names))

    def build_rows(self, outputs: list[np.ndarray], first_step: int, is_stream: bool) -> list[list]:
        """Return the rows for `outputs`, one sample's values of `output_names`.

        `first_step` is the number of input steps before them. Unless `is_stream`, a windowed model
        has one row for all of its windows by default.
        """
        scores, *others = map(np.atleast_2d, outputs)
        if not self.hop:
            return [self._format_row(*row) for row in zip(scores, *others, strict=True)]
        scores = scores.astype(np.float32) * self.scale + self.offset
        steps = (first_step // self.hop + np.arange(1, len(scores) + 1)) * self.hop - 1
        if self.arguments.events:
            return self._format_events(steps, *others)
        rows = [self._format_row(*row) for row in zip(scores, *others, strict=True)]
        if self.arguments.continuous:
            return [[step, *row] for step, row in zip(steps, rows, strict=True)]
        if is_stream or not rows:
            return rows
        first = min((self.window_length - 1) // self.hop, len(rows) - 1)
        return [rows[first + self._select_window(scores[first:])]]

    def _format_row(self, scores: np.ndarray, *others: np.ndarray) -> list:
        if not self.labels:
            values = scores + np.array(self.target_offsets) if self.target_offsets else scores
            return [*values, *(value[0] for value in others)]
        row = [escape_terminal_cell(self.labels[scores.argmax()])]
        if self.has_confidence:
            probabilities = (others[0] / PROBABILITY_ONE).round(PROBABILITY_DIGITS)
            row += [probabilities[scores.argmax()]]
            row += list(probabilities) if self.arguments.probabilities else []
        return row + (list(scores) if self.arguments.scores else [])

    def _format_events(self, steps: np.ndarray, smoothed: np.ndarray, events: np.ndarray) -> list:
        return [
            [
                (step + 1) / self.step_rate if self.step_rate else step,
                escape_terminal_cell(self.labels[index]),
                round(int(probabilities[index]) / PROBABILITY_ONE, PROBABILITY_DIGITS),
            ]
            for step, probabilities, index in zip(steps, smoothed, events[:, 0], strict=True)
            if index >= 0
        ]

    def _select_window(self, scores: np.ndarray) -> int:
        """Return the row of `scores` that represents a recording, by the rule of its task."""
        if self.task == "anomaly":
            rank = int(np.ceil(ANOMALY_QUANTILE * (len(scores) - 1)))
            return np.argsort(scores[:, 0], kind="stable")[rank]
        if self.task == "detection":
            is_event = np.array([not label.startswith("_") for label in self.labels])
            background = 0 if is_event.all() else scores[:, ~is_event].max(1)
            return np.argmax(scores[:, is_event].max(1) - background)
        if not self.labels:
            return len(scores) - 1
        majority = np.bincount(scores.argmax(1)).argmax()
        candidates = np.flatnonzero(scores.argmax(1) == majority)
        return candidates[scores[candidates, majority].argsort()[len(candidates) // 2]]
