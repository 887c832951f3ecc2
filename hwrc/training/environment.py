"""The process layout and the compute device of a training run. Importing this loads no torch."""

import os
import re
from typing import TYPE_CHECKING

from hwrc.errors import MissingDependencyError, SettingsError

if TYPE_CHECKING:
    import torch


def is_distributed_run() -> bool:
    """Return whether torchrun started this process as one of several.

    Schedulers and shells also set `RANK` and `WORLD_SIZE`, so those alone prove nothing.
    `torch.distributed.is_torchelastic_launched` tests the same `TORCHELASTIC_RUN_ID`.
    """
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def is_main_process() -> bool:
    """Return whether this process writes files and prints. Under torchrun, only rank 0 does."""
    return not is_distributed_run() or os.environ.get("RANK", "0") == "0"


def resolve_device(name: str | None) -> "torch.device":
    """Return the device `cpu`, `cuda` or `cuda:N`. `None` selects CUDA if it is available.

    Other backends are rejected: exact sums need float64, which `mps` lacks, and no other is tested.
    """
    match = re.fullmatch(r"(cpu|cuda)(?::([0-9]+))?", str(name or "cpu"))
    if match is None:
        raise SettingsError(f"unknown device {name!r}; use 'cpu', 'cuda' or 'cuda:N'")

    import torch

    if not name:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if match[1] == "cpu":
        return torch.device("cpu")
    index, device_count = int(match[2] or 0), torch.cuda.device_count()
    MissingDependencyError.require(
        index < device_count,
        f"no CUDA device {name!r}: torch detects {device_count} CUDA devices; use the device 'cpu'",
    )
    return torch.device("cuda", index) if match[2] else torch.device("cuda")
