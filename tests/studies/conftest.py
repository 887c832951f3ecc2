import numpy as np
import pytest

from hwrc.data.tasks import narma10
from tests.cli.runner import CommandRunner


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a `CommandRunner`, in a directory whose `task.csv` holds 800 steps of NARMA-10."""
    monkeypatch.chdir(tmp_path)
    samples = narma10(800)
    table = np.hstack([samples.inputs[0], samples.targets[0]])
    np.savetxt("task.csv", table, delimiter=",", header="u,y", comments="")
    return CommandRunner()
