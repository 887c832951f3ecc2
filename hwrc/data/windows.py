"""The targets of a windowed model's decisions."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.program.graph import Window


def get_window_targets(samples: Samples, window: Window) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each series, the indices of its scored hops and the targets of those hops.

    Hop `k` ends at step `(k + 1) * window.hop - 1`. With per-step targets, every hop after
    `samples.warmup_steps` is scored against the target of its last step, so windows that span a
    transition count. With one target per series, the complete windows are scored, or the last hop
    if the series is shorter than `window.length`. A series shorter than one hop has no decision.
    """
    assert samples.targets is not None
    results = []
    for x, targets in zip(samples.inputs, samples.targets, strict=True):
        hop_count = len(x) // window.hop
        if samples.has_step_targets:
            hops = np.arange(samples.warmup_steps // window.hop, hop_count)
            results.append((hops, targets[(hops + 1) * window.hop - 1]))
        else:
            first_hop = max(min(-(-window.length // window.hop), hop_count) - 1, 0)
            hops = np.arange(first_hop, hop_count)
            results.append((hops, np.repeat(np.asarray(targets)[None], len(hops), 0)))
    return results
