import pytest
import torch

from hwrc.errors import MissingDependencyError, SettingsError
from hwrc.training.environment import is_distributed_run, is_main_process, resolve_device
from hwrc.training.gradient import distributed

TORCHRUN = {"TORCHELASTIC_RUN_ID": "none"}


@pytest.mark.parametrize(
    ("variables", "is_distributed", "is_main"),
    [
        ({}, False, True),
        ({"RANK": "1"}, False, True),
        ({"WORLD_SIZE": "2"}, False, True),
        ({"RANK": "1", "WORLD_SIZE": "many"}, False, True),
        (TORCHRUN | {"RANK": "0", "WORLD_SIZE": "1"}, False, True),
        (TORCHRUN | {"RANK": "0", "WORLD_SIZE": "2"}, True, True),
        (TORCHRUN | {"RANK": "1", "WORLD_SIZE": "2"}, True, False),
    ],
)
def test_run_is_distributed_only_under_torchrun(variables, is_distributed, is_main, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (is_distributed_run(), is_main_process()) == (is_distributed, is_main)


def test_world_size_without_torchrun_starts_no_process_group(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert distributed.join_process_group(torch.device("cpu")).type == "cpu"
    assert distributed.get_world_size() == 1


@pytest.mark.parametrize("name", ["mps", "xpu:0", "meta", "gpu", "cuda:-1", "cuda:", 1])
def test_resolve_device_rejects_unsupported_name(name):
    with pytest.raises(SettingsError, match=f"unknown device {name!r}; use 'cpu'"):
        resolve_device(name)


@pytest.mark.parametrize(("name", "device_count"), [("cuda", 0), ("cuda:2", 2), ("cuda:256", 1)])
def test_resolve_device_rejects_missing_cuda_device(name, device_count, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: device_count)
    with pytest.raises(MissingDependencyError, match=f"no CUDA device '{name}'"):
        resolve_device(name)


@pytest.mark.parametrize(
    ("name", "device_count", "expected"),
    [(None, 0, "cpu"), (None, 1, "cuda"), ("cpu", 1, "cpu"), ("cuda:1", 2, "cuda:1")],
)
def test_resolve_device_returns_named_or_default_device(name, device_count, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: device_count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device_count > 0)
    assert resolve_device(name) == torch.device(expected)
