"""The interface that `.hwrc` and `.onnx` models share."""

import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hwrc.data import load_inputs
from hwrc.data.batches import iterate_batches, map_batches
from hwrc.data.lengths import check_input_lengths
from hwrc.data.metrics import select_scored_rows
from hwrc.data.samples import Inputs, Samples
from hwrc.errors import DataError, UnsupportedModelError
from hwrc.inference.inputs import (
    InputScaleWarning,
    Predictions,
    convert_inputs,
    count_out_of_range,
    extract_paths,
    warn_clipped_inputs,
)
from hwrc.program import ImageInput, Output, SeriesInput
from hwrc.program.graph import Window
from hwrc.series_input import format_scale_warning
from hwrc.tasks import get_output_task, get_task
from hwrc.tasks.base import Task
from hwrc.tasks.classification import UNKNOWN_LABEL
from hwrc.tasks.events import PROBABILITY_ONE
from hwrc.tasks.windows import is_scored_per_decision, select_recording_hop, select_scored_windows

_TIE_BREAKER = 1e-6
"""In Q14 steps: large enough for float64, and too small to change a probability's rounding."""


class Event(NamedTuple):
    """A detection by a windowed classifier."""

    step: int
    """The index of the last input sample in the window."""
    time: float | None
    """Seconds from the start to the end of the window, or `None` if the rate is unknown."""
    label: str
    confidence: float
    """The smoothed probability of `label`."""


