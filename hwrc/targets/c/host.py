"""Run an export on the host, or under user-mode emulation of another Linux processor."""

import math
import sysconfig
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import ToolError
from hwrc.program import ModelFile, Program
from hwrc.targets.c.export import export_c
from hwrc.targets.c.exported import (
    RUNNER_DIRECTORY,
    CExport,
    PackedBatch,
    load_c_export,
    pack_batch,
)
from hwrc.targets.c.syntax import format_type, select_working_dtype
from hwrc.targets.c.toolchains import Toolchain, get_native_toolchain
from hwrc.targets.tools import run_tool


def run_exported(
    path: str | Path, program: Program, raw: ArrayLike, toolchain: Toolchain | None = None
) -> np.ndarray:
    """Compile the export at `path`, and return its int64 result for the batch `raw`."""
    return run_packed(load_c_export(path, program), pack_batch(program, raw), toolchain)


def run_named_outputs(
    path: str | Path, program: Program, raw: ArrayLike, toolchain: Toolchain | None = None
) -> dict[str, np.ndarray]:
    """Like `run_exported`, for each of `program.named_outputs` except the result.

    An output that is a series has all of its steps.
    """
    batch_size, step_count = program.input.validate_batch(raw).shape[:2]
    shapes, entries = {}, []
    for name, value in program.named_outputs.items():
        if name == "result":
            continue
        y = program.all_types[value]
        shapes[name] = (batch_size, *[step_count // y.period] * y.is_series, *y.step_shape)
        reader = "READ_SCALAR" if y.size == 1 else "READ_ARRAY"
        if y.is_series:
            reader = {"windows": "READ_RESULT", "event": "READ_EVENT"}.get(name, reader)
        c_type = format_type(select_working_dtype(y.range))
        entries.append(f"X({name},{c_type},{y.size},{y.period * y.is_series},{reader})")
    sizes = [math.prod(shape) for shape in shapes.values()]
    macros = (f"FOR_EACH_OUTPUT(X)={' '.join(entries)}",)
    export = replace(
        load_c_export(path, program), runner_name="named_outputs.c", runner_macros=macros
    )
    results = run_packed(export, pack_batch(program, raw, sum(sizes)), toolchain)
    outputs = np.split(results, np.cumsum(sizes)[:-1])
    return {name: y.reshape(shapes[name]) for name, y in zip(shapes, outputs, strict=True)}


def run_packed(
    export: CExport, batch: PackedBatch, toolchain: Toolchain | None = None
) -> np.ndarray:
    """Compile `export` with its runner, and return the int64 results of `batch`."""
    toolchain = toolchain or get_native_toolchain()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        executable = _get_executable_path(directory)
        executable.write_bytes(_build_executable(export, toolchain))
        executable.chmod(0o700)
        (directory / "batch").write_bytes(batch.data)
        run_tool(
            [*toolchain.emulator, executable],
            package="qemu-user",
            error_prefix=f"{export.source_path}: execution failed",
            cwd=directory,
        )
        return batch.read_results(directory / "results", export.source_path)


@lru_cache(maxsize=1)
def _build_executable(export: CExport, toolchain: Toolchain) -> bytes:
    """Return the compiled runner. It is cached, as a data set has one batch per series length."""
    with tempfile.TemporaryDirectory() as directory:
        executable = _get_executable_path(Path(directory))
        toolchain.compile_export(export, executable, RUNNER_DIRECTORY / "host.c")
        return executable.read_bytes()


def _get_executable_path(directory: Path) -> Path:
    """Return the runner's path in `directory`, with the platform's suffix for executables."""
    return directory / f"model{sysconfig.get_config_var('EXE')}"


class HostModel:
    """A model's C export, loaded into this process as a shared library so that it can be timed."""

    def __init__(self, file: ModelFile, toolchain: Toolchain | None = None) -> None:
        self.program, toolchain = file.program, toolchain or get_native_toolchain()
        directory = tempfile.TemporaryDirectory()
        library_path = Path(directory.name, "model.so")
        export_c(file, Path(directory.name, "model.c"))
        export = load_c_export(directory.name, file.program)
        toolchain.compile_export(export, library_path, "-shared", "-fPIC")
        self._ffi = cffi.FFI()
        self._ffi.cdef("int32_t run_batch(const void *, int64_t *);")
        self._library: Any = self._ffi.dlopen(str(library_path))
        weakref.finalize(self, _delete_library, self._ffi, self._library, directory)

    def prepare(self, raw: ArrayLike) -> Callable[[], np.ndarray]:
        """Return a function that only runs the batch `raw`. Each call overwrites one result."""
        batch = pack_batch(self.program, raw)
        results = np.zeros(batch.result_shape, np.int64)
        pointers = self._ffi.from_buffer(batch.data), self._ffi.from_buffer("int64_t[]", results)

        def run_batch() -> np.ndarray:
            # The reference to `self` keeps the library loaded.
            count = self._library.run_batch(*pointers)
            if count != results.size:
                raise ToolError(f"the C export returned {count} integers, expected {results.size}")
            return results

        return run_batch


def _delete_library(ffi: cffi.FFI, library: Any, directory: tempfile.TemporaryDirectory) -> None:
    """Unload `library` and then delete `directory`: Windows cannot delete a loaded DLL."""
    ffi.dlclose(library)
    directory.cleanup()
