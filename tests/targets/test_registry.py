"""The registry, and the recipe for a new target: one module and one line in `TARGET_CLASSES`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hwrc
from hwrc.errors import SettingsError, UnsupportedOpError
from hwrc.program import ModelFile
from hwrc.targets import KITS_DIRECTORY, registry
from tests.conformance.builder import CaseBuilder
from tests.conformance.test_targets import list_variants
from tests.docs import ROOT

JSON_TARGET = "tests.targets.json_target:JsonTarget"

# The commands read the registry when they are imported, so each runs in a new process.
CLI_WITH_JSON_TARGET = f"""
from hwrc.targets.registry import TARGET_CLASSES
TARGET_CLASSES.append({JSON_TARGET!r})
from hwrc.cli import main
main()
"""


def run_python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def run_cli(command_line):
    return run_python(CLI_WITH_JSON_TARGET, *command_line.split())


def create_builder():
    return CaseBuilder.for_series(np.random.default_rng(0), 2).add_matmul(3).add_matmul(2)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Register the JSON target, and save a model that it supports as `m.hwrc`."""
    monkeypatch.setattr(registry, "TARGET_CLASSES", [*registry.TARGET_CLASSES, JSON_TARGET])
    monkeypatch.chdir(tmp_path)
    ModelFile(create_builder().build_case("affine").program).save("m.hwrc")
    return hwrc.load("m.hwrc")


def test_new_target_gets_export_flags_and_verify_runtimes(model):
    assert run_cli("export m.hwrc --affine --indented").returncode == 0
    path = Path("runs/m.json")
    assert path.read_text().startswith('{\n "comment"')
    assert "Equal on numpy-int64" in run_cli("verify m.hwrc runs/m.json").stdout
    overflowed = run_cli("verify m.hwrc runs/m.json --runtime numpy-int8")
    assert overflowed.returncode == 1
    assert "numpy-int8 at sample 0" in overflowed.stderr


def test_new_target_gets_profile_platform(model):
    (path,) = model.export("m.json")
    report = json.loads(run_cli("profile m.hwrc --on json-rom --json").stdout)
    (run,) = report["models"][0]["runs"]
    assert (run["target"], run["flash_bytes"]) == ("json-rom", path.stat().st_size)


def test_new_target_gets_kit(model, monkeypatch):
    Path("kits/notebook").mkdir(parents=True)
    Path("kits/notebook/README.md").write_text("instructions")
    monkeypatch.setattr("hwrc.targets.kits.KITS_DIRECTORY", Path("kits"))
    assert {path.name for path in model.export_kit("board", "notebook")} == {
        "README.md",
        "model.json",
    }
    assert model.verify("board/model.json").equal


def test_new_target_gets_conformance_variants(model):
    variants = list_variants(registry.get_target("affine"))
    assert [variant.options for variant in variants] == [{}, {"indented": True}]
    for variant in variants:
        variant.assert_exact(create_builder().build_case("affine"), Path())


def test_new_target_rejects_op_without_handler(model):
    ModelFile(create_builder().add_scan().build_case("scan").program).save("scan.hwrc")
    with pytest.raises(UnsupportedOpError, match="Scan"):
        hwrc.load("scan.hwrc").export("scan.json")
    assert not Path("scan.json").exists()


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("m.txt", {}, r"m\.txt: the suffix selects no export format.*onnx, c, verilog, affine"),
        ("m.c", {"format": "rust"}, "unknown export format 'rust'"),
        ("m.v", {"streaming": True}, "'verilog' has no option 'streaming'; its options are: shape"),
    ],
)
def test_export_rejects_unknown_format_or_option(model, path, options, message):
    with pytest.raises(SettingsError, match=message):
        model.export(path, **options)


def test_registered_names_are_unique():
    targets = registry.get_targets().values()
    assert len(targets) == len(registry.TARGET_CLASSES)
    for names in (
        [suffix for target in targets for suffix in target.suffixes],
        [flag.name for target in targets for flag in (target, *target.options)],
        [kit.name for target in targets for kit in target.kits],
        [platform.name for target in targets for platform in target.platforms],
    ):
        assert len(set(names)) == len(names), names


def test_every_kit_directory_is_registered():
    directories = {path.name for path in KITS_DIRECTORY.iterdir() if path.is_dir()}
    assert directories == registry.get_kits().keys()


def test_loading_every_target_imports_no_heavy_module():
    script = "import sys, hwrc.targets.registry as r; r.get_targets(); print(*sys.modules)"
    modules = set(run_python(script).stdout.split())
    assert "hwrc.targets.verilog.target" in modules
    assert not modules & {"numpy", "jinja2", "psutil", "hwrc.program"}
