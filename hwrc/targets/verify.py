"""Checking that an export computes exactly the program's integers."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.batches import iterate_batches
from hwrc.data.storage import Images
from hwrc.errors import DataError, ModelFileError, SettingsError
from hwrc.program import Program
from hwrc.program.outputs import select_outputs
from hwrc.progress import track_progress
from hwrc.targets.base import AdvanceFunction, Target
from hwrc.targets.inputs import generate_verification_inputs
from hwrc.targets.registry import find_target, get_targets

_FIRST_CHUNK_LENGTHS = (1, 2, 7, 64)
_CHUNK_LENGTH = 4096
"""A streaming export receives a series in chunks: first the lengths above, and then this one."""


@dataclass(frozen=True)
class Difference:
    """The first output integer that differs between the program and its export."""

    sample: int
    index: tuple[int, ...]
    """The step, or the row and column, if the output has them; then the output channel."""
    expected: int
    actual: int
    output_name: str = "result"

    def __str__(self) -> str:
        axes = [*[[], ["step"], ["row", "column"]][len(self.index) - 1], "output"]
        location = ", ".join(f"{axis} {i}" for axis, i in zip(axes, self.index, strict=True))
        if self.output_name != "result":
            location += f" of {self.output_name!r}"
        return (
            f"sample {self.sample}, {location}: "
            f"the model gives {self.expected} and the export {self.actual}"
        )


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. The first difference ends the comparison."""

    target: str
    """The runtime's name, or the target's if it has no runtimes."""
    samples: int
    """The number of samples compared."""
    integers: int
    """The number of output integers compared."""
    difference: Difference | None = None

    @property
    def equal(self) -> bool:
        return self.difference is None

    def to_json(self) -> dict[str, Any]:
        """Return the object that `hwrc verify --json` prints."""
        fields = {"equal": self.equal, **asdict(self)}
        if difference := fields["difference"]:
            difference["place"] = difference.pop("index")  # The key in the released JSON format.
        return fields


def verify(
    program: Program,
    exported: str | Path,
    inputs: Images | Sequence[np.ndarray] | None = None,
    *,
    runtime: str | None = None,
    seed: int = 0,
) -> Verification:
    """Run the export at `exported` on `runtime`, and compare its result and named outputs.

    `inputs` is uint8 `[count, height, width, channels]`, or float32 `[time, channels]` arrays of
    any lengths; by default it is generated from `seed`. An export that cannot run raises an
    `HwrcError`.
    """
    path = Path(exported)
    target = _detect_target(path)
    runtime = _select_runtime(target, runtime, path)
    export, label = target.load_export(path, program, runtime), runtime or target.name
    is_compiled = inputs is not None
    inputs = generate_verification_inputs(program, seed) if inputs is None else inputs
    DataError.require(len(inputs), "inputs is empty; pass at least one sample to verify with")
    integer_count = 0
    for name, advance in {"result": export.advance, **export.named_outputs}.items():
        selected = program if name == "result" else select_outputs(program, [name])[0]
        advance_model = _load_model(selected, is_compiled=is_compiled)
        sample_count = 0
        for sample_indices, batch in track_progress(iterate_batches(inputs), f"Verifying {name}"):
            sample_count += len(batch)
            chunks = _split_into_chunks(batch) if export.is_streaming else [batch]
            first_step = 0
            for expected, actual in _run_both(advance_model, advance, chunks):
                ModelFileError.require(
                    actual.shape == expected.shape,
                    f"{path}: the export gives integers of shape {list(actual.shape)} and the "
                    f"model {list(expected.shape)}; export this model again",
                )
                integer_count += expected.size
                if difference := _find_difference(expected, actual, sample_indices, first_step):
                    difference = replace(difference, output_name=name)
                    return Verification(label, sample_count, integer_count, difference)
                first_step += expected.shape[1] if selected.result.is_series else 0
    return Verification(label, len(inputs), integer_count)


def _run_both(
    advance_model: AdvanceFunction, advance_export: AdvanceFunction, chunks: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the model's and the export's integers for each of `chunks`, carrying both states."""
    model_state = export_state = None
    for chunk in chunks:
        expected, model_state = advance_model(chunk, model_state)
        actual, export_state = advance_export(chunk, export_state)
        yield expected, actual


def _detect_target(path: Path) -> Target:
    """Return the target of an exported file, or of the one multi-file export in a directory."""
    ModelFileError.require(path.exists(), f"{path}: no such export")
    files = path.iterdir() if path.is_dir() else [path]
    candidates = {
        target.name: target
        for target in filter(None, map(find_target, files))
        if path.is_file() or len(target.output_suffixes) > 1
    }
    suffixes = ", ".join(suffix for target in get_targets().values() for suffix in target.suffixes)
    ModelFileError.require(
        len(candidates) == 1,
        f"{path}: cannot determine the export format; "
        f"pass a file that `hwrc export` wrote, with one of the suffixes {suffixes}",
    )
    return candidates.popitem()[1]


def _select_runtime(target: Target, runtime: str | None, path: Path) -> str | None:
    """Return `runtime`, or the target's default. Raise `SettingsError` if it is not supported."""
    # Scripts pass the ONNX default for any export.
    if runtime in (None, "onnxruntime") and runtime not in target.runtimes:
        return next(iter(target.runtimes), None)
    remedy = f"use one of {', '.join(target.runtimes)}" if target.runtimes else "omit the runtime"
    SettingsError.require(
        runtime in target.runtimes,
        f"{path}: unknown runtime {runtime!r} for the {target.name} format; {remedy}",
    )
    return runtime


def _load_model(program: Program, *, is_compiled: bool) -> AdvanceFunction:
    """Return the simulator, or for a few inputs the NumPy reference, which compiles nothing."""
    if not is_compiled:
        return lambda raw, state: program.run_chunk(program.input.quantize(raw), state)
    from hwrc.targets.simulator import Simulator

    return Simulator(program).stream


def _split_into_chunks(batch: np.ndarray) -> Iterator[np.ndarray]:
    """Yield consecutive slices of `[batch, time, channels]` along time."""
    start = 0
    for length in itertools.chain(_FIRST_CHUNK_LENGTHS, itertools.repeat(_CHUNK_LENGTH)):
        yield batch[:, start : start + length]
        start += length
        if start >= batch.shape[1]:
            return


def _find_difference(
    expected: np.ndarray, actual: np.ndarray, sample_indices: np.ndarray, first_step: int
) -> Difference | None:
    """Return the first mismatch in a chunk that starts at output step `first_step`, or None."""
    mismatches = expected != actual
    if not mismatches.any():
        return None
    position = np.unravel_index(mismatches.argmax(), mismatches.shape)
    sample, step, *other_axes = map(int, position)
    index = first_step + step, *other_axes
    return Difference(
        int(sample_indices[sample]), index, int(expected[position]), int(actual[position])
    )
