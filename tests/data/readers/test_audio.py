"""Decoding and resampling audio files."""

import numpy as np
import pytest
import soundfile

from hwrc.data import load_dataset, load_inputs
from hwrc.data.readers.audio import read_audio
from hwrc.errors import DataError, LimitError
from tests.data.helpers import create_series_port


def generate_tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate)


@pytest.mark.parametrize(
    ("rate", "subtype", "channels"),
    [(8000, "PCM_16", 1), (8000, "PCM_24", 2), (44100, "FLOAT", 2), (16000, "PCM_U8", 1)],
)
def test_every_wav_format_decodes_to_same_waveform(rate, subtype, channels, tmp_path):
    path = tmp_path / "x.WAV"
    soundfile.write(
        path, np.outer(generate_tone(rate), [1] if channels == 1 else [1.5, 0.5]), rate, subtype
    )
    (waveform,) = load_inputs([path], create_series_port(1, sample_rate=8000)).inputs
    assert (waveform.shape, waveform.dtype) == ((800, 1), np.float32)
    np.testing.assert_allclose(waveform[20:-20, 0], generate_tone(8000)[20:-20], atol=0.01)


def test_audio_is_resampled_to_most_common_rate(tmp_path):
    for i, rate in enumerate([48000, 16000, 16000, 16000]):
        (tmp_path / str(i % 2)).mkdir(exist_ok=True)
        soundfile.write(tmp_path / str(i % 2) / f"{i}.wav", generate_tone(rate) / (i + 1), rate)
    train = load_dataset(tmp_path).train
    assert (train.sample_rate, {len(waveform) for waveform in train.inputs}) == (16000, {1600})


@pytest.mark.parametrize(
    ("waveform", "rate", "message"),
    [
        ([], 8000, "no audio frames"),
        ([0, np.nan], 8000, "frame 1, channel 0 is nan"),
        ([0, 20000.0], 8000, "scale the samples to ±1"),
        ([0.0, 0.5], 0, "not trained on audio"),
    ],
)
def test_invalid_audio_is_rejected(waveform, rate, message, tmp_path):
    soundfile.write(tmp_path / "x.wav", np.array(waveform), 8000, "FLOAT")
    with pytest.raises(DataError, match=message):
        load_inputs([tmp_path / "x.wav"], create_series_port(1, sample_rate=rate))


@pytest.mark.parametrize(
    ("rate", "message"),
    [(1, "resampled from 1 Hz, contains 12 GB"), (2_000_003, "over 1,000,000 Hz")],
)
def test_audio_over_rate_or_size_limit_is_rejected(rate, message, tmp_path):
    soundfile.write(tmp_path / "x.wav", np.zeros(3000), rate)
    with pytest.raises(LimitError, match=message):
        load_inputs([tmp_path / "x.wav"], create_series_port(1, sample_rate=1_000_000))


NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 40_000)
AUDIO_FORMATS = {
    "a.wav": {},
    "rf64.wav": {"format": "RF64"},
    "a.aiff": {},
    "a.flac": {},
    "a.ogg": {},
    "a.opus": {"format": "OGG", "subtype": "OPUS"},
    "a.mp3": {},
}


@pytest.mark.parametrize("name", AUDIO_FORMATS)
def test_truncated_audio_is_rejected_in_every_format(name, tmp_path):
    path = tmp_path / name
    soundfile.write(path, NOISE, 16000, **AUDIO_FORMATS[name])
    content = path.read_bytes()
    assert len(read_audio(str(path))[0]) == len(NOISE)
    for size in (len(content) * 2 // 3, len(content) - 4):
        path.write_bytes(content[:size])
        with pytest.raises(DataError, match=f"{name}: the file is truncated"):
            read_audio(str(path))


@pytest.mark.parametrize("suffix", ["flac", "wav"])
def test_audio_written_to_a_pipe_is_read_to_its_end(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.tile(NOISE, 2), 16000)
    expected, content = read_audio(str(path))[0], bytearray(path.read_bytes())
    if suffix == "flac":  # STREAMINFO's sample count.
        content[22:26] = bytes(4)
    else:  # The sizes of the RIFF and data chunks.
        content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    np.testing.assert_array_equal(read_audio(str(path))[0], expected)
