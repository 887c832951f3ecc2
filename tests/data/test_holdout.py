"""Evaluation recovers the holdout and excludes the training samples."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hwrc.data import load_dataset, load_test
from hwrc.data.duplicates.fingerprints import add_adaptation_fingerprints
from hwrc.errors import DataError, ModelFileError
from tests.data.duplicates.helpers import draw_photo
from tests.data.helpers import (
    CSV_LINES,
    RNG,
    assert_samples_equal,
    create_ports,
    write_numbered_images,
)


def load_model_test(data, dataset, **options):
    return load_test(
        data, *create_ports(dataset.train), origin=json.loads(json.dumps(dataset.origin)), **options
    )


@pytest.mark.parametrize(
    "options", [{"target": ["y"]}, {"target": ["y"], "horizon": 3}, {"horizon": 2}]
)
def test_load_test_recovers_holdout_from_renamed_file(options, write_file):
    dataset = load_dataset(write_file("x.csv", "".join(CSV_LINES)), seed=7, **options)
    assert_samples_equal(
        load_model_test(write_file("copy.tsv", "".join(CSV_LINES).replace(",", "\t")), dataset),
        dataset.test,
    )


def test_load_test_includes_rows_appended_after_training(write_file):
    dataset = load_dataset(write_file("x.csv", "".join(CSV_LINES[:101])), target=["y"])
    samples = load_model_test(write_file("x.csv", "".join(CSV_LINES)), dataset)
    assert len(samples.inputs[0]) - samples.warmup_steps == 70


def test_load_test_returns_all_other_data_and_rejects_training_data(write_file, read_log):
    train = write_file("train.csv", "".join(CSV_LINES[:101]))
    test = write_file("other.csv", "".join(CSV_LINES[:1] + CSV_LINES[101:]))
    assert len(load_model_test(test, load_dataset(train, target=["y"])).inputs[0]) == 50
    dataset = load_dataset(train, test, target=["y"])
    assert_samples_equal(load_model_test(test, dataset), dataset.test)
    assert "Warning" not in read_log()
    with pytest.raises(DataError, match=r"model's training data.*--include-training"):
        load_model_test(train, dataset)
    assert len(load_model_test(train, dataset, include_training=True).inputs[0]) == 100


def test_load_test_recovers_holdout_from_modified_directory(tmp_path):
    dataset = load_dataset(write_numbered_images(tmp_path / "photos", {"a": 10, "b": 10}), seed=7)
    assert_samples_equal(load_model_test(tmp_path / "photos", dataset), dataset.test)
    # Decoding this training file would raise an error.
    Path(dataset.train.sources[0]).write_text("corrupt")
    Path(dataset.test.sources[0]).unlink()
    write_numbered_images(tmp_path / "photos", {"c": 3}, start=50)
    renamed = (tmp_path / "photos").rename(tmp_path / "renamed")
    assert_samples_equal(load_model_test(renamed, dataset), dataset.test.take([1, 2, 3]))


def test_load_test_returns_all_of_different_directory_except_training_files(tmp_path):
    dataset = load_dataset(
        write_numbered_images(tmp_path / "monday" / "photos", {"a": 10, "b": 10})
    )
    other = write_numbered_images(tmp_path / "friday" / "photos", {"a": 10, "b": 10}, start=50)
    shutil.copy(dataset.test.sources[0], other / "a")
    shutil.copy(dataset.train.sources[0], other / "a" / "renamed.png")
    samples = load_model_test(other, dataset)
    assert (len(samples), samples.excluded_count) == (21, 1)


def test_load_test_recovers_holdout_from_reencoded_images(tmp_path):
    dataset = load_dataset(write_numbered_images(tmp_path, {"a": 10, "b": 10}))
    for path in list(tmp_path.rglob("*.png")):
        Image.open(path).copy().save(path, "BMP")
    assert_samples_equal(load_model_test(tmp_path, dataset), dataset.test)


def test_load_test_recovers_holdout_after_recordings_are_added(write_file, tmp_path):
    for i in range(11):
        if i == 10:
            dataset = load_dataset(tmp_path, target=["y"])
        write_file(f"{i}.csv", "".join(CSV_LINES[:1] + CSV_LINES[1 + 12 * i : 13 + 12 * i]))
    assert load_model_test(tmp_path, dataset).sources == dataset.test.sources


def test_log_sorted_by_class_holds_out_end_of_each_class(write_csv):
    log = pd.DataFrame({"a": RNG.normal(size=900), "y": np.repeat(["run", "sit", "walk"], 300)})
    dataset = load_dataset(path := write_csv(log), target="y")
    assert dataset.train.count_classes().tolist() == [240] * 3
    assert dataset.test.count_classes().tolist() == [60] * 3
    assert_samples_equal(
        load_test(path, *create_ports(dataset.train), origin=dataset.origin), dataset.test
    )
    extended_path = write_csv(pd.concat([log, log[:50]]), "grown.csv")
    samples = load_test(extended_path, *create_ports(dataset.train), origin=dataset.origin)
    assert samples.count_classes().tolist() == [110, 60, 60]


@pytest.mark.parametrize("length", [5, 60])
def test_load_test_excludes_training_rows_after_shuffle_and_append(length, write_csv, read_log):
    rng = np.random.default_rng(0)
    rows = (
        pd.DataFrame(rng.normal(size=(101, length)))
        .add_prefix("v")
        .assign(y=["a", "b"] * 50 + ["a"])
    )
    dataset = load_dataset(write_csv(rows[:100]), target="y", rows="samples")
    samples = load_model_test(write_csv(rows.sample(frac=1, random_state=0), "new.csv"), dataset)
    expected = [*dataset.test.inputs, rows.iloc[100, :-1].to_numpy(np.float32)]
    assert {x.tobytes() for x in samples.inputs} == {x.tobytes() for x in expected}
    assert samples.excluded_count == 80
    assert "Leaving out 80 samples" in read_log()


def test_load_test_excludes_training_samples_from_test_split_of_data(tmp_path):
    write_numbered_images(tmp_path / "train", {"a": 5, "b": 5})
    write_numbered_images(tmp_path / "test", {"a": 5, "b": 5}, start=20)
    dataset = load_dataset(tmp_path / "test", tmp_path / "train")
    with pytest.raises(DataError, match="the model's training data"):
        load_model_test(tmp_path, dataset)
    write_numbered_images(tmp_path / "test", {"a": 2}, start=40)
    samples = load_model_test(tmp_path, dataset)
    assert (len(samples), samples.excluded_count) == (2, 10)


@pytest.mark.parametrize("length", [5, 24, 60])
def test_load_test_excludes_training_rows_saved_with_fewer_digits(length, write_csv):
    values = np.random.default_rng(0).normal(size=(100, length))
    rows = pd.DataFrame(values).add_prefix("v").assign(y=["a", "b"] * 50)
    dataset = load_dataset(write_csv(rows), target="y", rows="samples")
    samples = load_model_test(write_csv(rows.round(2), "rounded.csv"), dataset)
    np.testing.assert_allclose(samples.inputs, dataset.test.inputs, atol=0.006)


def test_load_test_excludes_resized_and_recompressed_training_photos(tmp_path):
    for index in range(50):
        for directory, size in [("photos", 64), ("edited", 48)][index >= 40 :]:
            path = tmp_path / directory / "ab"[index % 2] / f"{directory}{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            draw_photo(index).resize((size, size)).save(path, quality=size + 25)
    dataset = load_dataset(tmp_path / "photos", image_size=(32, 32))

    def get_numbers(samples):
        return {int(Path(source).stem[6:]) for source in samples.sources}

    samples = load_model_test(tmp_path / "edited", dataset)
    assert get_numbers(samples) == get_numbers(dataset.test) | set(range(40, 50))
    assert samples.excluded_count == 32


@pytest.mark.parametrize(
    "edit_log",
    [
        lambda log: log[333:],
        lambda log: log.drop(range(700, 750)),
        lambda log: log.round(2),
        lambda log: pd.concat([log[1600:], log[:900]]),
    ],
    ids=["start removed", "rows deleted", "rounded", "reordered"],
)
def test_load_test_scores_only_held_out_steps_of_edited_log(edit_log, write_csv):
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=["a", "b", "y"])
    dataset = load_dataset(write_csv(log), target="y")
    samples = load_model_test(write_csv(edit_log(log), "edited.csv"), dataset)
    (targets,) = samples.targets
    scored = targets[samples.warmup_steps :, 0]
    assert 340 <= len(scored) <= 400
    distances = np.abs(scored[:, None] - log.y.to_numpy()[1600:]).min(1)
    assert distances.max() < 6e-3
    assert samples.excluded_count >= len(edit_log(log)) - 400


def test_load_test_recovers_holdout_of_file_without_fingerprints(write_csv):
    rows = pd.DataFrame(RNG.normal(size=(40, 6))).add_prefix("v").assign(y=["a", "b"] * 20)
    dataset = load_dataset(path := write_csv(rows), target="y", rows="samples")
    del dataset.origin["fingerprints"]
    assert_samples_equal(load_model_test(path, dataset), dataset.test)
    dataset.origin["fingerprints"] = {"radius": 3, "hashes": "AAA"}
    with pytest.raises(ModelFileError, match="fingerprints is malformed"):
        load_model_test(path, dataset)


def test_load_test_excludes_held_out_samples_that_model_adapted_on(write_csv):
    rows = pd.DataFrame(RNG.normal(size=(50, 40))).add_prefix("v").assign(y=["a", "b"] * 25)
    dataset = load_dataset(path := write_csv(rows), target="y", rows="samples")
    origin = dataset.origin
    for inputs in (dataset.test.inputs[:2], dataset.test.inputs[2:3]):
        origin = add_adaptation_fingerprints(origin, inputs, has_step_targets=False)
    samples = load_model_test(path, replace(dataset, origin=origin))
    assert_samples_equal(samples, dataset.test.take(range(3, 10)))
    assert samples.excluded_count == 43


def test_load_test_excludes_steps_that_model_adapted_on(write_csv):
    log = pd.DataFrame(RNG.normal(size=(2000, 3)), columns=["a", "b", "y"])
    dataset = load_dataset(path := write_csv(log), target="y")
    inputs = [log.to_numpy(np.float32)[1600:1750, :2]]
    origin = add_adaptation_fingerprints(dataset.origin, inputs, has_step_targets=True)
    samples = load_model_test(path, replace(dataset, origin=origin))
    np.testing.assert_allclose(
        samples.targets[0][samples.warmup_steps :, 0], log.y[1750:], atol=1e-5
    )
    assert samples.excluded_count == 1750
