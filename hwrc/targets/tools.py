"""External tools: running one under a timeout, and reporting those that are not installed."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from hwrc.errors import MissingDependencyError, ToolError
from hwrc.escaping import escape_control_characters
from hwrc.extras import format_install_hint

DEFAULT_TIMEOUT_SECONDS = 600

_POLL_SECONDS = 1.0
_ERROR_LINE = re.compile("error:|overflowed|undefined", re.IGNORECASE)


@dataclass(frozen=True)
class Dependencies:
    """The optional software that a feature requires."""

    tools: Mapping[str, str] = field(default_factory=dict)
    """The Debian package of each executable."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """The hwrc extra that installs each top-level Python module."""

    def get_install_hint(self) -> str | None:
        """Return the commands that install the missing dependencies, or None if there are none."""
        extras = [extra for module, extra in self.modules.items() if not find_spec(module)]
        packages = [package for tool, package in self.tools.items() if not shutil.which(tool)]
        hints = [format_install_hint(extra) for extra in dict.fromkeys(extras)]
        if packages:
            hints.append(f"run `apt install {' '.join(dict.fromkeys(packages))}`")
        return "; ".join(hints) or None

    def check_installed(self, feature: str) -> None:
        """Raise `MissingDependencyError` naming `feature` if a dependency is missing."""
        hint = self.get_install_hint()
        MissingDependencyError.require(not hint, f"{feature} has a missing dependency: {hint}")


def run_tool(
    command: Sequence[str | Path],
    *,
    package: str,
    error_prefix: str,
    cwd: Path | None = None,
    input_text: str = "",
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    check: bool = True,
    should_abort: Callable[[], bool] = lambda: False,
) -> subprocess.CompletedProcess[str]:
    """Run `command` in `cwd`, and return its exit status and its output as text.

    Raise `MissingDependencyError` naming `package` if `command[0]` is not installed. Raise
    `ToolError` starting with `error_prefix` after `timeout_seconds`, or, with `check`, on a nonzero
    exit status. `should_abort` is polled every second, and a true result kills the tool, which
    then has a nonzero exit status. A timeout, an abort or an interrupt also kills its descendants.
    """
    has_directory = Path(command[0]).name != str(command[0])
    executable = shutil.which(Path(cwd or "", command[0]) if has_directory else command[0])
    if executable is None:
        raise MissingDependencyError(f"{command[0]} is not installed: install {package}")
    deadline, pipe = time.monotonic() + timeout_seconds, subprocess.PIPE
    with tempfile.TemporaryFile() as stdin:
        stdin.write(input_text.encode())
        stdin.seek(0)
        with subprocess.Popen(
            [Path(executable).absolute(), *command[1:]],
            cwd=cwd,
            stdin=stdin,
            stdout=pipe,
            stderr=pipe,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                while (output := _poll_output(process, deadline)) is None:
                    ToolError.require(
                        time.monotonic() < deadline,
                        f"{error_prefix}: {Path(executable).name} exceeded its timeout of "
                        f"{timeout_seconds:g} seconds",
                    )
                    if should_abort():
                        _kill_process_tree(process)
            finally:
                _kill_process_tree(process)
    result = subprocess.CompletedProcess(command, process.returncode, *output)
    if check and result.returncode:
        raise ToolError(f"{error_prefix}: {summarize_failure(result)}")
    return result


def summarize_failure(result: subprocess.CompletedProcess[str]) -> str:
    """Return the first error line of standard error, else its first line, else the exit status."""
    lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
    return escape_control_characters(next(filter(_ERROR_LINE.search, lines), lines[0]))


def _poll_output(process: "subprocess.Popen[str]", deadline: float) -> tuple[str, str] | None:
    """Return standard output and error, or None if `process` outlasts one poll interval."""
    try:
        return process.communicate(timeout=min(_POLL_SECONDS, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        return None


def _kill_process_tree(process: "subprocess.Popen[str]") -> None:
    """Kill `process` and its descendants, unless it has exited."""
    if process.poll() is not None:
        return
    import psutil

    pending = [psutil.Process(process.pid)]
    for member in pending:
        with suppress(psutil.NoSuchProcess):
            member.suspend()  # A running process could start a child after they are listed.
            pending += member.children()
            member.kill()
