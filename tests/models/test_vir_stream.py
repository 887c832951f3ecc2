from dataclasses import replace

import numpy as np
import pytest
import torch

from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.models.vir_stream import ViRStreamSpec, build_stream_layers
from hwrc.nn.quantizers import ActivationQuantizer
from hwrc.nn.windows import SlidingSum, WindowTrainingModule
from hwrc.program import ModelFile
from hwrc.settings.streams import StreamSettings
from hwrc.training.gradient.window_augmentation import SpectrogramAugmentation

SPEC = ViRStreamSpec()
SETTINGS = StreamSettings(units=8, epochs=10, quantized_epochs=1, batch_size=16, validation=0)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def generate_tones(count, seed=0):
    """Return 8 kHz clips of three pitches, from 0.2 to 0.35 seconds long."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    pitches = 0.2 * 3**labels * rng.uniform(0.9, 1.1, count)
    waves = [np.sin(pitch * np.arange(rng.integers(1600, 2800))) for pitch in pitches]
    clips = [(0.2 * x + rng.normal(0, 0.002, len(x))).astype(np.float32)[:, None] for x in waves]
    return Samples(clips, labels, ("low", "middle", "high"), sample_rate=8000, step_rate=8000)


def generate_log(seed):
    """Return a two-channel log at 50 Hz that alternates between rest and vibration."""
    labels = np.arange(1200) // 150 % 2
    noise = np.random.default_rng(seed).normal(size=(1200, 2))
    log = (noise * (0.1 + labels[:, None]) + 9.8).astype(np.float32)
    return Samples([log], [labels], ("rest", "vibration"), step_rate=50)


@pytest.mark.parametrize("device", DEVICES)
def test_audio_model_learns_and_its_saved_program_equals_the_module(device, tmp_path):
    result = SPEC.fit_model(
        generate_tones(60), replace(SETTINGS, epochs=16, validation=0.2), device
    )
    result.file.save(tmp_path / "model.hwrc")
    program, test = ModelFile.load(tmp_path / "model.hwrc").program, generate_tones(9, seed=1)
    assert program.window == (2560, 640)
    predictions = [program.reference(clip[None]).argmax() for clip in test.inputs]
    np.testing.assert_array_equal(predictions, test.targets)

    stream = np.concatenate(test.inputs)[None]
    np.testing.assert_array_equal(result.module.integers(stream), program.reference(stream))
    assert result.float_scores(stream).shape == (1, stream.shape[1] // 640, 3)
    state, raw = {}, torch.from_numpy(stream).to(device)
    chunk_scores = [result.module(chunk, state) for chunk in raw.tensor_split([100, 5000], 1)]
    assert torch.equal(chunk_scores[-1], result.module(raw))
    validation = result.validation
    assert np.mean(validation.scores.argmax(1) == validation.targets) > 0.9


def test_labelled_log_is_cut_into_windows_of_the_requested_duration():
    settings = replace(SETTINGS, window="0.64s", hop=8, epochs=4)
    result, test = SPEC.fit_model(generate_log(0), settings, "cpu"), generate_log(1)
    program = result.file.program
    assert program.window == (32, 8)
    assert (result.file.settings["window"], result.file.settings["hop"]) == (32, 8)
    decisions = replace(program, nodes=program.nodes[:-1]).reference(test.inputs[0][None])[0]
    assert np.mean(decisions.argmax(1) == test.targets[0][7::8]) > 0.85


@pytest.mark.parametrize(
    ("clip_count", "sample_rate", "expected"),
    [(1200, 8000, True), (300, 8000, False), (1200, 0, False)],
)
def test_is_the_default_only_for_audio_with_enough_clips(clip_count, sample_rate, expected):
    clips, labels = generate_tones(1).inputs * clip_count, np.arange(clip_count) % 2
    samples = Samples(clips, labels, ("a", "b"), sample_rate=sample_rate)
    assert SPEC.is_default_for(samples) is expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be positive"),
        ({"window": "0.2s", "hop": "1s"}, "hop=1s must not exceed"),
        ({"window": "100s"}, "window=100s exceeds the limit"),
    ],
)
def test_invalid_window_raises_settings_error(options, message):
    with pytest.raises(SettingsError, match=message):
        SPEC.fit_model(generate_tones(6), replace(SETTINGS, **options), "cpu")


def test_regression_data_raises_data_error():
    samples = replace(generate_tones(6), targets=np.zeros((6, 1), np.float32), labels=())
    with pytest.raises(DataError, match="two classes or more"):
        SPEC.fit_model(samples, SETTINGS, "cpu")


def test_clips_shorter_than_one_hop_are_rejected_and_default_to_esn():
    clips, labels = [generate_tones(1).inputs[0][:240]] * 1200, np.arange(1200) % 2
    samples = Samples(clips, labels, ("a", "b"), sample_rate=8000, step_rate=8000)
    assert not SPEC.is_default_for(samples)
    with pytest.raises(DataError, match=r"has 240 steps, .* hop=640"):
        SPEC.fit_model(samples, SETTINGS, "cpu")


def test_training_step_stays_on_the_module_device_without_synchronizing():
    """The `meta` device rejects CPU operands, and any read of a value, as a CUDA graph does."""
    body, head = build_stream_layers(32, 3, SETTINGS)
    pool = SlidingSum(4, 1, ActivationQuantizer(has_relu=True))
    module = WindowTrainingModule(body, pool, head, stride=4, fraction_bits=5).to("meta")
    augmentation = SpectrogramAugmentation(16, torch.zeros(50, 32), 0.75, simulates_speakers=True)
    inputs, parameters = torch.zeros(4, 20, 33, device="meta"), torch.zeros(4, 14, device="meta")
    module(augmentation.transform_batch(inputs, parameters)).sum().backward()
    assert all(p.grad.is_meta for p in module.parameters() if p.requires_grad)
