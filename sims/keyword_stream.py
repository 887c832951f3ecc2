"""Measure a keyword spotter on an hour of test speakers, and on everyday sounds.

    python -m sims.keyword_stream MODEL --speech SPEECH_COMMANDS [--esc50 ESC50] [--save DIRECTORY]

The stream has 300 clips of "yes" and "no" among 1,200 other words, all from testing_list.txt, one
every 2.4 s on average, over the data set's background noise. Only "yes" and "no" are scored.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

import hwrc
from hwrc.inference.continuous import compute_stream_probabilities
from hwrc.tasks.events import PROBABILITY_ONE, THRESHOLDS, EventRule, sweep_rules
from hwrc.tasks.streams import LabelledStream, convert_annotations
from sims.tables import print_table

SAMPLE_RATE, STREAM_SECONDS = 16_000, 3600
KEYWORDS, KEYWORD_COUNT, OTHER_COUNT = ("yes", "no"), 300, 1200
MIN_GAP_SECONDS = 0.5
NOISE_RMS = 0.002
"""−54 dB of full scale, about 30 dB below a typical clip."""


def build_stream(speech_directory, list_name, seed):
    """Return float32 `[time, 1]` audio, and `(start, end, word)` in seconds for each clip."""
    rng = np.random.default_rng(seed)
    names = (speech_directory / list_name).read_text().split()
    # Some copies keep the word directories in audio/, beside the lists.
    audio_directory = next(speech_directory.glob("**/_background_noise_")).parent
    is_keyword = np.array([Path(name).parent.name in KEYWORDS for name in names])
    indices = np.concatenate(
        [
            rng.choice(np.flatnonzero(is_keyword), KEYWORD_COUNT, replace=False),
            rng.choice(np.flatnonzero(~is_keyword), OTHER_COUNT, replace=False),
        ]
    )
    noise_paths = sorted(audio_directory.glob("_background_noise_/*.wav"))
    noises = [soundfile.read(path, dtype="float32")[0] for path in noise_paths]
    noise = np.concatenate([NOISE_RMS * recording / recording.std() for recording in noises])
    audio = np.resize(noise, STREAM_SECONDS * SAMPLE_RATE)
    slot_seconds, annotations = STREAM_SECONDS / len(indices), []
    for slot, index in enumerate(rng.permutation(indices)):
        clip, _ = soundfile.read(audio_directory / names[index], dtype="float32")
        start = slot * slot_seconds + rng.uniform(0, slot_seconds - 1 - MIN_GAP_SECONDS)
        audio[round(start * SAMPLE_RATE) :][: len(clip)] += clip
        annotations.append((start, start + len(clip) / SAMPLE_RATE, Path(names[index]).parent.name))
    return audio.clip(-1, 1 - 2**-15, out=audio)[:, None], annotations


def measure_stream(model, audio, annotations):
    """Yield a row for the model's threshold, and for the best at one and at ten false alarms."""
    intervals = convert_annotations(annotations, model.labels, SAMPLE_RATE)
    streams, _ = compute_stream_probabilities(model, [LabelledStream(audio, intervals)])
    record = model.settings["events"]
    own_rule = EventRule(record["threshold"], record["smoothing_hops"], record["refractory_hops"])
    rules = [own_rule, *(replace(own_rule, threshold=int(value)) for value in THRESHOLDS)]
    counts = sweep_rules(streams, rules, model.window, np.isin(model.labels, KEYWORDS))
    own_point, *points = (
        (count.detected.sum() / KEYWORD_COUNT, count.false_alarms.sum(), rule.threshold)
        for rule, count in zip(rules, counts, strict=True)
    )
    selected = {"The model's, chosen on validation data": own_point}
    for limit in (1, 10):
        name = f"The best on this stream within {limit}"
        selected[name] = max(point for point in points if point[1] <= limit)
    for name, (recall, false_alarms, threshold) in selected.items():
        yield [name, f"{threshold / PROBABILITY_ONE:.4f}", f"{recall:.1%}", false_alarms]


def count_clips_with_events(model, esc50_directory):
    """Return the number of clips that raise any event, and the number of clips."""
    paths = sorted(path for path in (esc50_directory / "audio").iterdir())
    clips = (model.load_inputs([path]).inputs[0] for path in paths)
    return sum(bool(model.compute_events(clip)) for clip in clips), len(paths)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--speech", type=Path, required=True, help="Speech Commands, as published")
    parser.add_argument("--list", default="testing_list.txt", help="the list to draw clips from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--esc50", type=Path, help="the ESC-50 directory")
    parser.add_argument("--save", type=Path, help="write the stream here, for `hwrc eval`")
    arguments = parser.parse_args()
    model = hwrc.load(arguments.model)
    audio, annotations = build_stream(arguments.speech, arguments.list, arguments.seed)
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
        soundfile.write(arguments.save / "stream.wav", audio, SAMPLE_RATE, "PCM_16")
        lines = (f"{start:.3f},{end:.3f},{word}\n" for start, end, word in annotations)
        (arguments.save / "stream.csv").write_text("".join(lines))
    header = ["Threshold", "Value", "Recall", "False alarms in the hour"]
    print_table(header, measure_stream(model, audio, annotations))
    if arguments.esc50:
        event_count, clip_count = count_clips_with_events(model, arguments.esc50)
        print(f"\nESC-50: {event_count} of {clip_count:,} clips raise an event of any class")


if __name__ == "__main__":
    main()
