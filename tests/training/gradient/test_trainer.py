from dataclasses import replace

import numpy as np
import pytest
import torch

from hwrc.data import storage
from hwrc.errors import TrainingError
from hwrc.training.gradient.recipe import choose_image_recipe
from hwrc.training.gradient.trainer import GradientTrainer
from tests.models.images import (
    TINY_SETTINGS,
    compute_test_integers,
    fit_image_model,
    generate_ramps,
    generate_stripes,
)


@pytest.mark.parametrize("completed_epochs", [2, 3, 4])
def test_resumed_run_equals_uninterrupted_run(completed_epochs, tmp_path, monkeypatch):
    expected = fit_image_model(generate_stripes()).file
    train_epoch, started_epochs = GradientTrainer._train_epoch, []

    def train_or_interrupt(self, *arguments):
        started_epochs.append(len(self.curve))
        if len(started_epochs) == completed_epochs + 1:
            raise KeyboardInterrupt
        return train_epoch(self, *arguments)

    monkeypatch.setattr(GradientTrainer, "_train_epoch", train_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_image_model(generate_stripes(), checkpoint=tmp_path / "checkpoint")
    resumed = fit_image_model(generate_stripes(), checkpoint=tmp_path / "checkpoint").file

    assert started_epochs == sorted([*range(5), completed_epochs])
    np.testing.assert_array_equal(compute_test_integers(resumed), compute_test_integers(expected))
    np.testing.assert_equal(dict(resumed.float_weights), dict(expected.float_weights))


@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.5, 1])
def test_truncated_or_mismatched_checkpoint_raises_training_error(kept_fraction, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    fit_image_model(generate_stripes(32), replace(TINY_SETTINGS, units=8), checkpoint=checkpoint)
    content = checkpoint.read_bytes()
    checkpoint.write_bytes(content[: int(len(content) * kept_fraction)])
    with pytest.raises(TrainingError, match=r"checkpoint: .* delete it"):
        fit_image_model(generate_stripes(32), checkpoint=checkpoint)


def test_divergence_raises_training_error():
    with pytest.raises(TrainingError, match=r"diverged in float epoch .* learning rate below"):
        fit_image_model(generate_stripes(), replace(TINY_SETTINGS, learning_rate=1e6))


def test_model_file_stores_the_curve_with_validation_accuracy():
    file = fit_image_model(generate_stripes(), replace(TINY_SETTINGS, validation=0.25)).file
    curve = file.scores["curve"]
    assert [record["phase"] for record in curve] == ["float"] * 3 + ["quantized"] * 2
    assert curve[-1]["loss"] < curve[0]["loss"]
    assert curve[-1]["validation_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("generate", "expected"), [(generate_stripes, True), (generate_ramps, False)]
)
def test_flip_is_enabled_only_if_mirroring_preserves_the_class(generate, expected):
    assert fit_image_model(generate(384)).file.settings["flip"] is expected


def test_images_on_disk_give_the_same_model_as_images_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("HWRC_DATA", str(tmp_path))
    monkeypatch.setattr(storage, "MAX_IMAGE_BYTES_IN_MEMORY", 0)
    monkeypatch.delattr(storage.StoredImages, "__array__")
    train, settings = generate_stripes(48), replace(TINY_SETTINGS, epochs=2, validation=0.25)
    stored = replace(train, inputs=storage.collect_images(train.inputs, 48, (8, 8, 1)))
    files = [fit_image_model(samples, settings).file for samples in (train, stored)]
    np.testing.assert_array_equal(*map(compute_test_integers, files))


def test_validation_scores_are_the_integer_scores_of_held_out_images():
    result = fit_image_model(generate_stripes(), replace(TINY_SETTINGS, validation=0.25))
    validation, program = result.validation, result.file.program
    assert len(validation.targets) == 24
    expected = program.output.dequantize(program.reference(validation.samples.inputs))
    np.testing.assert_allclose(validation.scores, expected, rtol=1e-6)


def test_max_class_size_limits_epochs_and_norm_statistics():
    samples = replace(generate_stripes(), targets=(np.arange(96) >= 8).astype(np.int64))
    recipe = replace(choose_image_recipe(samples, TINY_SETTINGS, 0.02), max_class_size=24)
    trainer = GradientTrainer(torch.nn.Linear(1, 1), samples, recipe)
    for indices in (trainer.sample_indices(96), trainer._draw_epoch_batches()[0].ravel()):
        assert np.bincount(samples.targets[indices]).tolist() == [8, 24]
