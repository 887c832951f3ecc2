import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hwrc
from hwrc.data.samples import Samples
from hwrc.errors import DataError, UnsupportedModelError
from hwrc.inference import ClippedInputWarning, Model
from tests.cli.models import (
    build_brightness_classifier,
    build_leaky_integrator,
    make_half_bright_image,
    write_input_files,
)
from tests.training.calibration.models import build_windowed_file

SERIES = np.random.default_rng(0).normal(size=(30, 2)).astype(np.float32)


def test_predict_accepts_single_image_and_batches():
    model, images = (
        Model(build_brightness_classifier()),
        [make_half_bright_image(side) for side in (0, 1, 1, 0)],
    )
    assert model.predict(images[1]) == model.predict(images[1][..., None]) == "right"
    # Four images of 4 × 4 must not be interpreted as one 4 × 4 × 4 image.
    for batch in (images, np.array(images), np.array(images)[..., None]):
        assert model.predict(batch).tolist() == ["left", "right", "right", "left"]
    assert model.integers(images[0]).tolist() == [1600, 0]
    with pytest.raises(DataError, match="4, 4, 1"):
        model.predict(np.zeros((5, 5), np.uint8))


def test_predict_accepts_one_channel_series_without_channel_axis():
    model = Model(build_leaky_integrator(("a",)))
    assert model.predict([4, 0, 0]).tolist() == [[4], [2], [1]]
    assert model.predict(np.array([[4], [0], [0]])).tolist() == [[4], [2], [1]]
    assert model.predict(np.array([[4, 0], [8, 0]])).tolist() == [[[4], [2]], [[8], [4]]]
    assert [y.tolist() for y in model.predict([[4], [8, 0]])] == [[[4]], [[8], [4]]]


def test_batch_of_unequal_lengths_equals_individual_results():
    model, series = (
        Model(build_leaky_integrator(labels=("x", "y"))),
        [SERIES[:7], SERIES, SERIES[3:10]],
    )
    assert np.array_equal(model.integers(series), [model.integers(x) for x in series])
    assert model.predict(series).shape == (3,)


def test_predict_and_stream_match_data_frame_columns_by_name():
    model = Model(build_leaky_integrator())
    frame = pd.DataFrame({"note": "text", "b": SERIES[:, 1], "a": SERIES[:, 0]})
    assert np.array_equal(model.predict(frame), model.predict(SERIES))
    assert np.array_equal(model.stream(frame)[0], model.predict(SERIES))
    with pytest.raises(DataError, match="'a'"):
        model.predict(frame[["b"]])


def test_predict_and_stream_match_mapping_keys_by_name():
    model, columns = Model(build_leaky_integrator()), {"b": SERIES[:, 1], "a": SERIES[:, 0]}
    expected = model.predict(SERIES)
    assert np.array_equal(model.predict(columns), expected)
    for step in (pd.DataFrame(columns).iloc[0], {"b": SERIES[0, 1], "a": SERIES[0, 0]}):
        assert np.array_equal(model.stream(step)[0], expected[:1])


def test_predict_accepts_file_and_directory_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input_files()
    model = Model(build_brightness_classifier())
    assert model.predict("images/left/3.png") == "right"
    assert model.predict("images/right").tolist() == ["right"]
    assert model.predict([Path("images/left/1.png"), "images/right"]).tolist() == ["left", "right"]
    assert Model(build_leaky_integrator()).predict("steps.csv").tolist() == [
        [1, 2],
        [0.5, 1],
        [0.25, 0.5],
    ]


@pytest.mark.parametrize("size", [1, 7, 30])
def test_stream_in_chunks_equals_predict(size):
    model, state, chunk_scores = Model(build_leaky_integrator()), None, []
    for start in range(0, len(SERIES), size):
        scores, state = model.stream(SERIES[start : start + size], state)
        chunk_scores.append(scores)
    assert np.array_equal(np.concatenate(chunk_scores), model.predict(SERIES))


