"""A cache failure costs a compilation and never changes a result."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import hwrc
from hwrc.jit import CachedFunction


def increment(x):
    return x + 1


cached_increment = CachedFunction(increment)


def increment_twice(x):
    return cached_increment(cached_increment(x))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def count_cache_hits(function=increment, expected=2):
    """Call a new `CachedFunction`, as a new process would, and return its cache hit count."""
    compiled = CachedFunction(function)
    assert compiled(1) == expected
    return compiled.dispatcher.stats.cache_hits.total()


def fail_writes(monkeypatch, suffix):
    """Make each attempt to create a file whose name ends in `suffix` report a full disk."""
    replace = os.replace

    def replace_or_fail(source, destination):
        if str(destination).endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_or_fail)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_truncated_cache_file_is_rewritten(pattern, cache_directory):
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    os.truncate(next(cache_directory.rglob(pattern)), 30)
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_full_disk_costs_one_compilation(suffix, monkeypatch):
    fail_writes(monkeypatch, suffix)
    compiled = CachedFunction(increment)
    assert [compiled(1), compiled(2)] == [2, 3]
    assert compiled.dispatcher.stats.cache_misses.total() == 1


def test_truncated_index_on_full_disk_disables_cache(cache_directory, monkeypatch):
    count_cache_hits()
    os.truncate(next(cache_directory.rglob("*.nbi")), 30)
    fail_writes(monkeypatch, ".nbi")
    assert count_cache_hits() == 0


def test_failed_write_does_not_reactivate_stale_code(cache_directory, monkeypatch):
    assert CachedFunction(increment)(1.5) == 2.5
    next(cache_directory.rglob("*.nbi")).unlink()  # The float version's data file remains.
    fail_writes(monkeypatch, ".nbc")
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]


def test_index_that_refers_to_renamed_class_is_rewritten(cache_directory):
    count_cache_hits()
    index = next(cache_directory.rglob("*.nbi"))
    assert b"Integer" in index.read_bytes()
    index.write_bytes(index.read_bytes().replace(b"Integer", b"Renamed"))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_caller_of_cached_function_is_cached():
    assert [count_cache_hits(increment_twice, 3), count_cache_hits(increment_twice, 3)] == [0, 1]


def test_simulator_runs_without_writable_cache_directory(tmp_path):
    """Regular files block the cache directories, since permissions do not restrict root."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(hwrc.__file__).parent, tmp_path / "hwrc", ignore=ignored)
    blocking_file = package / "targets/simulator/__pycache__"
    blocking_file.touch()
    script = (
        "from hwrc.program import *; from hwrc.targets.simulator import Simulator, kernels\n"
        "builder = Builder(ImageInput(1, 1, 1)); builder.add(Rescale(1, Range.signed(8)), 0)\n"
        "print(Simulator(builder.finish(Output([1], [0]))).run([[[[7]]]]).item())\n"
        "print(kernels.compute_rescale.dispatcher.stats.cache_path)"
    )
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocking_file))
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | variables, text=True
    )
    assert output.split() == ["4", "None"]
