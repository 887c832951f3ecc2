from dataclasses import replace

import numpy as np
import pytest

from hwrc import Model, progress
from hwrc.errors import SettingsError
from hwrc.tasks.events import (
    EventCounts,
    EventRule,
    find_event_classes,
    find_events,
    smooth_probabilities,
)
from hwrc.training.calibration import calibrate_result, check_event_options
from hwrc.training.calibration.events import attach_event_rule, replace_event_threshold, select_rule
from hwrc.training.result import TrainingResult
from tests.cli.models import build_leaky_integrator
from tests.training.calibration.models import (
    LABELS,
    build_calibrated_file,
    build_windowed_file,
    make_clips,
    make_series,
)


@pytest.mark.parametrize("rule", [EventRule(3000, 1, 1), EventRule(9000, 4, 3)])
def test_event_output_equals_numpy_detector(rule):
    file = build_calibrated_file(noise=1.7)
    model = Model(replace(file, program=attach_event_rule(file.program, rule)), use_simulator=False)
    series = make_series(np.arange(60) % 3, noise=1.7)
    outputs = model.compute_named_outputs(series[None], ["probabilities", "smoothed", "event"])
    smoothed = smooth_probabilities(outputs["probabilities"][0], rule.smoothing_hops)
    events = find_events(smoothed, find_event_classes(LABELS), rule)
    np.testing.assert_array_equal(outputs["smoothed"][0], smoothed)
    np.testing.assert_array_equal(outputs["event"][0, :, 0], events)
    assert set(events) == {-1, 1, 2}


def test_higher_false_alarm_rate_lowers_threshold_and_raises_recall():
    strict, loose = (
        build_calibrated_file(noise=1.7, false_alarms_per_hour=rate).settings["events"]
        for rate in (None, 100)
    )
    assert strict["validation_false_alarms"] == 0
    assert 0 < loose["validation_false_alarms"] <= 100 * loose["validation_hours"]
    assert loose["validation_recall"] > strict["validation_recall"]
    assert loose["validation_hours"] == pytest.approx(300 * 1.2 / 3600)


def test_calibration_warns_if_few_events_meet_the_false_alarm_rate(capsys):
    clips = make_clips(90, 0)
    mislabelled = replace(clips, targets=np.roll(clips.targets, 1))
    with progress.shown():
        calibrate_result(TrainingResult(build_windowed_file(), None, None), mislabelled)
    assert "Warning: at that false-alarm rate the model detects only" in capsys.readouterr().err


def test_false_alarm_rate_without_windows_warns_and_keeps_the_model(capsys):
    file = build_leaky_integrator(("a", "b", "c"), LABELS)
    clips = make_clips(30, 0)
    clips = replace(clips, inputs=[clip[:, :3] for clip in clips.inputs])
    with progress.shown():
        result = calibrate_result(TrainingResult(file, None, None), clips, 2)
    assert "false_alarms_per_hour has no effect" in capsys.readouterr().err
    assert "probabilities" in result.file.program.named_outputs


def test_replace_event_threshold_changes_only_the_threshold():
    file, series = build_calibrated_file(noise=1.7), make_series(np.arange(30) % 3, noise=1.5)
    lowered = replace_event_threshold(file, 0.6)
    before, after = (Model(f, use_simulator=False).compute_events(series) for f in (file, lowered))
    assert len(after) > len(before)
    assert 0.6 <= min(event.confidence for event in after) < 0.7
    assert len(lowered.program.head.nodes) == len(file.program.head.nodes)
    with pytest.raises(SettingsError, match="threshold must be"):
        replace_event_threshold(file, 90)


def test_select_rule_ignores_threshold_below_one_that_exceeds_the_limit():
    figures = {9000: (9, 0), 10_000: (8, 2), 11_000: (7, 1), 12_000: (7, 0), 13_000: (5, 0)}
    counts = {
        EventRule(threshold, 1, 1): EventCounts(*np.array([[10], [detected], [false_alarms], [0]]))
        for threshold, (detected, false_alarms) in figures.items()
    }
    assert select_rule(counts, 1).threshold == 12_000
    assert select_rule(counts, 2).threshold == 9000


def test_select_rule_takes_middle_of_tied_thresholds_without_repeats():
    repeats = {9000: 0, 10_000: 0, 11_000: 0, 12_000: 1, 13_000: 2}
    counts = {
        EventRule(threshold, 1, 1): EventCounts(*np.array([[6], [6], [0], [count]]))
        for threshold, count in repeats.items()
    }
    assert select_rule(counts, 0).threshold == 10_000


@pytest.mark.parametrize(("step_rate", "rate"), [(0, 1), (10, -1), (10, float("nan"))])
def test_check_event_options_rejects_unusable_false_alarm_rate(step_rate, rate):
    with pytest.raises(SettingsError, match="false_alarms_per_hour"):
        check_event_options(replace(make_clips(3, 0), step_rate=step_rate), rate)
