"""An export replaces its files atomically, and never overwrites a user's file."""

import errno
import os
from pathlib import Path

import pytest

from hwrc.errors import OutputPathError
from hwrc.program import ModelFile
from hwrc.targets.exporting import export_model
from tests.targets.verilog.helpers import build_classifier, build_regressor
from tests.toolchain import require_module

OUTPUT_SUFFIXES = {".c": [".c", ".h"], ".v": [".v", ".vh", "_tb.v", "_inputs.txt", "_expected.txt"]}


@pytest.fixture(params=OUTPUT_SUFFIXES)
def path(request, tmp_path):
    if request.param == ".v":
        require_module("amaranth", ".[verilog]")
    return tmp_path / f"m{request.param}"


def export_case(build_case, path):
    export_model(ModelFile(build_case().program), path)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def raise_on_call(call_number, function, error):
    calls = []

    def call_or_raise(*arguments):
        calls.append(arguments)
        if len(calls) == call_number:
            raise error
        return function(*arguments)

    return call_or_raise


def test_full_disk_at_last_file_replaces_no_file(path, monkeypatch):
    export_case(build_classifier, path)
    before, disk_full = read_files(path.parent), OSError(errno.ENOSPC, "full")
    monkeypatch.setattr(os, "fsync", raise_on_call(len(before), os.fsync, disk_full))
    with pytest.raises(OSError, match="full"):
        export_case(build_regressor, path)
    assert read_files(path.parent) == before


def test_interrupt_between_renames_replaces_all_files(path, monkeypatch):
    export_case(build_regressor, path)
    expected = read_files(path.parent)
    export_case(build_classifier, path)
    monkeypatch.setattr(Path, "replace", raise_on_call(2, Path.replace, KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        export_case(build_regressor, path)
    assert read_files(path.parent) == expected


def test_export_does_not_overwrite_user_file(path):
    for suffix in OUTPUT_SUFFIXES[path.suffix]:
        user_file = path.with_name(f"m{suffix}")
        user_file.write_text("user content")
        with pytest.raises(OutputPathError, match=f"m{suffix}: hwrc did not write"):
            export_case(build_regressor, path)
        assert read_files(path.parent) == {user_file.name: b"user content"}
        user_file.unlink()
