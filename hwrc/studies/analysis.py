"""The capacities, stability and graph measures of a model, a `Dynamics` or a recording."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data import load_dataset
from hwrc.data.batches import iterate_batches
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError, UnsupportedModelError
from hwrc.inference import Model, PhysicalModel
from hwrc.progress import log_info
from hwrc.reservoirs.analysis import (
    compute_capacities,
    compute_lyapunov_exponent,
    compute_small_worldness,
    measure_zero_input_response,
)
from hwrc.reservoirs.analysis.capacity import (
    MAX_DRIVE_AUTOCORRELATION,
    compute_autocorrelation,
    resolve_max_delay,
)
from hwrc.reservoirs.analysis.saturation import measure_saturation
from hwrc.reservoirs.dynamics import Dynamics
from hwrc.reservoirs.physical.front_ends import DeviceFrontEnd
from hwrc.studies.subprograms import (
    FixedPointDynamics,
    UnroundedDynamics,
    extract_reservoir,
    list_reservoir_names,
)

DEFAULT_STEPS = 6000
_CHUNK_STEPS = 1024
_LYAPUNOV_STEPS = 1200
_SATURATION_SAMPLES, _SATURATION_STEPS = 32, 4096
_DEFAULT_INPUT_SCALING = 0.5


def measure(
    reservoir: Dynamics,
    steps: int = DEFAULT_STEPS,
    *,
    delays: int | None = None,
    degree: int = 3,
    seed: int = 0,
) -> dict[str, Any]:
    """Return the Lyapunov exponent and capacities, with the same uniform noise on every input.

    `delays` is the longest delay to recall, and `degree` is the highest polynomial degree.
    """
    output_count = reservoir.advance(np.zeros((1, 1, reservoir.channels)))[0].shape[2]
    resolve_max_delay(steps, output_count, delays, degree)  # Validates before allocating.
    drive = np.random.default_rng(seed).uniform(-math.sqrt(3), math.sqrt(3), steps)
    inputs = np.broadcast_to(drive[:, None], (steps, reservoir.channels))
    states, state = np.empty((steps, output_count)), None
    for start in range(0, steps, _CHUNK_STEPS):
        chunk = slice(start, start + _CHUNK_STEPS)
        (states[chunk],), state = reservoir.advance(inputs[None, chunk], state)
    capacities = _summarize_capacities(drive, states, delays, degree)
    exponent = compute_lyapunov_exponent(reservoir, inputs[:_LYAPUNOV_STEPS], seed)
    return {"lyapunov_exponent": exponent if math.isfinite(exponent) else None, **capacities}


def _summarize_capacities(
    drive: np.ndarray, states: np.ndarray, delays: int | None, degree: int
) -> dict[str, Any]:
    capacities, output_count = compute_capacities(drive, states, delays, degree), states.shape[1]
    if len(drive) < 10 * output_count:
        log_info(
            f"Warning: {len(drive):,} steps understate the capacity of {output_count:,} outputs. "
            "Use at least 10 steps per output."
        )
    return {
        "outputs": output_count,
        "memory_capacity": capacities.memory_capacity,
        "nonlinear_capacity": capacities.nonlinear_capacity,
        "kernel_rank": capacities.kernel_rank,
        "memory": capacities.memory.tolist(),
        "by_degree": {1: float(capacities.memory.sum()), **capacities.nonlinear},
        "spectrum": capacities.spectrum.tolist(),
    }


def analyze_model(
    model: Model, data: str | None = None, layer: str | None = None, **options: Any
) -> dict[str, Any]:
    """Return the object that `hwrc analyze --json` prints. `options` are passed to `measure`.

    A digital reservoir is measured as `float` and `fixed`, and a simulated device as `ideal` and
    `device`. With `data`, `saturation` is measured on its test split.
    """
    samples = model.load_test(data) if data else None
    result: dict[str, Any] = {}
    reservoirs: dict[str, Dynamics] = {}
    actual: Dynamics
    front_end = model.front_end if isinstance(model, PhysicalModel) else None
    if isinstance(front_end, DeviceFrontEnd):
        SettingsError.require(
            not layer, f"--layer {layer}: the model {model.name} is a single device; omit --layer"
        )
        ideal_settings = front_end.settings.remove_nonidealities()
        if ideal_settings != front_end.settings:
            reservoirs["ideal"] = ideal_settings.build_device(front_end.device.input_full_scale)
        actual = reservoirs["device"] = front_end.device
    else:
        names = list_reservoir_names(model.program)
        UnsupportedModelError.require(
            names,
            f"the model {model.name} has no reservoir; analyze a device's recording with --data "
            "and --drive",
        )
        result = {"layer": layer or names[0], "layers": names}
        program = extract_reservoir(model.program, result["layer"])
        input_scaling = model.settings.get("input_scaling") or _DEFAULT_INPUT_SCALING
        reservoirs["float"] = UnroundedDynamics(program, input_scaling)
        actual = reservoirs["fixed"] = FixedPointDynamics(program, input_scaling)
    # `measure` runs first, as it validates the run's length.
    result["reservoirs"] = {name: measure(reservoirs[name], **options) for name in reservoirs}
    result["graph"] = compute_small_worldness(actual.get_connections())
    if isinstance(actual, FixedPointDynamics):
        result["zero_input"] = measure_zero_input_response(actual)
    if samples:
        batches = _select_saturation_batches(samples)
        raw = map(front_end.compute_outputs, batches) if front_end else batches
        result["saturation"] = measure_saturation(model.program, raw)
    elif isinstance(actual, FixedPointDynamics):
        noise = np.random.default_rng(0).uniform(-1, 1, (1, 1024, actual.channels)) * math.sqrt(3)
        result["saturation"] = measure_saturation(actual.program, [actual.scale_inputs(noise)])
    return result


def _select_saturation_batches(samples: Samples) -> list[np.ndarray]:
    """Return up to `_SATURATION_SAMPLES` evenly spaced inputs of `samples`, in batches."""
    sample_count = min(len(samples), _SATURATION_SAMPLES)
    inputs = samples.take(np.linspace(0, len(samples) - 1, sample_count, dtype=int)).inputs
    if samples.has_step_targets:
        inputs = [series[:_SATURATION_STEPS] for series in inputs]
    return [batch for _, batch in iterate_batches(inputs, 4)]


def analyze_recording(
    data: str | Path,
    drive: str,
    columns: Sequence[str] = (),
    *,
    delays: int | None = None,
    degree: int = 3,
) -> dict[str, Any]:
    """Return the capacities of a device from the table `data`, which has one row per step.

    `drive` names the input column. `columns` names the state columns, by default all others.
    """
    dataset = load_dataset(data, target=[drive], columns=columns, task="values", rows="steps")
    train, test = dataset.train, dataset.test
    DataError.require(
        len(train) == 1 and train.has_step_targets and dataset.origin["held_out"],
        f"{data}: --drive requires a single recording with one row per step",
    )
    assert train.targets is not None
    assert test.targets is not None
    states = np.concatenate([train.inputs[0], test.inputs[0][test.warmup_steps :]])
    signal = np.concatenate([train.targets[0], test.targets[0][test.warmup_steps :]])[:, 0]
    capacities = _summarize_capacities(signal, states, delays, degree)
    autocorrelation = compute_autocorrelation(signal)
    if abs(autocorrelation) > MAX_DRIVE_AUTOCORRELATION:
        log_info(
            f"Warning: the drive has a lag-1 autocorrelation of {autocorrelation:.2f}, so each "
            "delay counts only what the shorter ones do not explain. For comparable capacities, "
            "drive the device with independent random values."
        )
    return {"columns": list(train.channel_names), "reservoirs": {"recorded": capacities}}
