import numpy as np
import pytest

from hwrc.data import Samples
from hwrc.data.duplicates.search import find_near_copies
from hwrc.data.splits import assign_folds, split_samples
from tests.data.duplicates.helpers import draw_photo, recompress

EDITS = {
    "recompressed": lambda image: recompress(image, 30),
    "resized": lambda image: image.resize((24, 24)),
    "shifted": lambda image: image.transform(image.size, 0, (1, 0, 4, 0, 1, 2), fillcolor="gray"),
    "darker": lambda image: image.point(lambda value: value // 2),
}


def create_samples(images, classes):
    pixels = np.stack([image.resize((32, 32)) for image in images])
    return Samples(pixels, np.asarray(classes), ("a", "b"))


@pytest.mark.parametrize("edit", EDITS)
def test_edited_photo_joins_cluster_of_its_original(edit):
    photos = [draw_photo(seed) for seed in range(300)]
    samples = create_samples([*photos, *map(EDITS[edit], photos[:20])], [0] * 320)
    assert find_near_copies(samples).tolist() == [*range(300), *range(20)]


def test_near_copies_stay_in_one_split_and_one_fold():
    originals = np.arange(160) // 4
    images = [recompress(draw_photo(seed), 50 + i % 4 * 10) for i, seed in enumerate(originals)]
    train, holdout, description = split_samples(create_samples(images, originals % 2), 0.2)
    assert "120 near copies stayed with the original, so the holdout has 8 distinct" in description
    assert set(train.groups).isdisjoint(holdout.groups)
    assert np.unique(holdout.groups, return_counts=True)[1].tolist() == [4] * 8
    assert (np.ptp(assign_folds(train, 5).reshape(-1, 4), axis=1) == 0).all()


def pan_camera(seed, frame_count):
    scene = draw_photo(seed, 128)
    return [scene.crop((x, 0, x + 96, 96)) for x in range(frame_count)]


def test_video_frames_form_one_cluster_per_video():
    frames = [frame for seed in range(6) for frame in pan_camera(seed, 30)]
    clusters = find_near_copies(create_samples(frames, [0] * 180))
    assert clusters.tolist() == np.repeat(np.arange(6) * 30, 30).tolist()


def test_one_video_per_class_holds_out_consecutive_frames_with_warning(read_log):
    samples = create_samples(pan_camera(0, 30) + pan_camera(1, 30), np.arange(60) // 30)
    holdout = split_samples(samples, 0.2).holdout
    indices = [next(i for i in range(60) if (samples.inputs[i] == x).all()) for x in holdout.inputs]
    assert (np.diff(np.reshape(indices, (2, 6))) == 1).all()
    assert "frames of one video" in read_log()


def test_overlapping_audio_clips_form_one_cluster_despite_gain_and_noise():
    rng = np.random.default_rng(0)
    hum = np.sin(np.arange(16000) / 20)
    clips = [
        rng.uniform(0.05, 0.1) * (recording[start : start + length] + rng.normal(0, 0.05, length))
        for recording in rng.normal(size=(5, 16000)) + 5 * hum
        for start, length in [(0, 8000), (3001, 7000), (7500, 8000)]
    ]
    inputs = [clip[:, None].astype(np.float32) for clip in clips]
    samples = Samples(inputs, np.zeros(15, np.int64), ("a", "b"), sample_rate=8000)
    assert find_near_copies(samples).tolist() == np.repeat(np.arange(5) * 3, 3).tolist()
