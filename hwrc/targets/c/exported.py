"""An export on disk, and a batch in the binary format of the C runner."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import ModelFileError
from hwrc.program import Program
from hwrc.targets.c.export import get_source_path
from hwrc.targets.writing import is_generated

RUNNER_DIRECTORY = Path(__file__).parent / "runner"


@dataclass(frozen=True)
class CExport:
    """A header and a source file whose input and output sizes match `program`."""

    source_path: Path
    prefix: str
    program: Program
    contents: tuple[str, bytes]
    """The header and the source when loaded, so that an edited export compares unequal."""
    runner_name: str = "run.c"
    """The file in `RUNNER_DIRECTORY` that defines `run_batch`."""
    runner_macros: tuple[str, ...] = ()
    """Further definitions for the runner, each as `NAME=VALUE`."""

    @property
    def compiler_arguments(self) -> list[str]:
        """The arguments that compile the export together with its runner."""
        return [
            f"-DAPI(name)={self.prefix}_##name",
            f"-DMACRO(name)={self.prefix.upper()}_##name",
            *["-DHAS_SERIES_INPUT"] * self.program.input.type.is_series,
            *["-DHAS_SERIES_RESULT"] * self.program.result.is_series,
            *("-DHWRC_VERIFY", "-include", str(self.source_path.with_suffix(".h"))),
            *(f"-D{macro}" for macro in self.runner_macros),
            *(str(RUNNER_DIRECTORY / self.runner_name), str(self.source_path)),
        ]


def load_c_export(path: str | Path, program: Program) -> CExport:
    """Read the export at `path`. Raise `ModelFileError` if its sizes differ from `program`'s."""
    source_path = _find_source(Path(path))
    header_path = source_path.with_suffix(".h")
    for required_path in (source_path, header_path):
        ModelFileError.require(
            required_path.is_file(), f"{required_path}: no such file; write it with hwrc export --c"
        )
    header = header_path.read_text(errors="replace")
    declaration = re.search(r"^void (\w+)_predict\(", header, re.MULTILINE)
    if not declaration:
        raise ModelFileError(
            f"{header_path}: no predict function is declared; write it with hwrc export --c"
        )
    prefix, x, y = declaration[1], program.input.type, program.result
    expected_sizes = {
        "INPUT_SIZE": x.size,
        "INPUT_HEIGHT": x.shape[0],
        "INPUT_WIDTH": None if x.is_series else x.shape[1],
        "OUTPUT_SIZE": y.size,
        "OUTPUT_PERIOD": y.period if y.is_series else None,
    }
    for name, expected in expected_sizes.items():
        definition = re.search(rf"^#define {prefix.upper()}_{name} (\d+)", header, re.MULTILINE)
        actual = int(definition[1]) if definition else None
        ModelFileError.require(
            actual == expected,
            f"{header_path}: {name} is {actual or 'missing'} and the model has "
            f"{expected or 'none'}; export this model again",
        )
    return CExport(source_path.resolve(), prefix, program, (header, source_path.read_bytes()))


@dataclass(frozen=True)
class PackedBatch:
    """A `BatchHeader` followed by raw data, as `run_batch` reads it."""

    data: bytes
    result_shape: tuple[int, ...]

    def read_results(self, results_path: Path, source_path: Path) -> np.ndarray:
        """Return the int64 results that the export at `source_path` wrote to `results_path`."""
        results, expected_size = np.fromfile(results_path, np.int64), math.prod(self.result_shape)
        ModelFileError.require(
            results.size == expected_size,
            f"{source_path}: the export returned {results.size} integers, expected "
            f"{expected_size}; export this model again",
        )
        return results.reshape(self.result_shape)


def pack_batch(
    program: Program, raw: ArrayLike, result_size: int | None = None, is_quantized: bool = False
) -> PackedBatch:
    """Validate the raw images or series `raw` against `program`, and serialize them.

    A `result_size` replaces the shape of the program's result. `is_quantized` stores the integers
    that `step` takes instead of floats.
    """
    batch = program.input.quantize(raw) if is_quantized else program.input.validate_batch(raw)
    y, step_count = program.result, batch.shape[1]
    result_steps = program.count_result_steps(step_count, program.create_initial_state(1))
    shape = (len(batch), *[result_steps] * y.is_series, *y.step_shape)
    shape = shape if result_size is None else (result_size,)
    header = np.array([len(batch), step_count, np.prod(shape)], np.int32)
    return PackedBatch(header.tobytes() + batch.tobytes(), shape)


def _find_source(path: Path) -> Path:
    """Return the source file for `path`. A directory may also hold files that are not exports."""
    if not path.is_dir() or is_generated(get_source_path(path)):
        return get_source_path(path)
    sources = list(filter(is_generated, path.glob("*.c")))
    ModelFileError.require(
        len(sources) == 1,
        f"{path}: the directory contains {len(sources)} exports; pass the .c file of one",
    )
    return sources[0]
