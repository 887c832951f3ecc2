"""`Model.adapt`: the examples in a caller's data, and the model that has learned them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwrc.data.samples import Inputs
from hwrc.errors import DataError, SettingsError
from hwrc.inference.inputs import select_columns
from hwrc.program import ModelFile, Output, Program
from hwrc.program.adaptation.base import Rule
from hwrc.program.adaptation.drift import MAX_TARGET
from hwrc.program.adaptation.learned_state import decode_learned_state
from hwrc.program.adaptation.programs import (
    build_adapted_program,
    build_example_program,
    get_adaptation,
    get_first_example_step,
)
from hwrc.program.outputs import select_outputs

_CHUNK_STEPS = 4096


def iterate_examples(
    program: Program, inputs: Inputs, names: Sequence[str]
) -> Iterator[tuple[int, np.ndarray, list[np.ndarray]]]:
    """Yield `(sample index, steps, outputs)` for chunks of the examples in `inputs`.

    `outputs` has int64 `[examples, channels]` for each of the named outputs `names`, and `steps`
    has each example's last input step. A model with one result per sample has one example per
    sample. A windowed model has one for each complete window, or else for the last incomplete one.
    """
    from hwrc.targets.simulator import Simulator

    selected, channels = select_outputs(program, names)
    simulator, period = Simulator(selected), selected.result.period
    for index, sample in enumerate(inputs):
        if not selected.result.is_series:
            rows = simulator.run(sample[None])
            yield index, np.array([len(sample) - 1]), [rows[:, channels[name]] for name in names]
            continue
        first_step = get_first_example_step(program, len(sample)) - 1
        state, chunk_steps = None, max(_CHUNK_STEPS // period, 64) * period
        for start in range(0, len(sample), chunk_steps):
            (rows,), state = simulator.stream(sample[None, start : start + chunk_steps], state)
            steps = start + period * np.arange(1, len(rows) + 1) - 1
            rows, steps = rows[steps >= first_step], steps[steps >= first_step]
            yield index, steps, [rows[:, channels[name]] for name in names]


def get_result_name(program: Program) -> str:
    """Return the named output that has the factory result of every example."""
    return "windows" if program.window else "result"


def convert_targets(y: Any, is_single: bool, names: tuple[str, ...]) -> list[Any] | None:
    """Return the entry of `y` for each sample, by position. A data frame's columns are `names`."""

    def convert_frame(value: Any) -> Any:
        return np.asarray(select_columns(value, names)) if hasattr(value, "columns") else value

    if y is None:
        return None
    y = convert_frame(y)
    DataError.require(
        is_single or (np.iterable(y) and not isinstance(y, str | bytes | Mapping)),
        f"x has several samples, so y must be a sequence with an entry for each; got {y!r:.60}",
    )
    return [y] if is_single else list(map(convert_frame, y))


def learn_examples(file: ModelFile, inputs: Inputs, targets: Sequence[Any] | None) -> ModelFile:
    """Return `file` after its rule has learned every example in `inputs`, in order.

    `targets` has an entry for each sample: one target, or one for each of its steps.
    """
    rule, output = get_adaptation(file.program).rule, file.program.output
    DataError.require(
        (targets is not None) == rule.is_supervised,
        "y must give the label or the value of each example"
        if targets is None
        else "this model learns normal data without targets; omit y",
    )
    if targets is not None and len(targets) != len(inputs):
        raise DataError(f"x has {len(inputs):,} samples, but y has {len(targets):,} entries")
    window = file.program.window
    if window and not rule.is_supervised:
        min_length = min(map(len, inputs))
        DataError.require(
            min_length >= window.length,
            f"x has a series of {min_length:,} steps, but one window needs {window.length:,}",
        )
    labels = {label: index for index, label in enumerate(output.labels)}
    factory = build_example_program(file.program)
    names = "features", get_result_name(factory)
    for index, steps, (features, results) in iterate_examples(factory, inputs, names):
        encoded = np.zeros(len(steps), np.int64)
        if targets is not None:
            shape = () if labels else (output.channels,)
            selected = _select_targets(targets[index], shape, len(inputs[index]), steps, index)
            encoded = (
                _index_labels(selected, labels) if labels else quantize_targets(selected, output)
            )
        for row, result, target in zip(features, results, encoded, strict=True):
            rule = rule.learn_example(row, result, np.asarray(target))
    return replace_rule(file, rule, tuple(labels)[len(factory.output.labels) :])


def replace_rule(file: ModelFile, rule: Rule, new_labels: tuple[str, ...]) -> ModelFile:
    """Return `file` adapted by `rule`, without the factory model's scores and float weights."""
    program = build_adapted_program(file.program, rule, new_labels)
    return replace(file, program=program, scores={}, float_weights={})


def _select_targets(
    targets: Any, shape: tuple[int, ...], step_count: int, steps: np.ndarray, index: int
) -> np.ndarray:
    """Return `[len(steps), *shape]` from the single or the per-step `targets` of sample `index`."""
    targets, size = np.asarray(targets), int(np.prod(shape))
    if targets.size == size:
        return np.broadcast_to(targets.reshape(shape), (len(steps), *shape))
    DataError.require(
        targets.size == step_count * size and len(targets) == step_count,
        f"y[{index}] must have the shape {list(shape)} or {[step_count, *shape]}; "
        f"got {list(targets.shape)}",
    )
    return targets.reshape(step_count, *shape)[steps]


def _index_labels(names: np.ndarray, labels: dict[str, int]) -> np.ndarray:
    """Return the class index of each of `names`. Unknown names are added to `labels`."""
    indices = []
    for name in names.tolist():
        DataError.require(name is not None and name == name, "y has a NaN or None; remove it")
        # Class names are text, in which an integer has no decimal point.
        text = str(int(name) if isinstance(name, float) and name.is_integer() else name)
        indices.append(labels.setdefault(text, len(labels)))
    return np.array(indices, np.int64)


def quantize_targets(values: np.ndarray, output: Output) -> np.ndarray:
    """Return `values` in the result's integer units, truncated as `m_quantize_target` does."""
    try:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
            scaled = (values - output.offset) / output.scale
    except (TypeError, ValueError):
        raise DataError(f"y must hold numbers; got {values.dtype}") from None
    DataError.require(np.isfinite(values).all(), "y has a NaN or an infinity; remove that step")
    return np.clip(scaled, -float(MAX_TARGET), float(MAX_TARGET)).astype(np.int64)


def load_learned_state(file: ModelFile, content: bytes, new_labels: Sequence[str]) -> ModelFile:
    """Return the factory model of `file` with a device's learned state.

    `new_labels` name the classes that the device added. Without them, each is named by its index.
    """
    rule = decode_learned_state(file.program, content)
    indices = range(len(get_adaptation(file.program).factory_rule.counts), len(rule.counts))
    SettingsError.require(
        len(new_labels) in (0, len(indices)),
        f"the device added {len(indices)} classes, but new_labels has {len(new_labels)} names",
    )
    return replace_rule(file, rule, tuple(new_labels) or tuple(f"class {i}" for i in indices))