class Predictor(ABC):
    """A trained model that predicts from arrays or files.

    `x` is one image or series, an array with a batch axis, or a list whose series may differ in
    length. It may also be paths of files or directories, which are read as by `hwrc run`. The
    result has a batch axis only if `x` has one, and per-step results of different lengths are a
    list. The columns of a data frame are matched by name.
    """

    name: str
    input: ImageInput | SeriesInput
    output: Output
    settings: Mapping[str, Any]
    test_scores: Mapping[str, Any]
    """The `float` and `integer` scores on the test split, measured after training."""

    output_names: Collection[str] = ()
    """The program's named outputs, such as `probabilities`."""
    window: Window | None = None
    """For a windowed model, the window length and the hop in input samples."""

    @abstractmethod
    def compute_result_scores(self, raw: np.ndarray) -> np.ndarray:
        """Return the dequantized result for `raw`, a batch in the input port's shape."""

    @abstractmethod
    def compute_named_outputs(self, raw: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the integers of the named outputs `names` for the batch `raw`."""

    @abstractmethod
    def compute_batch_integers(self, raw: np.ndarray) -> np.ndarray:
        """Return the integer outputs for `raw`, shaped as for `batch_scores`."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.output.labels

    @property
    def horizon(self) -> int:
        """The forecast horizon of the training data in steps, or 0."""
        return self.settings.get("data", {}).get("horizon") or 0

    @property
    def step_rate(self) -> float:
        """Input steps per second, or 0 if the training data had no known rate."""
        origin = self.settings.get("data", {})
        return getattr(self.input, "sample_rate", 0) or origin.get("step_rate", 0)

    @property
    def input_offsets(self) -> Sequence[float]:
        """What is subtracted from each channel in float64 before the input port, if anything."""
        return self.settings.get("data", {}).get("input_offsets", ())

    @property
    def has_step_result(self) -> bool:
        """Whether the model was trained to predict at every step."""
        return bool(self.settings.get("data", {}).get("per_step"))

    @cached_property
    def task(self) -> Task:
        return get_output_task(self.output, self.horizon)

    def batch_scores(self, raw: np.ndarray) -> np.ndarray:
        """Return float32 scores for `raw`, which has a batch axis and the input port's shape."""
        return self.compute_batch_outputs(raw)["scores"]

    def compute_batch_outputs(
        self, raw: np.ndarray, names: Sequence[str] = (), *, continuous: bool = False
    ) -> dict[str, np.ndarray]:
        """Return float32 `scores` and the integer outputs `names` for the batch `raw`.

        A windowed model gives a row for each hop if `continuous`. Otherwise it gives the row of
        the one complete window that the task selects, or of the last if none is complete.
        """
        self.check_outputs(names, continuous=continuous)
        if not (names or self.window):
            return {"scores": self.compute_result_scores(raw)}
        scores_name = "windows" if self.window else "result"
        outputs = self.compute_named_outputs(raw, (scores_name, *names))
        scores = outputs["scores"] = self.output.dequantize(outputs.pop(scores_name))
        if continuous or not self.window:
            return outputs
        DataError.require(
            scores.shape[1],
            f"the series has {raw.shape[1]:,} steps, but the model needs at least one hop of "
            f"{self.window.hop:,}",
        )
        hops = [select_recording_hop(self.task, s, self.window, self.output) for s in scores]
        return {name: values[np.arange(len(raw)), hops] for name, values in outputs.items()}

    def compute_outputs(
        self, inputs: Inputs, names: Sequence[str] = (), *, continuous: bool = False
    ) -> dict[str, Predictions]:
        """Return `compute_batch_outputs` for all `inputs`, shaped as by `map_batches`."""
        DataError.require(len(inputs), "the input has no samples; pass at least one")
        outputs: dict[str, list[Any]] = defaultdict(lambda: [None] * len(inputs))
        for indices, batch in iterate_batches(inputs):
            for name, values in self.compute_batch_outputs(
                batch, names, continuous=continuous
            ).items():
                for index, sample_values in zip(indices, values, strict=True):
                    outputs[name][index] = sample_values
        return {
            name: rows if rows[0].ndim == inputs[0].ndim == 2 else np.stack(rows)
            for name, rows in outputs.items()
        }

    def check_outputs(self, names: Sequence[str], *, continuous: bool = False) -> None:
        """Raise `UnsupportedModelError` if the model lacks an output, or one for each hop."""
        UnsupportedModelError.require(
            not continuous or self.window or self.has_step_result,
            "continuous output requires a windowed or per-step model, but this one predicts once "
            "per sample; train it on series with a window",
        )
        if missing := [name for name in names if name not in self.output_names]:
            kind = "windowed classifier" if "event" in missing else "classifier"
            was_dropped = "calibration" in self.settings and "label" not in self.output_names
            raise UnsupportedModelError(
                f"the model has no output {missing[0]!r}; "
                + (
                    "adaptation changed its scores and dropped its calibration"
                    if was_dropped
                    else f"train it again as a {kind} with this version"
                )
            )

    def predict(self, x: Any, *, continuous: bool = False, unknown: bool = False) -> Predictions:
        """Return class labels, or values `[..., outputs]` in the units of the training data.

        `continuous` gives a windowed model's prediction at every hop. With `unknown`, the label is
        `_unknown_` where a classifier rejects the input.
        """

        def predict_batch(raw: np.ndarray) -> np.ndarray:
            outputs = self.compute_batch_outputs(raw, ["label"] * unknown, continuous=continuous)
            return outputs["label" if unknown else "scores"]

        def decode(values: np.ndarray) -> np.ndarray:
            if unknown:
                return np.array([*self.labels, UNKNOWN_LABEL])[values[..., 0]]
            return self.task.decode_scores(self.add_target_offsets(values), self.output)

        values = self._map_inputs(predict_batch, x, check_lengths=not continuous)
        return list(map(decode, values)) if isinstance(values, list) else decode(values)

    def predict_proba(self, x: Any, *, continuous: bool = False) -> Predictions:
        """Return calibrated float64 probabilities `[..., classes]`, in the order of `labels`.

        They are the program's Q14 `probabilities` output, divided by its sum.
        """

        def predict_batch(raw: np.ndarray) -> np.ndarray:
            outputs = self.compute_batch_outputs(raw, ["probabilities"], continuous=continuous)
            # Where rounding ties two probabilities, the predicted class stays the argmax.
            is_predicted = (
                np.arange(self.output.channels) == outputs["scores"].argmax(-1)[..., None]
            )
            weights = outputs["probabilities"] + _TIE_BREAKER * is_predicted
            return weights / weights.sum(-1, keepdims=True)

        return self._map_inputs(predict_batch, x, check_lengths=not continuous)

    def detect_events(self, x: Any) -> list[Event]:
        """Return the events in one series or recording `x`, in order of time."""
        inputs, _ = self._convert_inputs(x, stacklevel=2)
        DataError.require(len(inputs) == 1, f"detect_events takes one series; got {len(inputs)}")
        return self.compute_events(inputs[0])

    def compute_events(self, series: np.ndarray) -> list[Event]:
        """Return the events in `series`, which is `[time, channels]`."""
        self.check_outputs(["event"])
        assert self.window
        outputs = self.compute_named_outputs(series[None], ("smoothed", "event"))
        smoothed, class_indices = outputs["smoothed"][0], outputs["event"][0, :, 0]
        events = []
        for hop_index in np.flatnonzero(class_indices >= 0).tolist():
            step_count, class_index = (hop_index + 1) * self.window.hop, class_indices[hop_index]
            events.append(
                Event(
                    step=step_count - 1,
                    time=step_count / self.step_rate if self.step_rate else None,
                    label=self.labels[class_index],
                    confidence=int(smoothed[hop_index, class_index]) / PROBABILITY_ONE,
                )
            )
        return events

    def scores(self, x: Any, *, continuous: bool = False) -> Predictions:
        """Return float32 class scores in the order of `labels`, or the predicted values."""
        scores = self._map_inputs(
            lambda raw: self.compute_batch_outputs(raw, continuous=continuous)["scores"],
            x,
            check_lengths=not continuous,
        )
        return self.add_target_offsets(scores)

    def integers(self, x: Any) -> Predictions:
        """Return the program's integer outputs, which every export reproduces exactly."""
        return self._map_inputs(self.compute_batch_integers, x)

    def evaluate(
        self,
        data: str | Path | Samples,
        *,
        target: Sequence[str] = (),
        horizon: int = 0,
        **reader_options: Any,
    ) -> dict[str, Any]:
        """Score the test split of `data`, and return the object that `hwrc eval --json` prints.

        `target` and `horizon` default to their values in training.
        """
        samples = (
            data
            if isinstance(data, Samples)
            else self.load_test(data, target, horizon, **reader_options)
        )
        if self.window and not isinstance(data, Samples):
            check_input_lengths(self.settings, samples)
        task, target_type = self.task, get_task(samples).target_type
        DataError.require(
            samples.targets is None or target_type == task.target_type,
            f"the samples' targets are {target_type}, but the model predicts {task.target_type}",
        )
        names = [name for name in task.optional_outputs if name in self.output_names]
        input_report = self.inspect_inputs(samples.inputs)
        outputs, samples = self.compute_scored_outputs(samples, (*task.required_outputs, *names))
        return {
            **task.score_outputs(outputs["scores"], samples),
            "scored": len(select_scored_rows(outputs["scores"], samples)[1]),
            "left_out": samples.excluded_count,
            **input_report,
            **task.compute_details(outputs, samples),
            **task.score_baselines(samples),
        }

    def compute_scored_outputs(
        self, samples: Samples, names: Sequence[str] = ()
    ) -> tuple[dict[str, Predictions], Samples]:
        """Return the outputs that a metric compares with targets, and the samples with those."""
        if self.window and is_scored_per_decision(self.task, samples, self.window):
            outputs = self.compute_outputs(samples.inputs, names, continuous=True)
            return select_scored_windows(outputs, samples, self.window)
        return self.compute_outputs(samples.inputs, names), samples

    def add_target_offsets(self, scores: Any) -> Any:
        """Return `scores`, an array or a list of them, with the targets' recorded offsets added.

        Only targets too large for float32 have such offsets, and the result is then float64.
        """
        offsets = self.settings.get("data", {}).get("target_offsets")
        if offsets and isinstance(scores, list):
            return list(map(self.add_target_offsets, scores))
        return scores + np.array(offsets, np.float64) if offsets else scores

    def inspect_inputs(self, inputs: Inputs) -> dict[str, int]:
        """Return the counts of `clipped` values and of `underscaled` series in `inputs`."""
        return count_out_of_range(self.input, inputs, self.settings.get("input_floor"))

    def select_engine(self, samples: Samples) -> "Predictor":
        """Return this model on the engine that runs `samples` fastest, start-up time included."""
        return self

    def load_test(
        self, data: str | Path, target: Sequence[str] = (), horizon: int = 0, **reader_options: Any
    ) -> Samples:
        """Load the test split of `data`, with the reader options and the split of training.

        `reader_options` are keywords of `hwrc.data.load_test`, such as `delimiter`.
        """
        origin = self.settings.get("data")
        samples = self.task.load_test(
            data,
            self.input,
            self.output,
            target=target,
            horizon=horizon,
            origin=origin,
            **reader_options,
        )
        return replace(self.task.prepare_samples(samples), task=self.task.name)

    def load_inputs(self, paths: Sequence[str | Path], **table_options: Any) -> Samples:
        """Load unlabelled samples from `paths`, with the reader options of training."""
        return load_inputs(paths, self.input, origin=self.settings.get("data"), **table_options)

    def _convert_inputs(self, x: Any, stacklevel: int) -> tuple[Inputs, bool]:
        """Return the samples in `x` and whether it is a single one, and warn about their range."""
        if paths := extract_paths(x):
            inputs = self.load_inputs(paths).inputs
            is_single = len(inputs) == 1 and isinstance(x, str | Path) and Path(x).is_file()
        else:
            inputs, is_single = convert_inputs(x, self.input, self.input_offsets, stacklevel + 1)
        report = self.inspect_inputs(inputs)
        warn_clipped_inputs(report["clipped"], stacklevel + 1)
        if report["underscaled"]:
            message = format_scale_warning(report["underscaled"])
            warnings.warn(message, InputScaleWarning, stacklevel + 1)
        return inputs, is_single

    def _map_inputs(
        self,
        batch_function: Callable[[np.ndarray], np.ndarray],
        x: Any,
        check_lengths: bool = False,
    ) -> Predictions:
        inputs, is_single = self._convert_inputs(x, stacklevel=3)
        if check_lengths and self.window:
            check_input_lengths(self.settings, Samples(inputs))
        outputs = map_batches(batch_function, inputs)
        if is_single:
            return outputs[0]
        if isinstance(outputs, list) and len(set(map(len, outputs))) > 1:
            return outputs
        return np.asarray(outputs)
