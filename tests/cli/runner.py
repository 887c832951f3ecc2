"""An in-process runner of the `hwrc` command line."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from hwrc.cli import main


class CommandRunner:
    """Runs `hwrc` with a space-separated `command_line`, followed by unsplit `arguments`."""

    def invoke(self, command_line, *arguments):
        """Return click's result, whatever the exit code."""
        return CliRunner().invoke(main, [*command_line.split(), *arguments], catch_exceptions=False)

    def run(self, command_line, *arguments):
        """Assert that the command succeeds, and return click's result."""
        result = self.invoke(command_line, *arguments)
        assert result.exit_code == 0, result.output
        return result

    def run_json(self, command_line, *arguments):
        """Run the command with `--json`, and parse its standard output as strict JSON."""
        stdout = self.run(command_line, *arguments, "--json").stdout
        return json.loads(stdout, parse_constant=pytest.fail)

    def expect_error(self, command_line, *arguments):
        """Assert that the command fails with one error and changes no file, and return stderr."""
        files_before = self.read_files()
        result = self.invoke(command_line, *arguments)
        assert result.exit_code != 0
        assert result.stdout == ""
        assert result.stderr.count("Error: ") == 1
        assert self.read_files() == files_before
        return result.stderr

    def read_files(self):
        """Return the content of every file under the working directory, by path."""
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
