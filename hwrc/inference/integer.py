"""The model of a `.hwrc` file, which runs its integer program."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hwrc.data.samples import Inputs, Samples
from hwrc.errors import DataError, HwrcError, SettingsError, UnsupportedModelError, prefix_errors
from hwrc.files import write_atomically
from hwrc.inference.inputs import convert_chunk, subtract_offsets, warn_clipped_inputs
from hwrc.inference.predictor import Predictor
from hwrc.program import ModelFile, SeriesInput, State
from hwrc.program.adaptation.learned_state import SPARE_CLASS_COUNT, encode_learned_state
from hwrc.program.cost import add_cost_metadata, count_program
from hwrc.program.outputs import select_outputs
from hwrc.targets.exporting import export_model

if TYPE_CHECKING:
    from hwrc.targets.simulator import Simulator
    from hwrc.targets.verify import Verification

MAX_REFERENCE_ADDITIONS, MAX_REFERENCE_STEPS = 200_000_000, 500
"""Up to this workload, the NumPy reference finishes before the simulator's kernels are loaded."""


class Model(Predictor):
    """An integer program and its metadata. It keeps no state between calls.

    With `use_simulator=False` it runs the NumPy reference, which computes the same integers more
    slowly but has no kernels to load or compile.
    """

    def __init__(self, file: ModelFile, *, use_simulator: bool = True) -> None:
        self.file, self.program, self.use_simulator = file, file.program, use_simulator
        self.name, self.input, self.output = file.name, file.program.input, file.program.output
        self.settings, self.test_scores = file.settings, file.scores
        self.output_names, self.window = tuple(self.program.named_outputs), self.program.window

    def __getstate__(self) -> dict[str, Any]:
        """Omit the simulators, which each copy or worker process builds on first use."""
        caches = ("_simulator", "_output_models")
        return {key: value for key, value in vars(self).items() if key not in caches}

    @cached_property
    def _simulator(self) -> "Simulator":
        from hwrc.targets.simulator import Simulator

        return Simulator(self.program)

    def select_engine(self, samples: Samples) -> "Model":
        step_count = sum(map(len, samples.inputs)) if samples.kind == "series" else None
        additions = self.footprint(step_count)["additions"] * (1 if step_count else len(samples))
        scan_steps = (step_count or 0) // max(tensor.period for tensor in self.program.types)
        is_large = additions > MAX_REFERENCE_ADDITIONS or scan_steps > MAX_REFERENCE_STEPS
        return Model(self.file, use_simulator=is_large)

    def compute_batch_integers(self, raw: np.ndarray) -> np.ndarray:
        return self._simulator.run(raw) if self.use_simulator else self.program.reference(raw)

    def compute_result_scores(self, raw: np.ndarray) -> np.ndarray:
        return self.output.dequantize(self.compute_batch_integers(raw))

    @property
    def has_step_result(self) -> bool:
        return self.program.result.is_series

    @cached_property
    def _output_models(self) -> dict[tuple[str, ...], tuple["Model", dict[str, slice]]]:
        return {}

    def compute_named_outputs(self, raw: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        key = tuple(names)
        if key not in self._output_models:
            model = copy.copy(self)
            model.program, channels = select_outputs(self.program, names)
            self._output_models[key] = model, channels
        model, channels = self._output_models[key]
        integers = model.compute_batch_integers(raw)
        return {name: integers[..., channels[name]] for name in names}

    def stream(self, chunk: Any, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return the scores for the next steps of a series, and the state for the following call.

        `chunk` is `[time, channels]`, one step, a 1-D series, or `[batch, time, channels]`.
        Scores are `[time, outputs]`, or `[outputs]` over all steps so far if the model pools,
        with a batch axis if `chunk` has one. `state` is not modified.
        """
        raw, is_single = self._convert_chunk(chunk)
        integers, state, clipped_count = self._simulator.stream_and_count(raw, state)
        warn_clipped_inputs(clipped_count, stacklevel=2)
        scores = self.output.dequantize(integers[0] if is_single else integers)
        return self.add_target_offsets(scores), state

    def generate(self, prime: Any, steps: int) -> np.ndarray:
        """Continue the series `prime` in closed loop, and return float32 `[steps, channels]`."""
        port = self.input
        UnsupportedModelError.require(
            isinstance(port, SeriesInput)
            and self.program.result.shape == port.type.shape
            and self.program.result.period == (self.horizon or 1) == 1
            and not self.task.has_classes
            and (not port.names or self.output.names in ((), port.names)),
            "generate requires a model that forecasts each of its input channels one step ahead",
        )
        raw, is_single = self._convert_chunk(prime)
        DataError.require(raw.shape[1] > 0, "prime must have at least one step; got 0")
        SettingsError.require(steps >= 0, f"steps must be at least 0; got {steps}")
        generated = np.empty((len(raw), steps, raw.shape[2]), np.float32)
        state, total_clipped = None, 0
        for step in range(steps):
            integers, state, clipped_count = self._simulator.stream_and_count(raw, state)
            raw = generated[:, step : step + 1] = self.output.dequantize(integers[:, -1:])
            total_clipped += clipped_count
        warn_clipped_inputs(total_clipped, stacklevel=2)
        return self.add_target_offsets(generated[0] if is_single else generated)

    def _convert_chunk(self, chunk: Any) -> tuple[np.ndarray, bool]:
        if not isinstance(self.input, SeriesInput):
            raise UnsupportedModelError("stream requires a series model; use predict for images")
        return convert_chunk(chunk, self.input, self.input_offsets)

    def adapt(self, x: Any, y: Any = None) -> "Model":
        """Return a model that has also learned the examples in `x`, as the C `m_learn` does.

        `x` is as for `predict`. `y` has a label or values for each sample, or for each step, and is
        omitted for an anomaly model. A new label adds a class.
        """
        from hwrc.data.duplicates.fingerprints import add_adaptation_fingerprints
        from hwrc.inference.adaptation import convert_targets, learn_examples

        inputs, is_single = self._convert_inputs(x, stacklevel=2)
        targets = convert_targets(y, is_single, self.output.names)
        offsets = self.settings.get("data", {}).get("target_offsets")
        if offsets and targets is not None:
            targets = [subtract_offsets(sample_targets, offsets) for sample_targets in targets]
        program_inputs = self._compute_program_inputs(Samples(inputs))
        file = learn_examples(self.file, program_inputs, targets)
        has_step_targets = bool(file.data_origin.get("per_step", self.program.result.is_series))
        origin = add_adaptation_fingerprints(file.data_origin, inputs, has_step_targets)
        return type(self)(replace(file, settings={**file.settings, "data": origin}))

    def save_learned_state(self, path: str | Path, spare_classes: int = SPARE_CLASS_COUNT) -> None:
        """Write what `adapt` has learned to `path`, as the bytes of the C export's `m_learned`."""
        write_atomically(path, encode_learned_state(self.program, spare_classes))

    def load_learned_state(self, path: str | Path, new_labels: Sequence[str] = ()) -> "Model":
        """Return this model with the `m_learned` bytes that a device saved at `path`."""
        from hwrc.inference.adaptation import load_learned_state

        with prefix_errors(path):
            return type(self)(load_learned_state(self.file, Path(path).read_bytes(), new_labels))

    def footprint(self, steps: int | None = None) -> dict[str, int]:
        """Count parameters, bytes and operations for one image, or for `steps` series steps."""
        SettingsError.require(steps is None or steps > 0, f"steps must be at least 1; got {steps}")
        cost = count_program(self.program, steps)
        return cost.totals | ({"steps": cost.steps} if cost.steps else {})

    def save(self, path: str | Path) -> None:
        """Write the model to `path` as a `.hwrc` file."""
        self.file.save(path)

    def export(self, path: str | Path, format: str | None = None, **options: Any) -> list[Path]:
        """Export to the target `format`, by default that of the suffix, and return the paths.

        `options` are the target's, such as `streaming=True` (ONNX) or `shape="unrolled"` (Verilog).
        """
        return export_model(add_cost_metadata(self.file), path, format, **options)

    def export_kit(self, folder: str | Path, kit: str, **options: Any) -> list[Path]:
        """Write the model and the files of `kit` to the directory `folder`. Return the paths."""
        from hwrc.targets.kits import export_kit

        return export_kit(add_cost_metadata(self.file), folder, kit, **options)

    def verify(
        self,
        exported: str | Path,
        data: str | Path | Samples | None = None,
        *,
        runtime: str | None = None,
    ) -> "Verification":
        """Compare an export with this model, on the test split of `data` or on seeded inputs."""
        from hwrc.targets.verify import verify

        samples = self._load_verification_samples(data) if isinstance(data, str | Path) else data
        inputs = self._compute_program_inputs(samples) if samples else None
        return verify(self.program, Path(exported), inputs, runtime=runtime)

    def _load_verification_samples(self, data: str | Path) -> Samples:
        """Load the test split of `data`, or all of `data` if it has no targets."""
        try:
            return self.load_test(data)
        except HwrcError:
            return self.load_inputs([data])

    def _compute_program_inputs(self, samples: Samples) -> Inputs:
        return samples.inputs
