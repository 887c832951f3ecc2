import pytest

from tests.cli.models import build_brightness_classifier, build_leaky_integrator, write_input_files
from tests.cli.runner import CommandRunner


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a `CommandRunner`, in a directory with two models and input files for each."""
    monkeypatch.chdir(tmp_path)
    build_brightness_classifier().save("brightness.hwrc")
    build_leaky_integrator().save("integrator.hwrc")
    write_input_files()
    return CommandRunner()
