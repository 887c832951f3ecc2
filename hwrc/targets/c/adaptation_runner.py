"""Running the learning code of a C export on the host, and measuring it on a Cortex-M."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hwrc.data.samples import Inputs
from hwrc.program import ModelFile, Program
from hwrc.program.adaptation.learned_state import SPARE_CLASS_COUNT, encode_learned_state
from hwrc.program.adaptation.programs import get_adaptation, get_first_example_step
from hwrc.targets.c import cortex_m, host
from hwrc.targets.c.cores import get_core
from hwrc.targets.c.export import export_c
from hwrc.targets.c.exported import CExport, PackedBatch, load_c_export
from hwrc.targets.c.toolchains import Toolchain, get_native_toolchain

_TARGET_ARGUMENTS = {"prototypes": ", (int)*(target)", "drift": ", target", "normal": ""}


class LearningRun(NamedTuple):
    """The outcome of learning a batch in C."""

    results: np.ndarray
    """int64 `[batch, M_ADAPTED_SIZE]`: each sample's last result, before its own update."""
    learned_state: bytes


class UpdateCost(NamedTuple):
    """The cost of `--adapt` on an emulated core."""

    instructions: int
    """Of one `m_learn` from the factory state, beyond inference."""
    flash_bytes: int
    """Of the complete firmware, as is `ram_bytes`."""
    ram_bytes: int
    learned_state_bytes: int


def run_learning(
    file: ModelFile,
    raw: Inputs,
    targets: np.ndarray,
    learn_count: int,
    toolchain: Toolchain | None = None,
    core: str | None = None,
) -> LearningRun:
    """Export `file`, learn the first `learn_count` samples of the batch `raw`, and predict all.

    `targets` is int64 `[batch, outputs]`, or `[batch, 1]` of class indices. The code runs on the
    emulated `core` if one is named, and otherwise on the host with `toolchain`.
    """
    batch = _pack_learning_batch(file.program, raw, targets, learn_count)
    flags = _build_flags(file.program, max(map(len, raw)))
    with _export_temporarily(file) as export:
        if core:
            words = cortex_m.measure_packed(
                export, batch, get_core(core).add_flags(*flags)
            ).integers
        else:
            toolchain = (toolchain or get_native_toolchain()).add_flags(*flags)
            words = host.run_packed(export, batch, toolchain)
    results, state = np.split(words.ravel(), [len(raw) * _count_adapted_outputs(file.program)])
    return LearningRun(results.reshape(len(raw), -1), state.astype("<u4").tobytes())


def measure_update(file: ModelFile, raw: np.ndarray, core: str = "cortex-m4") -> UpdateCost:
    """Measure one update on the last example of the one-sample batch `raw`."""
    targets = np.zeros((1, 1), np.int64)
    flagged_core = get_core(core).add_flags(*_build_flags(file.program, None))
    with _export_temporarily(file) as export:
        without_update, with_update = (
            cortex_m.measure_packed(
                export, _pack_learning_batch(file.program, raw, targets, count), flagged_core
            )
            for count in (0, 1)
        )
    return UpdateCost(
        with_update.instructions - without_update.instructions,
        with_update.flash_bytes,
        with_update.ram_bytes,
        len(encode_learned_state(file.program)),
    )


@contextmanager
def _export_temporarily(file: ModelFile) -> Iterator[CExport]:
    with tempfile.TemporaryDirectory() as directory:
        export_c(file, Path(directory, "model.c"), adapt=True)
        yield replace(load_c_export(directory, file.program), runner_name="learn.c")


def _count_adapted_outputs(program: Program) -> int:
    return program.output.channels + SPARE_CLASS_COUNT * bool(program.output.labels)


def _build_flags(program: Program, step_count: int | None) -> list[str]:
    """Return the macros of learn.c. Without `step_count`, a series has one example, at its end."""
    arguments = _TARGET_ARGUMENTS[get_adaptation(program).rule.name]
    flags = [f"-DLEARN(target)=API(learn)(&learned, &example{arguments})"]
    if step_count and (program.window or program.result.is_series):
        flags.append(f"-DFIRST_EXAMPLE_STEP={get_first_example_step(program, step_count)}")
    return flags


def _pack_learning_batch(
    program: Program, raw: Inputs, targets: np.ndarray, learn_count: int
) -> PackedBatch:
    samples = [program.input.validate_batch(sample[None])[0] for sample in raw]
    # The runner skips the NaN steps that pad a shorter series.
    shape = len(samples), max(map(len, samples)), *samples[0].shape[1:]
    raw = np.full(shape, np.nan if program.input.type.is_series else 0, samples[0].dtype)
    for row, sample in zip(raw, samples, strict=True):
        row[: len(sample)] = sample
    word_count = (
        len(raw) * _count_adapted_outputs(program) + len(encode_learned_state(program)) // 4
    )
    header = np.array([len(raw), raw.shape[1], word_count, learn_count], np.int32)
    targets = np.broadcast_to(targets, (len(raw), program.output.channels)).astype(np.int64)
    return PackedBatch(header.tobytes() + targets.tobytes() + raw.tobytes(), (1, word_count))
