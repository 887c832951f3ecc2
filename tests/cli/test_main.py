import subprocess
import sys
from pathlib import Path

import pytest

from hwrc.cli import COMMANDS
from hwrc.program import file as model_file
from tests.cli.models import build_leaky_integrator


def list_imported_modules(*command_lines):
    """Return the modules that a new process has imported after running `command_lines`."""
    script = (
        "import sys; from hwrc.cli import main\n"
        "for line in sys.argv[1:]: main(line.split(), standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, *command_lines], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split())


def test_help_does_not_import_numpy_or_rich():
    assert not list_imported_modules("--help", *(f"{name} --help" for name in COMMANDS)) & {
        "numpy",
        "rich",
    }


def test_run_on_one_image_imports_no_compiler_or_training_library(cli):
    modules = list_imported_modules("run brightness.hwrc images/left/1.png")
    assert not modules & {"numba", "torch", "onnx", "pandas", "scipy", "sklearn"}


def test_inference_commands_do_not_import_torch(cli):
    modules = list_imported_modules(
        "export brightness.hwrc --onnx -o s.onnx",
        "export brightness.hwrc --c",
        "verify brightness.hwrc s.onnx --data images",
        *(f"inspect {name}" for name in ("brightness.hwrc", "s.onnx")),
        *(f"eval {name} --data images" for name in ("brightness.hwrc", "s.onnx")),
        *(f"run {name} images" for name in ("brightness.hwrc", "s.onnx")),
    )
    assert "onnxruntime" in modules
    assert "torch" not in modules


@pytest.mark.parametrize("command_line", ["run s.onnx images", "profile s.onnx"])
def test_commands_reject_onnx_with_changed_byte(cli, command_line):
    cli.run("export brightness.hwrc --onnx -o s.onnx")
    Path("s.onnx").write_bytes(Path("s.onnx").read_bytes().replace(b"left", b"loft"))
    assert "damaged" in cli.expect_error(command_line)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run missing.hwrc steps.csv -o out.csv", "missing.hwrc: no such"),
        ("run integrator.hwrc missing.csv -o out.csv", "missing.csv"),
        ("run integrator.hwrc nan.csv -o out.csv", "nan.csv"),
        ("run integrator.hwrc narrow.csv -o out.csv", "narrow.csv"),
        ("run brightness.hwrc steps.csv -o out.csv", "steps.csv"),
        ("run truncated.hwrc steps.csv -o out.csv", "truncated"),
        ("run newer.hwrc steps.csv", "Upgrade hwrc"),
        ("run integrator.hwrc steps.csv -o steps.csv", "is an input"),
        ("run integrator.hwrc steps.csv -o link.csv", "is an input"),
        ("run brightness.hwrc images -o images/left/1.png", "hwrc did not write"),
        ("run brightness.hwrc -o images/left/1.png images/left/2.png", "hwrc did not write"),
        ("run integrator.hwrc -o log.csv steps.csv", "hwrc did not write"),
        ("profile --csv brightness.hwrc integrator.hwrc", "hwrc did not write"),
        ("train --data images -o images/left/1.png", "is an input"),
        ("train --data images -o steps.csv", "hwrc did not write"),
        ("sweep --data images --vary seed=1,2 -o images/left/1.png", "is an input"),
        ("run integrator.hwrc steps.csv -o images", "is a directory"),
        ("run integrator.hwrc steps.csv -o steps.csv/out.csv", "cannot write"),
        ("eval truncated.onnx --data images", "truncated"),
        ("eval brightness.hwrc --data missing", "missing"),
        ("export brightness.hwrc", "choose one format"),
        ("export brightness.hwrc --c --streaming", "choose one format"),
        ("export brightness.hwrc --onnx -o brightness.hwrc", "is an input"),
        ("export brightness.hwrc --onnx -o integrator.hwrc", "writes a .onnx file"),
        ("export brightness.hwrc --verilog", "--c"),
        ("export truncated.onnx --c", "needs the .hwrc file"),
        ("verify brightness.hwrc missing.onnx", "no such export"),
        ("inspect images", "it is a directory"),
        ("profile truncated.onnx", "truncated.onnx"),
        ("profile brightness.hwrc --on no-such-target", "unknown target"),
        ("profile brightness.hwrc --threads 0", "threads must be"),
        ("profile integrator.hwrc --against vit-1", "baselines take images"),
        ("profile brightness.hwrc --html brightness.hwrc", "is an input"),
    ],
)
def test_invalid_command_prints_one_error_and_writes_nothing(
    cli, monkeypatch, command_line, message
):
    Path("nan.csv").write_text("a,b\n1,2\nnan,3\n")
    Path("narrow.csv").write_text("a\n1\n2\n")
    Path("log.csv").write_text("input,output\n0.5,1\n")
    Path("link.csv").symlink_to("steps.csv")
    for name in ("truncated.hwrc", "truncated.onnx"):
        Path(name).write_bytes(Path("integrator.hwrc").read_bytes()[:-9])
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        build_leaky_integrator().save("newer.hwrc")
    assert message in cli.expect_error(command_line)
