"""Evaluation of a windowed classifier's events on long labelled recordings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwrc.errors import DataError, UnsupportedModelError
from hwrc.inference.predictor import Predictor
from hwrc.progress import log_info, track_progress
from hwrc.tasks.events import (
    PROBABILITY_ONE,
    THRESHOLDS,
    EventCounts,
    EventRule,
    StreamProbabilities,
    find_event_classes,
    sweep_rules,
)
from hwrc.tasks.streams import (
    LabelledStream,
    convert_annotations,
    find_annotation_file,
    generate_streams,
    read_annotations,
)

_AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")


def compute_stream_probabilities(
    predictor: Predictor, streams: Iterable[LabelledStream]
) -> tuple[list[StreamProbabilities], int]:
    """Run each of `streams` from the zero state. Also return their total of scored steps."""
    results, step_count = [], 0
    for series, intervals, warmup_steps in track_progress(streams, "Streaming"):
        outputs = predictor.compute_named_outputs(series[None], ["probabilities"])
        results.append(StreamProbabilities(outputs["probabilities"][0], intervals, warmup_steps))
        step_count += max(len(series) - warmup_steps, 0)
    return results, step_count


def evaluate_events(
    predictor: Predictor, data: str | Path, target: Sequence[str] = (), **reader_options: Any
) -> dict[str, Any]:
    """Score the events of `predictor` on `data`, as `hwrc eval --continuous --json` prints them.

    The figures are those at the model's threshold, and `curve` has them for other thresholds.
    """
    predictor.check_outputs(["event"])
    window, record = predictor.window, predictor.settings["events"]
    assert window
    UnsupportedModelError.require(
        predictor.step_rate,
        "false alarms an hour require a sample rate, and the model records none; "
        "train it with sample_rate",
    )
    input_report: Counter[str] = Counter(clipped=0, underscaled=0)

    def inspect_stream(stream: LabelledStream) -> LabelledStream:
        input_report.update(predictor.inspect_inputs([stream.series]))
        return stream

    decisions: dict[str, Any] = {}
    if recordings := _find_annotated_recordings(Path(data)):
        streams = _read_annotated_streams(predictor, recordings)
    else:
        samples = predictor.load_test(data, target, **reader_options)
        streams = generate_streams(samples, window.length)
        if samples.has_step_targets:
            decisions = predictor.evaluate(samples)
        else:
            log_info(f"Joining the {len(samples):,} recordings into streams, in random order.")
    probabilities, step_count = compute_stream_probabilities(
        predictor, map(inspect_stream, streams)
    )
    hours = step_count / predictor.step_rate / 3600
    rule = EventRule(record["threshold"], record["smoothing_hops"], record["refractory_hops"])
    rules = [rule, *(replace(rule, threshold=int(threshold)) for threshold in THRESHOLDS)]
    is_event_class = find_event_classes(predictor.labels)
    counts = sweep_rules(probabilities, rules, window, is_event_class)
    point, *curve = (_summarize_counts(*pair, hours) for pair in zip(rules, counts, strict=True))
    classes = {
        label: {name: int(values[index]) for name, values in counts[0]._asdict().items()}
        for index, label in enumerate(predictor.labels)
        if is_event_class[index]
    }
    window_scores = {name: decisions[name] for name in ("accuracy", "scored") if decisions}
    totals = {"hours": hours, "labelled": int(counts[0].labelled.sum())}
    return {**point, **totals, **window_scores, "classes": classes, "curve": curve, **input_report}


def _summarize_counts(rule: EventRule, counts: EventCounts, hours: float) -> dict[str, Any]:
    labelled, detected, false_alarms, repeats = (int(count.sum()) for count in counts)
    return {
        "threshold": rule.threshold / PROBABILITY_ONE,
        "recall": detected / labelled if labelled else None,
        "detected": detected,
        "false_alarms": false_alarms,
        "false_alarms_per_hour": false_alarms / hours,
        "repeats": repeats,
    }


def _find_annotated_recordings(path: Path) -> dict[Path, Path]:
    """Return the annotation file of each audio file at `path`, or nothing if none has one."""
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    annotation_paths = {
        file: find_annotation_file(file)
        for file in candidates
        if file.suffix.lower() in _AUDIO_SUFFIXES and not file.name.startswith(".")
    }
    annotated = {file: found for file, found in annotation_paths.items() if found}
    missing = sorted(annotation_paths.keys() - annotated.keys())
    if missing and (annotated or not path.is_dir()):
        raise DataError(
            f"{missing[0]} has no annotations; write `start,end,label` rows in seconds to "
            f"{missing[0].with_suffix('.csv')}, which is empty for a recording with no event"
        )
    return annotated


def _read_annotated_streams(
    predictor: Predictor, recordings: dict[Path, Path]
) -> Iterator[LabelledStream]:
    other_labels: Counter[str] = Counter()
    for recording_path, annotation_path in recordings.items():
        (series,) = predictor.load_inputs([recording_path]).inputs
        annotations = read_annotations(annotation_path, len(series) / predictor.step_rate)
        other_labels.update(label for *_, label in annotations if label not in predictor.labels)
        intervals = convert_annotations(annotations, predictor.labels, predictor.step_rate)
        yield LabelledStream(series, intervals)
    if other_labels:
        names = ", ".join(repr(label) for label, _ in other_labels.most_common(5))
        log_info(
            f"Treating {other_labels.total():,} annotations as background, as the model lacks "
            f"their labels, such as {names}."
        )
