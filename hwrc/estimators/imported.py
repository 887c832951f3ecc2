"""Conversion of a ReservoirPy model to an integer model."""

import copy
import sys
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from hwrc.data.arrays import is_single_series, series_from_arrays
from hwrc.data.batches import map_batches
from hwrc.data.labels import is_one_hot
from hwrc.data.metrics import NRMSE, score
from hwrc.data.samples import Samples
from hwrc.errors import DataError, MissingDependencyError, SettingsError, UnsupportedModelError
from hwrc.estimators.base import issue_data_warnings
from hwrc.inference import Model, Predictions
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.settings.signals import SignalSettings
from hwrc.text import format_count
from hwrc.training.calibration import calibrate_result
from hwrc.training.result import TrainingResult
from hwrc.training.signals import fit_signals

_MAX_NRMSE_INCREASE = 0.01
"""A warning is issued if quantization doubles the NRMSE and adds more than this to it."""
_MAX_NRMSE_FROM_ORIGINAL = 0.1
"""Without targets, a warning is issued above this NRMSE from the original model's outputs."""


class ImportedModel(Model):
    """An integer model that can also compute its outputs in float."""

    def __init__(self, result: TrainingResult) -> None:
        super().__init__(result.file)
        assert result.float_scores is not None
        self._float_scores = result.float_scores

    def float_scores(self, x: Any) -> Predictions:
        """Return unquantized `scores`: the original model's, unless a setting modified it."""
        return self._map_inputs(self._float_scores, x)


def from_reservoirpy(
    model: Any, X: Any, y: Any = None, *, classes: bool = False, **settings: Any
) -> ImportedModel:
    """Return an integer model with the reservoir of a `Reservoir >> Ridge`, `ESN` or `Reservoir`.

    `X` is one `[time, channels]` series or several. It determines the input range, and the readout
    is refitted on its integer states: to `y`, or without `y` to the outputs of `model`. With
    `classes`, `y` holds a label or a one-hot row, per series or per step. `settings` are fields of
    `SignalSettings`, such as `state_bits`. `model` is not modified.
    """
    _check_reservoirpy_version()
    unknown = sorted(settings.keys() - {field.name for field in fields(SignalSettings)})
    hint = "hwrc calls it washout" if unknown == ["warmup"] else "see `hwrc import --help`"
    SettingsError.require(not unknown, f"there is no setting {' or '.join(unknown)}; {hint}")
    samples = series_from_arrays(X, _decode_one_hot(X, y) if classes else y, classes=classes)
    original = copy.deepcopy(model)
    reservoir, readout, readout_inputs = _find_nodes(original)
    if not reservoir.initialized:
        reservoir.initialize(samples.inputs[0].astype(np.float64))
    weights = ImportedWeights(reservoir.W, reservoir.Win, reservoir.bias, reservoir.lr)
    DataError.require(
        weights.input.shape[1] == samples.channel_count,
        f"the reservoir takes {format_count(weights.input.shape[1], 'channel')}, but X has "
        f"{samples.channel_count}; pass each series as [time, channels]",
    )
    is_trained = isinstance(getattr(readout, "Wout", None), np.ndarray)
    if is_trained and settings.get("activation", "tanh") == "tanh":
        weights = _add_readout_weights(weights, reservoir, readout, readout_inputs)
    if y is None:
        DataError.require(
            is_trained, "y is required, as the ReservoirPy model has no fitted readout"
        )
        samples = replace(samples, targets=[_run_original(original, x) for x in samples.inputs])
    if not classes and _is_next_step_forecast(samples):
        samples = replace(samples, horizon=1)
    defaults: dict[str, Any] = {"tune": False, "direct": len(readout_inputs) > 1}
    result = fit_signals(samples, SignalSettings(**defaults | settings), None, weights)
    result = calibrate_result(
        result.merge_settings({"data": {"horizon": samples.horizon}}), samples
    )
    imported = ImportedModel(result)
    issue_data_warnings(result.warnings)
    if is_trained and samples.has_step_targets and not classes:
        issue_data_warnings(_check_accuracy_loss(imported, original, samples, y is not None))
    return imported


def _check_reservoirpy_version() -> None:
    """Raise `MissingDependencyError` if the imported ReservoirPy predates the 0.4 node API."""
    version = getattr(sys.modules.get("reservoirpy"), "__version__", "0.4")
    MissingDependencyError.require(
        tuple(map(int, version.split(".")[:2])) >= (0, 4),
        f"from_reservoirpy requires ReservoirPy 0.4 or later, and {version} is imported. Run "
        '`pip install "reservoirpy>=0.4"` and fit the model again, or keep its weights: save the '
        "reservoir's W, Win, bias and lr with numpy.savez as the dense arrays recurrent, input, "
        "bias and leak, and pass that file to `hwrc import`",
    )


