import numpy as np

from hwrc.data.samples import Samples
from hwrc.data.windows import get_window_targets
from hwrc.program.graph import Window


def test_every_hop_after_warm_up_has_the_target_of_its_last_step():
    samples = Samples([np.zeros((11, 1), np.float32)], [np.arange(11)], warmup_steps=3)
    ((hops, targets),) = get_window_targets(samples, Window(7, 3))
    assert (hops.tolist(), targets.tolist()) == ([1, 2], [5, 8])


def test_series_with_one_target_is_scored_on_complete_windows_or_last_hop():
    samples = Samples([np.zeros((n, 1), np.float32) for n in (13, 7, 2)], np.array([4, 5, 6]))
    pairs = [(h.tolist(), y.tolist()) for h, y in get_window_targets(samples, Window(7, 3))]
    assert pairs == [([2, 3], [4, 4]), ([1], [5]), ([], [])]
