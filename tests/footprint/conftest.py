import pytest

from hwrc.footprint.measurement import host
from hwrc.targets.c.cores import McuCore
from tests.cli.models import build_brightness_classifier, build_leaky_integrator


@pytest.fixture(autouse=True)
def model_files(tmp_path, monkeypatch):
    """Change to a temporary directory that holds `image.hwrc` and `series.hwrc`."""
    monkeypatch.chdir(tmp_path)
    build_brightness_classifier().save("image.hwrc")
    build_leaky_integrator().save("series.hwrc")


@pytest.fixture
def stub_memory_measurement(monkeypatch):
    fields = {"ram_bytes": 1000, "load_ms": 1.0}
    monkeypatch.setattr(host, "measure_in_subprocess", lambda *_: fields)


@pytest.fixture
def disable_emulation(monkeypatch):
    monkeypatch.setattr(McuCore, "is_available", False)