def _decode_one_hot(X: Any, y: Any) -> Any:
    """Return class indices if `y` holds one-hot rows, as ReservoirPy uses, and otherwise `y`."""
    DataError.require(
        y is not None, "classes=True requires y; omit classes to copy the original's class scores"
    )
    is_single = is_single_series(X)
    targets = [np.asarray(target) for target in ([y] if is_single else y)]
    if [target.shape for target in targets] == [(len(x),) for x in ([X] if is_single else X)]:
        return y
    if not all(map(is_one_hot, targets)):
        return y
    indices = [target.argmax(-1).squeeze() for target in targets]
    return indices[0] if is_single else indices


def _is_next_step_forecast(samples: Samples) -> bool:
    """Return whether each target equals the next input, so that outputs can be fed back."""
    if not isinstance(samples.targets, list):
        return False
    pairs = zip(samples.inputs, samples.targets, strict=True)
    return all(np.array_equal(x[1:], y[:-1]) for x, y in pairs)


def _run_original(model: Any, x: np.ndarray) -> np.ndarray:
    model.reset()
    return model.run(x.astype(np.float64)).astype(np.float32)


def _check_accuracy_loss(
    model: Model, original: Any, samples: Samples, has_true_targets: bool
) -> Iterator[str]:
    """Yield a warning if `model` is much less accurate than `original` on `samples`."""
    scored = replace(samples, warmup_steps=model.settings["washout"])
    error = score(map_batches(model.batch_scores, samples.inputs), scored, NRMSE)[NRMSE.name]
    if not has_true_targets:
        if error > _MAX_NRMSE_FROM_ORIGINAL:
            yield (
                f"on X the integer model's outputs are {error:.3g} NRMSE from the original's; "
                "pass y, to fit the true targets and compare both errors"
            )
        return
    outputs = [_run_original(original, x) for x in samples.inputs]
    # `y` may hold other targets than those that the original was fitted to.
    if outputs[0].shape[-1] != model.output.channels:
        return
    original_error = score(outputs, scored, NRMSE)[NRMSE.name]
    if error > max(2 * original_error, original_error + _MAX_NRMSE_INCREASE):
        yield (
            f"on X the integer model's NRMSE is {error:.3g}, and the original's "
            f"{original_error:.3g}. The original readout depends on state changes below one LSB, "
            "or on the initial transient; try state_bits=16, a longer washout, or a reservoir "
            "with a larger input scaling"
        )


def _find_nodes(model: Any) -> tuple[Any, Any, list[Any]]:
    """Return the reservoir node, the readout node or `None`, and the readout's input nodes.

    Nodes are recognized by class name and attributes, so that hwrc does not import ReservoirPy.
    """
    nodes = getattr(model, "nodes", [model])
    inner_nodes = [node for node in nodes if type(node).__name__ not in ("Input", "Output")]
    reservoirs = [node for node in inner_nodes if type(node).__name__ == "Reservoir"]
    readouts = [node for node in inner_nodes if hasattr(node, "Wout")]
    UnsupportedModelError.require(
        len(reservoirs) == 1 and len(inner_nodes) == 1 + len(readouts) <= 2,
        "hwrc imports a ReservoirPy model of one Reservoir and at most one linear readout, not "
        + " and ".join(type(node).__name__ for node in nodes)
        + "; for any other readout, pass the Reservoir alone, with y",
    )
    (reservoir,), test_inputs = reservoirs, np.linspace(-3, 3, 7)
    UnsupportedModelError.require(
        np.allclose(reservoir.activation(test_inputs), np.tanh(test_inputs)),
        "hwrc imports only reservoirs whose activation is tanh; for a clipped ReLU with the same "
        "matrix, fit hwrc.ESNRegressor(recurrent_matrix=reservoir.W, activation='relu')",
    )
    if not readouts:
        return reservoir, None, [reservoir]
    (readout,) = readouts
    UnsupportedModelError.require(
        not any(delay for _, delay, _ in model.edges),
        "hwrc cannot import feedback or delayed connections; fit the model without them. To run a "
        "forecaster on its own output, import it and call generate",
    )
    readout_inputs = model.parents[readout]
    sources = [n for n in (*readout_inputs, *model.parents[reservoir]) if n is not reservoir]
    UnsupportedModelError.require(
        not model.is_multi_output
        and reservoir in readout_inputs
        and all(type(node).__name__ == "Input" for node in sources)
        and len({*map(id, sources)}) <= 1,
        "hwrc imports a model with one input node and one output node; concatenate their columns",
    )
    return reservoir, readout, readout_inputs


def _add_readout_weights(
    weights: ImportedWeights, reservoir: Any, readout: Any, readout_inputs: list[Any]
) -> ImportedWeights:
    """Return `weights` with `readout.Wout`, split into its state columns and input columns."""
    ends = np.cumsum([node.output_dim for node in readout_inputs])
    blocks = np.split(readout.Wout.T, ends[:-1], axis=1)
    blocks_by_node = dict(zip(map(id, readout_inputs), blocks, strict=True))
    state_weights = blocks_by_node.pop(id(reservoir))
    input_weights = next(iter(blocks_by_node.values()), None)
    return replace(
        weights, readout=state_weights, readout_input=input_weights, readout_bias=readout.bias
    )
