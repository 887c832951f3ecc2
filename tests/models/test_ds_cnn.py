import numpy as np
import pytest
import soundfile

import hwrc
from hwrc.errors import DataError
from hwrc.jobs.train import train_and_save


def test_ds_cnn_learns_tones_and_scores_clips_of_any_length(tmp_path):
    rng = np.random.default_rng(0)

    def generate_clip(hertz, length):
        tone = np.sin(2 * np.pi * hertz * rng.uniform(0.9, 1.1) * np.arange(length) / 8000)
        return (0.2 * tone + rng.normal(0, 0.05, length)).astype(np.float32)

    for index in range(60):
        label, hertz = [("low", 300), ("high", 2000)][index % 2]
        (tmp_path / "clips" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(
            tmp_path / "clips" / label / f"{index}.wav", generate_clip(hertz, 2400), 8000
        )
    report = train_and_save(
        tmp_path / "clips", output=tmp_path / "m.onnx", model="ds-cnn", epochs=6, batch_size=8
    )
    assert report["float"] == report["integer"] == {"accuracy": 1}
    model = hwrc.load(report["path"])
    for length in (2000, 2400, 7001):
        clips = np.stack([generate_clip(hertz, length)[:, None] for hertz in (300, 2000)])
        assert model.predict(clips).tolist() == ["low", "high"]
    assert model.predict(np.zeros((2, 10, 1), np.float32)).shape == (2,)


def test_ds_cnn_rejects_series_that_are_not_audio(tmp_path):
    with pytest.raises(DataError, match="ds-cnn takes mono audio"):
        train_and_save("narma10", output=tmp_path / "m.onnx", model="ds-cnn")