def test_stream_does_not_mutate_or_retain_state():
    model = Model(build_leaky_integrator())
    _, state = model.stream(SERIES)
    assert np.array_equal(model.stream([1, 2], state)[0], model.stream([1, 2], state)[0])
    assert model.stream([1, 2])[0].tolist() == [[1, 2]]


def test_generate_feeds_back_forecasts_and_rejects_other_models():
    assert Model(build_leaky_integrator(("a",))).generate([4], 3).tolist() == [[4], [6], [9]]
    for file in (build_brightness_classifier(), build_leaky_integrator(labels=("x", "y"))):
        with pytest.raises(UnsupportedModelError, match="one step ahead"):
            Model(file).generate(SERIES, 3)


def test_predict_reports_wrong_shape_nan_and_clipping():
    model = Model(build_leaky_integrator())
    with pytest.raises(DataError, match=r"\[time, 2\], not \[2, 30\]"):
        model.predict(SERIES.T)
    with pytest.raises(DataError, match="row 1, column 0"):
        model.predict([[1, 2], [np.nan, 0]])
    with pytest.warns(ClippedInputWarning, match="1 input value"):
        model.predict([[1e6, 0]])


def test_integers_are_equal_on_all_engines_and_copies(tmp_path):
    model = Model(build_leaky_integrator())
    expected = model.integers(SERIES)
    model.save(tmp_path / "m.hwrc")
    model.export(tmp_path / "m.onnx")
    loaded = [hwrc.load(tmp_path / name) for name in ("m.hwrc", "m.onnx")]
    for other in (
        *loaded,
        Model(build_leaky_integrator(), use_simulator=False),
        copy.deepcopy(model),
    ):
        assert np.array_equal(other.integers(SERIES), expected)


def test_predict_applies_palette_and_orientation_of_pillow_images(tmp_path):
    palette = Image.fromarray(make_half_bright_image(0) // 200).convert("P")
    palette.putpalette([200, 200, 200, 0, 0, 0])
    exif = Image.Exif()
    exif[0x0112] = 3
    palette.save(tmp_path / "a.png")
    Image.fromarray(make_half_bright_image(0)).resize((8, 8)).save(tmp_path / "b.png", exif=exif)
    model = Model(build_brightness_classifier())
    with Image.open(tmp_path / "a.png") as a, Image.open(tmp_path / "b.png") as b:
        assert model.predict(a) == "right"
        assert model.predict([a, b]).tolist() == ["right", "right"]


def test_predict_warns_when_all_pixels_are_0_or_1():
    with pytest.warns(hwrc.DataWarning, match="0 or 1 out of 255"):
        Model(build_brightness_classifier()).predict(make_half_bright_image(0) // 200)


def test_evaluate_rejects_class_targets_for_regression_model():
    samples = Samples([SERIES], [np.arange(len(SERIES)) % 2], ("x", "y"))
    with pytest.raises(DataError, match="targets are classes, but the model predicts values"):
        Model(build_leaky_integrator()).evaluate(samples)


def test_recorded_offsets_are_applied_in_float64():
    origin = {"input_offsets": [1e12, 0], "target_offsets": [0, 1e12]}
    model = Model(replace(build_leaky_integrator(), settings={"data": origin}))
    series, expected = [[1e12 + 1, 2], [1e12, 0]], [[1, 1e12 + 2], [0.5, 1e12 + 1]]
    assert model.predict(series).tolist() == model.stream(series)[0].tolist() == expected
    assert model.scores(pd.DataFrame(series, columns=["a", "b"])).tolist() == expected
    assert [y.tolist() for y in model.predict([series, series[:1]])] == [expected, expected[:1]]


@pytest.mark.parametrize("method", ["predict", "scores"])
def test_windowed_model_rejects_series_shorter_than_its_first_decision(method):
    file = replace(build_windowed_file(), settings={"input_steps": [12, 0], "hop": 2})
    function = getattr(Model(file, use_simulator=False), method)
    with pytest.raises(DataError, match="at least 12"):
        function(np.zeros((8, 4)))
    assert len(function(np.zeros((8, 4)), continuous=True)) == 4
