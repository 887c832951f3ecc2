from dataclasses import replace

import numpy as np
import pytest
import soundfile

from hwrc import Model
from hwrc.data.samples import Samples
from hwrc.errors import DataError
from hwrc.inference.continuous import evaluate_events
from hwrc.program import (
    Builder,
    Dense,
    Latest,
    MatMul,
    ModelFile,
    Output,
    Range,
    SeriesInput,
    SlidingPool,
)
from hwrc.tasks.streams import generate_streams, read_annotations
from hwrc.training.calibration import calibrate_result
from hwrc.training.result import TrainingResult

CLIPS = Samples(
    [np.full((20 + index, 1), 0.5 * (index % 2), np.float32) for index in range(6)],
    np.arange(6) % 2,
    ("_silence_", "loud"),
    sample_rate=100,
)


@pytest.fixture(scope="module")
def level_detector():
    """Return an audio model that detects 0.2 s with a mean above 0.25."""
    builder = Builder(SeriesInput(np.zeros(1), np.array([7]), Range.signed(8), sample_rate=100))
    sums = builder.add(SlidingPool("sum", 20, 5), 0)
    builder.add(Latest(), builder.add(MatMul(Dense([[0], [1]]), np.array([640, 0])), sums))
    file = ModelFile(builder.finish(Output.from_labels(CLIPS.labels, 1 / 640)))
    return Model(calibrate_result(TrainingResult(file, None, None), CLIPS).file)


def test_generate_streams_places_each_clip_at_its_interval():
    ((series, intervals, _),) = generate_streams(CLIPS, 10)
    assert sorted(end - start for start, end, _ in intervals) == list(range(20, 26))
    assert (intervals[1:, 0] >= intervals[:-1, 1]).all()
    assert all((series[start:end] == 0.5 * label).all() for start, end, label in intervals)


def test_generate_streams_makes_an_interval_of_each_run_of_step_labels():
    samples = replace(CLIPS.take([0]), targets=[np.repeat([1, 0, 1], [3, 15, 2])])
    ((_, intervals, warmup_steps),) = generate_streams(replace(samples, warmup_steps=4), 10)
    assert warmup_steps == 4
    assert intervals.tolist() == [[0, 3, 1], [3, 18, 0], [18, 20, 1]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1.5\t2\tturn on\n\\\t100.0\t900.0\n\n3\t3\tno\n"),
        ("a.csv", "\ufeffstart,end,label\n1.5, 2, turn on\n3,3,no\n"),
    ],
)
def test_read_annotations_accepts_audacity_and_csv(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    assert read_annotations(tmp_path / name, 5) == [(1.5, 2, "turn on"), (3, 3, "no")]


@pytest.mark.parametrize("row", ["1,yes", "a,b,yes", "2,1,yes", "1500,2500,yes", "nan,1,yes"])
def test_read_annotations_rejects_malformed_row(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"0,1,no\n{row}\n")
    with pytest.raises(DataError, match=r"a\.csv: line 2"):
        read_annotations(tmp_path / "a.csv", 5)


@pytest.mark.parametrize(("step_count", "expected"), [(40, (1, 1)), (100, (14 / 17, 17))])
def test_evaluate_scores_each_decision_only_on_long_audio(level_detector, step_count, expected):
    audio = np.full((step_count, 1), 0.5, np.float32)
    audio[80:] = 0
    result = level_detector.evaluate(replace(CLIPS, inputs=[audio], targets=np.array([1])))
    assert (result["accuracy"], result["scored"]) == expected


def test_evaluate_events_scores_annotated_audio(tmp_path, level_detector):
    audio = np.zeros(1000)
    audio[100:130] = audio[700:730] = 0.5
    soundfile.write(tmp_path / "a.wav", audio, 100)
    (tmp_path / "a.txt").write_text("1\t1.3\tloud\n4\t4.3\tloud\n7\t7.3\tdoor\n")
    result = evaluate_events(level_detector, tmp_path)
    assert result["classes"] == {
        "loud": {"labelled": 2, "detected": 1, "false_alarms": 1, "repeats": 0}
    }
    assert result["false_alarms_per_hour"] == pytest.approx(360)
    soundfile.write(tmp_path / "b.wav", audio, 100)
    with pytest.raises(DataError, match=r"b\.wav has no annotations"):
        evaluate_events(level_detector, tmp_path)
