"""Read the Speech Commands layout: a directory for each word, split lists and background noise."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from hwrc.data.keywords import SILENCE_LABEL
from hwrc.data.labels import encode_names, format_names
from hwrc.data.readers.audio import read_audio_files
from hwrc.data.readers.directories import list_directory, list_files_recursively
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_sample_kind
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.errors import DataError
from hwrc.progress import log_info

NOISE_DIRECTORY = "_background_noise_"

_LIST_NAMES = {"validation": "validation_list.txt", "test": "testing_list.txt"}
_SPEAKER_SEPARATOR = "_nohash_"
_NOISE_SEGMENTS = {"train": (0.0, 0.8), "validation": (0.8, 0.9), "test": (0.9, 1.0)}
"""The fractions of each noise recording that a split takes its `_silence_` clips from."""


def find_speech_commands(directory: Path) -> DataSource | None:
    """Return the data set in `directory` if it has a `testing_list.txt`, and otherwise `None`."""
    if not (directory / _LIST_NAMES["test"]).is_file():
        return None
    return DataSource(
        partial(_read_splits, directory, ("train", "validation")),
        partial(_read_splits, directory, ("test",)),
        f"the test data is the clips in {_LIST_NAMES['test']}",
    )


def _read_splits(directory: Path, split_names: Sequence[str], options: ReaderOptions) -> Samples:
    """Read the clips of the splits `split_names`, with their speakers as groups."""
    # Kaggle's copy has the lists beside `audio/`, and the word directories inside it.
    root = directory / "audio" if (directory / "audio").is_dir() else directory
    files_by_word = {
        Path(word_directory).name: [
            file
            for file in list_files_recursively(word_directory)
            if get_sample_kind(file) == "audio"
        ]
        for word_directory in list_directory(root)[0]
    }
    noise_files = files_by_word.pop(NOISE_DIRECTORY, [])
    listed_splits = _read_split_lists(directory)
    clips = [
        (file, word, split)
        for word, files in files_by_word.items()
        for file in files
        if (split := listed_splits.pop(f"{word}/{Path(file).name}", "train")) in split_names
    ]
    DataError.require(clips, f"{directory} has no audio clips in its {split_names[0]} split")
    if missing := [name for name, split in listed_splits.items() if split in split_names]:
        log_info(f"Warning: {directory} lacks listed clips: {format_names(missing, 3)}.")
    samples = read_audio_files([file for file, _, _ in clips], options)
    inputs = cast(list[np.ndarray], samples.inputs)
    noise: tuple[np.ndarray, ...] = ()
    if noise_files and options.is_labelled:
        at_clip_rate = replace(options, sample_rate=samples.sample_rate)
        recordings = list(read_audio_files(noise_files, at_clip_rate).inputs)
        noise = tuple(_get_noise_segment(recording, "train") for recording in recordings)
        clip_length = int(np.median([len(clip) for clip in inputs[:: len(inputs) // 100 + 1]]))
        for split in split_names:
            words = [word for _, word, clip_split in clips if clip_split == split]
            clip_count = round(len(words) / max(len(set(words)), 1))
            silence = _cut_silence(recordings, split, clip_count, clip_length)
            inputs = inputs + [clip for _, clip in silence]
            clips += [(noise_files[index], SILENCE_LABEL, split) for index, _ in silence]
    files, clip_words, splits = zip(*clips, strict=True)
    samples = replace(samples, inputs=inputs, sources=files)
    if not options.is_labelled:
        return samples
    targets, labels = encode_names(clip_words)
    speakers = (
        f"{split}/{Path(file).name.partition(_SPEAKER_SEPARATOR)[0]}" for file, _, split in clips
    )
    is_validation = np.array(splits) == "validation"
    return replace(
        samples,
        targets=targets,
        labels=labels,
        groups=encode_names(speakers)[0],
        group_name="speaker",
        is_validation=is_validation if is_validation.any() else None,
        background_noise=noise,
    )


def _read_split_lists(directory: Path) -> dict[str, str]:
    """Return the split of each listed clip, by its name `word/file`."""
    splits: dict[str, str] = {}
    for split, name in _LIST_NAMES.items():
        if (path := directory / name).is_file():
            with translate_read_errors(path, "a list of clips"):
                lines = path.read_text("utf-8-sig").replace("\\", "/").splitlines()
            splits |= dict.fromkeys(filter(None, map(str.strip, lines)), split)
    return splits


def _get_noise_segment(recording: np.ndarray, split: str) -> np.ndarray:
    start, stop = (round(fraction * len(recording)) for fraction in _NOISE_SEGMENTS[split])
    return recording[start:stop]


def _cut_silence(
    recordings: Sequence[np.ndarray], split: str, clip_count: int, clip_length: int
) -> list[tuple[int, np.ndarray]]:
    """Return `(recording index, clip)` for seeded excerpts of noise, at gains from 0 to 1."""
    rng = np.random.default_rng(list(_NOISE_SEGMENTS).index(split))
    segments = [_get_noise_segment(recording, split) for recording in recordings]
    usable_indices = [i for i, segment in enumerate(segments) if len(segment) >= clip_length]
    clips = []
    for index in np.resize(usable_indices, clip_count) if usable_indices else ():
        start = rng.integers(len(segments[index]) - clip_length + 1)
        clips.append(
            (index, segments[index][start : start + clip_length] * np.float32(rng.random()))
        )
    return clips
