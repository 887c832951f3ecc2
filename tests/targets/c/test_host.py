"""Running an export on the host, under the file rules of Windows too."""

import gc
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest

from hwrc.program import ModelFile
from hwrc.targets.c import HostModel, export_c, run_exported
from hwrc.targets.c.toolchains import Toolchain
from tests.conformance.cases import CASES
from tests.toolchain import require_tool

CASE = next(case for case in CASES if case.name == "like-r2sp")

MINGW_WRAPPER = """
import subprocess, sys
*arguments, output = sys.argv[1:]
sys.exit(subprocess.call(["gcc", *arguments, output.removesuffix(".exe") + ".exe"]))
"""
"""Like MinGW's GCC, this compiler appends `.exe` to an output name that lacks it."""


def test_run_exported_finds_executable_with_exe_suffix(tmp_path, monkeypatch):
    require_tool("gcc", "gcc")
    monkeypatch.setitem(sysconfig.get_config_vars(), "EXE", ".exe")
    _, source = export_c(ModelFile(CASE.program), tmp_path / "m.c")
    toolchain = Toolchain((sys.executable, "-c", MINGW_WRAPPER))
    actual = run_exported(source, CASE.program, CASE.raw, toolchain)
    np.testing.assert_array_equal(actual, CASE.expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_host_model_deletes_library_only_after_unloading_it(tmp_path, monkeypatch):
    require_tool("cc", "gcc")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cleanup, loaded_at_cleanup = tempfile.TemporaryDirectory.cleanup, []

    def record_cleanup(directory):
        if Path(directory.name, "model.so").exists():
            loaded_at_cleanup.append(directory.name in Path("/proc/self/maps").read_text())
        cleanup(directory)

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", record_cleanup)
    run_batch = HostModel(ModelFile(CASE.program)).prepare(CASE.raw)
    gc.collect()
    np.testing.assert_array_equal(run_batch(), CASE.expected)
    assert str(tmp_path) in Path("/proc/self/maps").read_text()

    del run_batch
    gc.collect()
    assert loaded_at_cleanup == [False]
    assert not list(tmp_path.iterdir())
