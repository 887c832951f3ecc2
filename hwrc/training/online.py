"""Online adaptation of a trained model's readout to labelled data, by RLS or NLMS."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch

from hwrc.data.arrays import convert_to_series
from hwrc.errors import DataError, SettingsError, UnsupportedModelError
from hwrc.nn.readout import build_readout_op
from hwrc.program import MatMul, ModelFile, Output, Program, Rescale, SeriesInput
from hwrc.tasks import get_output_task
from hwrc.training.ridge.extractors import create_simulator_extractor, iterate_feature_chunks
from hwrc.training.ridge.regression import (
    RidgeConfig,
    RidgeRegression,
    RidgeSolution,
    compute_moments,
)
from hwrc.training.ridge.rounding import quantize_readout
from hwrc.training.ridge.signal_model import READOUT_WEIGHTS_KEY
from hwrc.training.signals import check_signal_model

_HEAD_SETTINGS = ("calibration", "events")


class OnlineReadout:
    """Adapts the readout of an ESN or R²SP on its integer states, starting from its saved weights.

    `rls` is recursive least squares in information form, and costs O(features²) per row. Each new
    row multiplies the weight of all earlier rows by `forgetting`. The saved weights are a prior
    worth `stiffness` rows.

    `nlms` is normalized least mean squares with the step size `rate`, and costs O(features) per
    row. It converges more slowly and does not compensate rounding errors, so it needs wide weights.
    """

    def __init__(
        self,
        file: ModelFile,
        rule: Literal["rls", "nlms"] = "rls",
        *,
        forgetting: float = 1.0,
        stiffness: float = 1.0,
        rate: float = 0.1,
    ) -> None:
        SettingsError.require(
            rule in ("rls", "nlms"), f"rule must be 'rls' or 'nlms', not {rule!r}"
        )
        SettingsError.require(
            0 < forgetting <= 1, f"forgetting must be above 0 and at most 1, not {forgetting}"
        )
        SettingsError.require(0 < rate < 2, f"rate must be above 0 and below 2, not {rate}")
        SettingsError.require(stiffness >= 0, f"stiffness must be at least 0, not {stiffness}")
        check_signal_model(file, "OnlineReadout")
        self.original, self.rule = file, rule
        self.forgetting, self.stiffness, self.rate = forgetting, stiffness, rate
        program = file.program
        self._has_classes = get_output_task(program.output).has_classes
        self._readout_index, readout = _find_readout(program)
        assert readout.bias is not None
        output_count, feature_count = readout.weight.shape
        identity = Output(np.ones(feature_count), np.zeros(feature_count))
        nodes = program.nodes[: self._readout_index]
        self._feature_program = Program(program.input, nodes, identity)
        self._extractor = create_simulator_extractor(self._feature_program)
        last_op = program.nodes[-1].op
        self._feedback_rescale = last_op if isinstance(last_op, Rescale) else None
        shift = (
            self._feedback_rescale.get_channel_shifts(output_count) if self._feedback_rescale else 0
        )
        # Targets, weights and bias are all in LSBs of the saved readout's accumulator.
        self._target_lsb = np.ldexp(program.output.scale.astype(np.float64), -shift)
        self._weights, self._bias = readout.weight.to_dense() * 1.0, readout.bias * 1.0
        moment_size = feature_count + 1 + output_count if rule == "rls" else 0
        self._moments = torch.zeros(moment_size, moment_size, dtype=torch.float64)
        self._feature_means, self._row_count = np.zeros(feature_count), 0
        self._hop = program.window.hop if program.window else 1
        self.restart()

    def restart(self) -> None:
        """Reset the reservoir state for a new series. The adapted weights are kept."""
        self._state, self._step_count = None, 0

    def update(self, x: Any, y: Any = None) -> None:
        """Learn from the `[time, channels]` input `x` and its target values or class names `y`.

        For a model with per-step outputs, `x` continues the previous call's series and `y` has one
        row per step; without `y`, only the state advances. A windowed model learns from the last
        step of each hop, and also takes one target for all of `x`. For a model with one output per
        series, `x` is one complete series.
        """
        port, is_per_step = self._feature_program.input, self._feature_program.result.is_series
        assert isinstance(port, SeriesInput)
        raw = port.validate_batch(convert_to_series(x, "x")[None])
        targets = None
        if y is not None:
            has_one_target = not is_per_step or (self.original.program.window and np.ndim(y) == 0)
            targets = self._encode_targets(y, 1 if has_one_target else raw.shape[1])
        if targets is not None and is_per_step:
            targets = np.broadcast_to(targets, (raw.shape[1], targets.shape[1]))
        is_hop_end = (self._step_count + 1 + np.arange(raw.shape[1])) % self._hop == 0
        self._step_count += raw.shape[1]

        def extract_features(chunk: np.ndarray, _: Any) -> tuple[torch.Tensor, None]:
            features, self._state = self._extractor(chunk, self._state)
            return features, None

        for steps, features in iterate_feature_chunks(extract_features, raw):
            if targets is not None and is_per_step:
                self._learn_rows(features[0].double().numpy(), targets[steps][is_hop_end[steps]])
        if not is_per_step:
            self.restart()
            if targets is not None:
                self._learn_rows(features.double().numpy(), targets)

    def file(self) -> ModelFile:
        """Return the model with the adapted readout, quantized to the saved `readout_bits`.

        It has no probabilities, events or update rule, as those were fitted to the saved readout.
        """
        original, program = self.original, self.original.program
        if not self._row_count:
            return original
        solution = self._solve_readout(original.settings["readout_bits"])
        readout = build_readout_op(
            solution.weights.astype(np.int64), solution.bias.astype(np.int64)
        )
        nodes, output = list(program.nodes), program.output
        nodes[self._readout_index] = replace(nodes[self._readout_index], op=readout)
        if rescale := self._feedback_rescale:
            rescale = Rescale(rescale.shift + solution.fraction_bits, rescale.range)
            nodes[-1] = replace(nodes[-1], op=rescale)
        else:
            output = replace(output, scale=np.ldexp(output.scale, -solution.fraction_bits))
        float_readout = solution.float_weights * self._target_lsb[:, None]
        return replace(
            original,
            program=Program(program.input, tuple(nodes), output),
            settings={k: v for k, v in original.settings.items() if k not in _HEAD_SETTINGS},
            scores={},
            float_weights={**original.float_weights, READOUT_WEIGHTS_KEY: float_readout},
        )

    def _encode_targets(self, y: Any, row_count: int) -> np.ndarray:
        output = self.original.program.output
        if self._has_classes:
            names = np.ravel(y).astype(str)
            unknown = sorted(set(names.tolist()) - set(output.labels))
            DataError.require(
                not unknown, f"the model has no class {', '.join(unknown[:5])}, which y contains"
            )
            values = names[:, None] == np.array(output.labels)
        else:
            values = convert_to_series(np.reshape(y, (1, -1)) if row_count == 1 else y, "y")
        DataError.require(
            values.shape == (row_count, output.channels),
            f"y must have the shape [{row_count}, {output.channels}], not {list(values.shape)}",
        )
        return (values - output.offset.astype(np.float64)) / self._target_lsb

    def _learn_rows(self, features: np.ndarray, targets: np.ndarray) -> None:
        if self.rule == "rls":
            row_weights = self.forgetting ** np.arange(len(features))[::-1]
            self._moments *= self.forgetting ** len(features)
            self._moments += compute_moments(
                *map(torch.from_numpy, (features, targets, row_weights))
            )
            self._row_count += len(features)
            return
        for row, target in zip(features, targets, strict=True):
            self._row_count += 1
            self._feature_means += (row - self._feature_means) / self._row_count
            # Without centring, the features' common offset would dominate every update.
            centred, error = row - self._feature_means, target - self._weights @ row - self._bias
            delta = np.outer(self.rate * error / (centred @ centred + len(row)), centred)
            self._weights += delta
            self._bias += self.rate * error / 8 - delta @ self._feature_means

    def _solve_readout(self, bits: int) -> RidgeSolution:
        output_count, size = self._weights.shape
        if self.rule == "rls":
            config = RidgeConfig(output_count, bits, self._has_classes, prior=self._weights)
            prior_strength = self.stiffness / float(self._moments[size, size])
            ridge = self.original.settings["ridge"] + prior_strength
            return RidgeRegression(self._moments, config).solve(ridge)
        weights, fraction_bits = quantize_readout(
            self._weights, np.eye(size), bits, self._has_classes
        )
        mean_output = np.ldexp(self._weights @ self._feature_means + self._bias, fraction_bits)
        bias = np.rint(mean_output - weights @ self._feature_means)
        return RidgeSolution(weights, bias, fraction_bits, self._weights)


def _find_readout(program: Program) -> tuple[int, MatMul]:
    """Return the node index and the op of the last trained matrix product in `program`."""
    for index, node in reversed(list(enumerate(program.nodes))):
        if isinstance(node.op, MatMul) and node.op.trained:
            return index, node.op
    raise UnsupportedModelError("the program has no trained MatMul for OnlineReadout to adapt")
