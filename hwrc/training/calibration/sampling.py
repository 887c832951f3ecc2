"""A bounded, seeded subset of recordings on which to fit a head."""

import numpy as np

from hwrc.data.samples import Samples


def sample_recordings(samples: Samples, max_count: int = 1000, max_steps: int = 2**24) -> Samples:
    """Return up to `max_count` of `samples`, of about `max_steps` steps at most, in group order.

    Each class is represented as equally as its size allows.
    """
    order = np.random.default_rng(0).permutation(len(samples))
    if isinstance(samples.targets, np.ndarray):
        classes = samples.targets[order]
        by_class = classes.argsort(kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(classes[by_class], classes[by_class])
        order = order[by_class[ranks.argsort(kind="stable")]]
    order = order[:max_count]
    if samples.kind == "series":
        step_counts = np.cumsum([len(samples.inputs[index]) for index in order])
        order = order[: np.searchsorted(step_counts, max_steps) + 1]
    if samples.groups is not None:
        order = order[samples.groups[order].argsort(kind="stable")]
    return samples.take(order)
