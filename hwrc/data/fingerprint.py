"""The key under which an interrupted job finds its own checkpoint or journal."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np

from hwrc.data.samples import Samples


def compute_job_fingerprint(splits: Iterable[Samples], job_parameters: object) -> str:
    """Return 16 hex digits that hash `splits`, `ascii(job_parameters)` and hwrc's version."""
    digest = hashlib.sha256(ascii((version("hwrc"), job_parameters)).encode())
    for split in splits:
        shape = [len(x) for x in split.inputs] if split.kind == "series" else split.images.shape
        metadata = split.labels, split.sample_rate, split.horizon, split.warmup_steps
        digest.update(ascii((split.compute_checksum(), shape, *metadata)).encode())
        for targets in split.targets if isinstance(split.targets, list) else [split.targets]:
            digest.update(np.asarray(targets).tobytes())
    return digest.hexdigest()[:16]
