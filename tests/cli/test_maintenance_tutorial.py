from pathlib import Path

import numpy as np
import pytest

from tests.cli.test_tutorials import run_tutorial
from tests.toolchain import require_tool
from tests.training.anomaly.machines import simulate_machine


@pytest.mark.toolchain
def test_maintenance_tutorial_firmware_raises_the_alarms_of_hwrc_run(cli):
    require_tool("cc", "gcc")
    require_tool("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    require_tool("qemu-system-arm", "qemu-system-arm")

    def write_recording(path, *segments):
        series = np.concatenate([simulate_machine(40_000, **options) for options in segments])
        np.savetxt(path, series[:, 0], "%.4f", header="acceleration", comments="")

    Path("normal").mkdir()
    write_recording("normal/slow.csv", {"frequency": 0.3})
    write_recording("normal/fast.csv", {"frequency": 0.6, "seed": 1})
    write_recording("today.csv", {"seed": 2}, {"seed": 3, "amplitude": 3})
    outputs = run_tutorial("tutorial-maintenance.md", cli)
    rows = [line.split(",") for line in outputs["run"].splitlines() if line.startswith("today")]
    steps, alarms = np.array([(row[1], row[3]) for row in rows], int).T
    assert alarms[steps < 40_000].mean() < 0.1
    assert alarms[steps > 45_000].all()
    assert outputs["./monitor"] == f"{alarms.sum()} of {len(alarms)} windows alarm\n"
