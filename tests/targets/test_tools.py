import sys
from types import SimpleNamespace

import psutil
import pytest

from hwrc.errors import MissingDependencyError, ToolError
from hwrc.targets.tools import Dependencies, run_tool

START_CHILD_AND_HANG = """
import pathlib, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
pathlib.Path("pid.tmp").write_text(str(child.pid))
pathlib.Path("pid.tmp").rename("pid")
time.sleep(600)
"""


def run_python(script, **options):
    command = [sys.executable, "-S", "-c", script]
    return run_tool(command, package="python3", error_prefix="job failed", **options)


def assert_child_exits(directory):
    try:
        child = psutil.Process(int((directory / "pid").read_text()))
        # An orphan stays a zombie if the init process does not reap it.
        for _ in range(600):
            if child.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([child], 0.1)[1]:
                return
    except psutil.NoSuchProcess:
        return
    child.kill()
    pytest.fail("the tool's child process is still running")


def test_run_tool_passes_input_and_cwd_and_returns_output(tmp_path):
    (tmp_path / "name").write_text("file")
    script = "import sys; print(input(), open('name').read()); sys.stderr.buffer.write(b'\\xff')"
    result = run_python(script, input_text="text", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "text file\n", "\ufffd")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_run_tool_resolves_relative_executable_against_cwd(tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\necho found\n")
    (tmp_path / "tool").chmod(0o700)
    assert run_tool(["./tool"], package="", error_prefix="", cwd=tmp_path).stdout == "found\n"


def test_missing_tool_error_names_package():
    with pytest.raises(MissingDependencyError, match=r"hwrc-no-tool is not .* install its-package"):
        run_tool(["hwrc-no-tool"], package="its-package", error_prefix="")


@pytest.mark.parametrize(
    ("stderr", "cause"),
    [
        ("note\nx.c:3: error: \x1bbad\nlast", r"x.c:3: error: \x1bbad"),
        ("first\nlast", "first"),
        ("", "exit status 3"),
    ],
)
def test_failed_tool_error_reports_cause(stderr, cause):
    script = f"import sys; sys.stderr.write({stderr!r}); sys.exit(3)"
    with pytest.raises(ToolError) as caught:
        run_python(script)
    assert str(caught.value) == f"job failed: {cause}"
    assert run_python(script, check=False).returncode == 3


def test_timeout_raises_tool_error_even_without_check():
    with pytest.raises(ToolError, match=r"job failed: .* exceeded its timeout of 0\.2 seconds"):
        run_python("import time; time.sleep(600)", timeout_seconds=0.2, check=False)


def test_timeout_kills_descendants(tmp_path, monkeypatch):
    # The clock passes the deadline once the child exists, however slow the machine is.
    clock = SimpleNamespace(monotonic=lambda: 1e6 * (tmp_path / "pid").exists())
    monkeypatch.setattr("hwrc.targets.tools.time", clock)
    with pytest.raises(ToolError, match="timeout"):
        run_python(START_CHILD_AND_HANG, cwd=tmp_path)
    assert_child_exits(tmp_path)


def test_should_abort_kills_descendants_and_returns_failure(tmp_path):
    should_abort = (tmp_path / "pid").exists
    result = run_python(START_CHILD_AND_HANG, cwd=tmp_path, check=False, should_abort=should_abort)
    assert result.returncode != 0
    assert_child_exits(tmp_path)


def test_keyboard_interrupt_kills_descendants(tmp_path):
    def interrupt_once_started():
        if (tmp_path / "pid").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_python(START_CHILD_AND_HANG, cwd=tmp_path, should_abort=interrupt_once_started)
    assert_child_exits(tmp_path)


def test_install_hint_lists_only_missing_dependencies():
    installed = Dependencies({sys.executable: "python3"}, {"numpy": "dev"})
    assert installed.get_install_hint() is None
    missing = Dependencies(
        {**installed.tools, "hwrc-no-tool": "its-package"},
        {**installed.modules, "hwrc_no_module": "verilog"},
    )
    with pytest.raises(MissingDependencyError) as caught:
        missing.check_installed("synthesis")
    assert str(caught.value) == (
        'synthesis has a missing dependency: run `pip install ".[verilog]"` in your clone of hwrc; '
        "run `apt install its-package`"
    )
