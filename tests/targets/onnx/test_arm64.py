import re

import pytest

from hwrc.errors import MissingDependencyError
from hwrc.program import ModelFile
from hwrc.targets.onnx import OnnxModel, arm64, export_onnx
from hwrc.targets.onnx.runtimes import open_python_session
from tests.targets.onnx.arm64 import require_arm64_python
from tests.targets.onnx.cases import ONNX_CASES

CASE = next(case for case in ONNX_CASES if case.name == "vir-grid")

# An instruction word of SDOT or UDOT by element, in the disassembly log of QEMU.
DOT_PRODUCT_INSTRUCTION = re.compile(rb":  [46]f[89ab].e[0-389ab].. ")


@pytest.fixture
def path(tmp_path):
    export_onnx(ModelFile(CASE.program), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.toolchain
@pytest.mark.parametrize(("runtime", "expected"), [("arm64", False), ("arm64-dotprod", True)])
def test_only_dotprod_runtime_executes_dot_product_instructions(runtime, expected, path):
    emulator, *arguments = require_arm64_python(runtime)
    log_path = path.with_name("instructions.log")
    command = [emulator, "-d", "in_asm", "-D", str(log_path), *arguments]
    open_python_session(command, path, "").run({"input": CASE.raw})
    assert bool(DOT_PRODUCT_INSTRUCTION.search(log_path.read_bytes())) == expected


def test_missing_installation_names_install_command(path, monkeypatch):
    monkeypatch.setattr(arm64, "get_install_directory", lambda: path.with_name("absent"))
    with pytest.raises(MissingDependencyError, match=r"python -m hwrc\.targets\.onnx\.arm64"):
        OnnxModel(path, "arm64")


def test_failed_installation_keeps_previous_one(tmp_path, monkeypatch):
    marker = tmp_path / "arm64" / "marker"
    marker.parent.mkdir()
    marker.touch()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingDependencyError, match="apt-get"):
        arm64.install_python(marker.parent)
    assert sorted(tmp_path.rglob("*")) == [marker.parent, marker]
