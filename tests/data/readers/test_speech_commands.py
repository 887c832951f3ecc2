import shutil

import numpy as np
import pytest
import soundfile

from hwrc.data import load_dataset
from hwrc.data.storage import StoredSeries
from hwrc.errors import SettingsError

WORDS, SPEAKERS = ("bed", "cat", "no", "yes"), ("aa", "bb", "cc", "dd")
RATE = 100


def write_corpus(directory, audio_directory=""):
    """Write two clips for each word and speaker. `cc` validates and `dd` tests.

    The noise recording is a ramp, so a sample's value divided by its gain gives its position.
    """
    rng, root = np.random.default_rng(0), directory / audio_directory
    names = [f"{w}/{s}_nohash_{i}.wav" for w in WORDS for s in SPEAKERS for i in range(2)]
    waveforms = {name: rng.uniform(-0.5, 0.5, RATE) for name in names}
    waveforms["_background_noise_/ramp.wav"] = np.arange(20 * RATE) / 2048
    for name, waveform in waveforms.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, waveform, RATE)
    (root / "_background_noise_" / "README.md").write_text("notes")
    for list_name, speaker in (("validation_list.txt", "/cc"), ("testing_list.txt", "/dd")):
        (directory / list_name).write_text("".join(f"{n}\r\n" for n in names if speaker in n))
    return directory


def get_speakers(samples, mask=None):
    sources = np.array(samples.sources)[slice(None) if mask is None else mask]
    return {source.rpartition("/")[2][:2] for source in sources if "_nohash_" in source}


@pytest.mark.parametrize("audio_directory", ["", "audio"])
def test_lists_define_the_splits_and_speakers_the_groups(audio_directory, tmp_path):
    dataset = load_dataset(write_corpus(tmp_path, audio_directory))
    train = dataset.train
    assert train.labels == ("_silence_", *WORDS)
    assert get_speakers(train, ~train.is_validation) == {"aa", "bb"}
    assert get_speakers(train, train.is_validation) == {"cc"}
    assert get_speakers(dataset.test) == {"dd"}
    assert train.count_classes().tolist() == [6] * 5
    for group in np.unique(train.groups[train.targets > 0]):
        assert len(get_speakers(train, train.groups == group)) == 1
        assert (train.groups == group).sum() == 8


def test_silence_clips_of_each_split_come_from_disjoint_noise(tmp_path):
    dataset = load_dataset(write_corpus(tmp_path))
    train, test = dataset.train, dataset.test
    (noise,) = train.background_noise
    assert len(noise) == 16 * RATE
    for samples, mask, start, stop in (
        (train, ~train.is_validation, 0, 1600),
        (train, train.is_validation, 1600, 1800),
        (test, True, 1800, 2000),
    ):
        clips = samples.take(np.flatnonzero((samples.targets == 0) & mask)).inputs
        assert clips
        for clip in clips:
            first_index = round(clip[0, 0] * (RATE - 1) / (clip[-1, 0] - clip[0, 0]))
            assert start <= first_index <= stop - RATE


def test_keywords_merge_other_words_in_both_splits(tmp_path):
    dataset = load_dataset(write_corpus(tmp_path), keywords=["yes", "no"])
    assert dataset.train.labels == dataset.test.labels == ("_silence_", "_unknown_", "no", "yes")
    assert dataset.train.count_classes().tolist() == [6, 12, 6, 6]
    assert dataset.test.count_classes().tolist() == [2, 4, 2, 2]


def test_keywords_apply_to_plain_class_directories(tmp_path):
    write_corpus(tmp_path, "words")
    shutil.rmtree(tmp_path / "words" / "_background_noise_")
    assert load_dataset(tmp_path / "words", keywords=["yes"]).train.labels == ("_unknown_", "yes")
    with pytest.raises(SettingsError, match=r"--keywords names 'yse'.*'yes'"):
        load_dataset(tmp_path / "words", keywords=["yse", "no"])


def test_test_set_with_unknown_class_implies_the_keywords(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    for word, label in (("yes", "yes"), ("bed", "_unknown_")):
        (tmp_path / "test" / label).mkdir(parents=True)
        shutil.copy(corpus / word / "dd_nohash_0.wav", tmp_path / "test" / label)
    dataset = load_dataset(corpus, tmp_path / "test")
    assert dataset.train.labels == ("_silence_", "_unknown_", "yes")
    assert dataset.test.targets.tolist() == [1, 2]


def test_corpus_on_disk_equals_corpus_in_memory(tmp_path, monkeypatch):
    expected = load_dataset(write_corpus(tmp_path / "corpus")).train
    monkeypatch.setenv("HWRC_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("hwrc.data.storage.MAX_SERIES_BYTES_IN_MEMORY", 1000)
    actual = load_dataset(tmp_path / "corpus").train
    assert isinstance(actual.take([3, 1]).inputs, StoredSeries)
    np.testing.assert_array_equal(actual.inputs[:], expected.inputs, strict=True)
