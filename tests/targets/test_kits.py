"""`hwrc export --kit`, and the packaging of the kits' files."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from hwrc.cli import main
from hwrc.targets.registry import get_kits
from tests.cli.models import build_brightness_classifier, build_leaky_integrator
from tests.docs import ROOT
from tests.toolchain import require_module, require_tool


@pytest.fixture(autouse=True)
def save_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_leaky_integrator().save("series.hwrc")
    build_brightness_classifier().save("images.hwrc")


def run_export(command_line):
    return CliRunner().invoke(main, ["export", *command_line.split()], catch_exceptions=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("kit", "model"),
    [("raspberry-pi", "model.onnx"), ("cortex-m", "model.c"), ("fpga", "model.v")],
)
def test_kit_contains_its_files_and_the_model(kit, model):
    if kit == "fpga":
        require_module("amaranth", ".[verilog]")
    assert run_export(f"series.hwrc --kit {kit}").exit_code == 0
    written = read_files(f"runs/series-{kit}")
    assert read_files(ROOT / "export" / kit).items() < written.items()
    assert model in written


def test_verify_finds_the_export_among_kit_sources():
    require_tool("cc", "gcc")
    run_export("series.hwrc --kit cortex-m -o board")
    verify = ["verify", "series.hwrc", "board"]
    assert "Equal on c" in CliRunner().invoke(main, verify).stdout
    run_export("images.hwrc --c -o board")
    assert "2 exports" in CliRunner().invoke(main, verify).stderr


def test_second_kit_export_replaces_model_and_keeps_edited_files():
    run_export("series.hwrc --kit cortex-m -o board")
    before = read_files("board")
    Path("board/main.c").write_text("user content")
    Path("board/board.h").unlink()
    result = run_export("images.hwrc --kit cortex-m -o board")
    after = read_files("board")
    assert {name for name in before if before[name] != after[name]} == {
        *("model.c", "model.h", "main.c")
    }
    assert after["main.c"] == b"user content"
    assert result.stderr.count("Kept") == 1
    assert "main.c" in result.stderr


@pytest.mark.parametrize(
    ("option", "name"), [("--kit raspberry-pi", "model.onnx"), ("--onnx", "series.onnx")]
)
def test_export_to_directory_replaces_export_but_not_foreign_model(option, name):
    command_line, path = f"series.hwrc {option} -o board", Path("board", name)
    assert run_export(command_line).exit_code == run_export(command_line).exit_code == 0
    path.write_bytes(foreign := b"\x08\x09\x12\x07pytorch")
    assert "hwrc did not write" in run_export(command_line).stderr
    assert path.read_bytes() == foreign


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("images.hwrc --kit fpga -o board", "cannot build"),
        ("series.hwrc --kit fpga --shape unrolled -o board", "does not support shape='unrolled'"),
        ("series.hwrc --kit cortex-m --streaming -o board", "choose one format"),
        ("series.hwrc --kit cortex-m -o images.hwrc", "needs a directory"),
    ],
)
def test_rejected_kit_creates_no_directory(command_line, message):
    result = run_export(command_line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not Path("board").exists()


def test_kit_follows_symlink_that_git_checked_out_as_text(monkeypatch):
    Path("kits/raspberry-pi").mkdir(parents=True)
    Path("kits/raspberry-pi/errors.py").write_text("../../hwrc/errors.py")
    monkeypatch.setattr("hwrc.targets.kits.KITS_DIRECTORY", Path("kits"))
    run_export("series.hwrc --kit raspberry-pi -o board")
    assert read_files("board")["errors.py"] == (ROOT / "hwrc" / "errors.py").read_bytes()


def test_wheel_built_from_sdist_contains_every_kit():
    def build_distribution(source, target):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", Path.cwd()]
        subprocess.run(command, cwd=source, check=True, capture_output=True)

    require_module("hatchling", "hatchling")
    build_distribution(ROOT, "sdist")
    shutil.unpack_archive(next(Path().glob("*.tar.gz")), "sdist", filter="data")
    (source,) = Path("sdist").iterdir()
    build_distribution(source, "wheel")
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("wheel")
    for kit in get_kits():
        assert read_files(f"wheel/hwrc/targets/kit-files/{kit}") == read_files(
            ROOT / "export" / kit
        )
