"""A command that fails with ENOSPC must not damage an existing output."""

import errno
import os
import re
from pathlib import Path

import numpy as np
import pytest

DATA_OPTIONS = "--data wave.csv --target y --horizon 1"
COMMANDS = [
    f"train {DATA_OPTIONS} --units 8 --no-tune -o output.hwrc",
    f"import weights.npz {DATA_OPTIONS} -o output.hwrc",
    "run integrator.hwrc steps.csv -o output.csv",
    "export integrator.hwrc --onnx -o output.onnx",
    "export integrator.hwrc --c -o output.c",
    "export integrator.hwrc --verilog -o output.v",
    "export integrator.hwrc --kit cortex-m -o output",
    "profile brightness.hwrc --on simulator --seconds 0.01 --csv output.csv --html output.html",
    "analyze trained.hwrc -o output.png",
]


@pytest.mark.parametrize("command_line", COMMANDS)
def test_full_disk_leaves_existing_output_unchanged(cli, monkeypatch, command_line):
    def fsync_on_full_disk(descriptor):
        """Raise ENOSPC for files under the working directory, but not for temporary files."""
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in Path().rglob("*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    np.savetxt("wave.csv", np.sin(np.arange(600) / 3), header="y", comments="")
    np.savez("weights.npz", recurrent=0.9 * np.roll(np.eye(8), 1, 0))
    if "trained" in command_line:
        cli.run(COMMANDS[0].replace("output", "trained"))
    cli.run(command_line)
    for path in Path().rglob("output*"):
        for file in path.iterdir() if path.is_dir() else [path]:
            file.write_bytes(file.read_bytes() + b" edited")
    files_before = cli.read_files()
    monkeypatch.setattr(os, "fsync", fsync_on_full_disk)
    result = cli.invoke(command_line)
    assert result.exit_code == 1
    assert re.search("Error: output.*free some space", result.stderr)
    assert cli.read_files() == files_before
