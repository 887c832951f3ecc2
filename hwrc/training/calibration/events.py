"""The choice of an event rule on validation streams, and its nodes in a head."""

from dataclasses import asdict, replace

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import SettingsError
from hwrc.inference import create_model
from hwrc.inference.continuous import compute_stream_probabilities
from hwrc.program import Add, ArgMax, MatMul, ModelFile, Program, Range, Rescale, Ring, SlidingPool
from hwrc.program.graph import Head, Window
from hwrc.program.outputs import HeadBuilder
from hwrc.progress import log_info
from hwrc.tasks.events import (
    PROBABILITY_ONE,
    THRESHOLDS,
    EventCounts,
    EventRule,
    find_event_classes,
    sweep_rules,
)
from hwrc.tasks.streams import generate_streams
from hwrc.training.calibration.sampling import sample_recordings

DEFAULT_FALSE_ALARMS_PER_HOUR = 1.0
_STEPS_PER_HOUR_WITHOUT_RATE = 50 * 3600
"""The sample rate of data that has none is taken as 50 Hz, for the default threshold only."""
_SMOOTHING_HOPS = (1, 2, 4, 8)
_MAX_REFRACTORY_HOPS = 32
_MIN_USEFUL_RECALL = 0.25
_MAX_RECORDINGS, _MAX_STEPS = 8000, 2**27
"""The validation streams have at most about 2.3 hours of clips at 16 kHz."""


def add_event_outputs(
    file: ModelFile, train: Samples, holdout: Samples | None, false_alarms_per_hour: float | None
) -> ModelFile:
    """Return `file` with the outputs `smoothed` and `event` added to its head.

    The rule is the one with the highest recall that meets `false_alarms_per_hour`, on streams of
    `holdout`, or without that of `train`.
    """
    window, is_event_class = file.program.window, find_event_classes(file.program.output.labels)
    assert window
    rate = DEFAULT_FALSE_ALARMS_PER_HOUR if false_alarms_per_hour is None else false_alarms_per_hour
    samples = sample_recordings(holdout, _MAX_RECORDINGS, _MAX_STEPS) if holdout else None
    samples = samples or sample_recordings(train)
    model = create_model(file).select_engine(samples)
    streams, step_count = compute_stream_probabilities(
        model, generate_streams(samples, window.length)
    )
    hours = step_count / (train.step_rate * 3600 or _STEPS_PER_HOUR_WITHOUT_RATE)
    rules = _list_candidate_rules(window)
    counts = dict(zip(rules, sweep_rules(streams, rules, window, is_event_class), strict=True))
    rule = select_rule(counts, rate * hours)
    labelled, detected, false_alarms, _ = (int(count.sum()) for count in counts[rule])
    record = {
        **asdict(rule),
        "false_alarms_per_hour": rate,
        "is_held_out": bool(holdout),
        "validation_hours": hours,
        "validation_recall": detected / max(labelled, 1),
        "validation_false_alarms": false_alarms,
    }
    if train.step_rate:
        log_info(
            f"Event threshold {rule.threshold / PROBABILITY_ONE:.4f}: {detected:,} of "
            f"{labelled:,} events and {false_alarms:,} false alarms in {hours * 60:,.1f} minutes "
            f"of {'validation' if holdout else 'training'} streams."
        )
        if not holdout or 0 < rate * hours < 1:
            log_info(
                f"  That does not establish {rate:g} false alarms an hour on new data; "
                "measure the rate with `hwrc eval --continuous`."
            )
    if detected < _MIN_USEFUL_RECALL * labelled:
        log_info(
            f"Warning: at that false-alarm rate the model detects only {detected:,} of "
            f"{labelled:,} events; to use events, raise false_alarms_per_hour or add data."
        )
    program = attach_event_rule(file.program, rule)
    return replace(file, program=program, settings={**file.settings, "events": record})


