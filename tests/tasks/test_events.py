import numpy as np

from hwrc.program.graph import Window
from hwrc.tasks.events import EventRule, count_events, find_events, smooth_probabilities


def test_smooth_probabilities_averages_from_zero_state_with_ties_to_even():
    smoothed = smooth_probabilities(np.array([[5], [2], [9], [9]]), 2)
    assert smoothed.ravel().tolist() == [2, 4, 6, 9]


def test_find_events_fires_again_only_after_refractory_hops_below_threshold():
    keyword = np.array([0, 9, 9, 0, 9, 0, 0, 9, 8])
    smoothed = np.column_stack([np.full(9, 9), keyword])
    events = find_events(smoothed, np.array([False, True]), EventRule(9, 1, 2))
    assert events.tolist() == [-1, 1, -1, -1, -1, -1, -1, 1, -1]


def test_count_events_matches_windows_that_overlap_an_interval_of_the_same_class():
    intervals = np.array([[20, 30, 0], [30, 40, 0], [60, 70, 1], [100, 110, 1]])
    events = np.full(15, -1)
    # Hop k covers the samples from 10 k − 10 to 10 k + 9.
    events[[1, 3, 4, 6, 8, 11]] = [0, 0, 0, 0, 1, 1]
    counts = count_events(events, intervals, Window(20, 10), 2)
    assert [count.tolist() for count in counts] == [[2, 2], [2, 1], [2, 1], [0, 0]]


def test_count_events_skips_warmup_and_counts_repeats():
    intervals = np.array([[0, 50, 0], [50, 100, 1]])
    events = np.array([1, 0, -1, 0, -1, 1, -1, -1, 1, -1])
    counts = count_events(events, intervals, Window(20, 10), 2, warmup_steps=30)
    assert [count.tolist() for count in counts] == [[0, 1], [0, 1], [0, 0], [1, 1]]