def replace_event_threshold(file: ModelFile, threshold: float) -> ModelFile:
    """Return `file` with events at the probability `threshold`, and the rest of its rule kept."""
    create_model(file).check_outputs(["event"])
    SettingsError.require(0 < threshold <= 1, f"threshold must be in (0, 1]; got {threshold}")
    program, record = file.program, file.settings["events"]
    rule = EventRule(
        max(round(threshold * PROBABILITY_ONE), 1),
        record["smoothing_hops"],
        record["refractory_hops"],
    )
    assert program.head
    names = ("probabilities", "label")
    values = tuple(program.named_outputs[name] for name in names)
    head = Head(program.head.nodes[: max(values) - len(program.nodes)], names, values)
    program = attach_event_rule(replace(program, head=head), rule)
    return replace(file, program=program, settings={**file.settings, "events": asdict(rule)})


def select_rule(counts: dict[EventRule, EventCounts], max_false_alarms: float) -> EventRule:
    """Return the rule that detects the most, of those whose false alarms are within the limit.

    All higher thresholds with the same smoothing must meet the limit too. Ties go to the fewest
    false alarms and repeats, and then to the middle of the widest range of tied thresholds. If no
    rule meets the limit, the fewest false alarms come first.
    """
    worst_counts: dict[int, int] = {}
    ranks = {}
    for rule in sorted(counts, key=lambda rule: -rule.threshold):
        _, detected, false_alarms, repeats = (int(count.sum()) for count in counts[rule])
        worst = max(worst_counts.get(rule.smoothing_hops, 0), false_alarms)
        worst_counts[rule.smoothing_hops] = worst
        ranks[rule] = (max(worst - max_false_alarms, 0), -detected, false_alarms + repeats)
    best_rank = min(ranks.values())
    tied_ranges = [
        [rule for rule in ranks if ranks[rule] == best_rank and rule.smoothing_hops == hop_count]
        for hop_count in worst_counts
    ]
    widest_range = max(tied_ranges, key=len)
    return widest_range[len(widest_range) // 2]


def attach_event_rule(program: Program, rule: EventRule) -> Program:
    """Return `program` with the nodes that compute `tasks.events.find_events` for `rule`."""
    builder, smoothed = HeadBuilder(program), program.named_outputs["probabilities"]
    if rule.smoothing_hops > 1:
        total = builder.add(SlidingPool("sum", rule.smoothing_hops, 1), smoothed, name="smoothing")
        mean = Rescale(rule.smoothing_hops.bit_length() - 1, Range(0, PROBABILITY_ONE))
        smoothed = builder.add(mean, total, name="smoothed")
    mask = find_event_classes(program.output.labels).astype(np.int64)
    comparison = MatMul(Ring.from_diagonal(mask), mask * (1 - rule.threshold))
    excess = builder.add(comparison, smoothed, name="threshold_excess")
    active = builder.add(Rescale(0, Range(0, 1)), excess, name="active")
    count = builder.add(
        SlidingPool("sum", rule.refractory_hops + 1, 1), active, name="active_count"
    )
    negated = builder.add(MatMul(Ring.from_diagonal(-np.ones_like(mask))), count, name="negated")
    # 2 × active − count is 1 only if this hop is the one active hop in the refractory time.
    onset = builder.add(Add((1, 0)), active, negated, name="onset")
    return builder.attach_outputs(
        smoothed=smoothed, event=builder.add(ArgMax(1), onset, name="event")
    )


def _list_candidate_rules(window: Window) -> list[EventRule]:
    """Return rules with a majority threshold, so that no two classes are active at once."""
    hops_per_window = window.length / window.hop
    refractory_hops = min(max(round(hops_per_window / 2), 1), _MAX_REFRACTORY_HOPS)
    return [
        EventRule(int(threshold), smoothing_hops, refractory_hops)
        for smoothing_hops in _SMOOTHING_HOPS
        if smoothing_hops <= hops_per_window
        for threshold in THRESHOLDS[THRESHOLDS > PROBABILITY_ONE // 2 + 1]
    ]
