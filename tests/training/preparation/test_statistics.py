from dataclasses import replace

import numpy as np

from hwrc.data.samples import Samples
from hwrc.training.preparation import statistics
from hwrc.training.preparation.statistics import InputStatistics, compute_channel_statistics
from tests.training.series import compute_score, fit_small_model, generate_waves


def generate_noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def test_statistics_are_independent_of_block_size_and_offset(monkeypatch):
    monkeypatch.setattr(statistics, "_BLOCK_VALUE_COUNT", 128)
    x = generate_noise(1000, 2) + np.float32([0, 1e5])
    channels = compute_channel_statistics(np.split(x, [1, 30, 700]))
    np.testing.assert_allclose(channels.mean, x.mean(0, np.float64))
    np.testing.assert_allclose(channels.std, x.std(0, np.float64))
    np.testing.assert_array_equal([channels.minimum, channels.maximum], [x.min(0), x.max(0)])


def test_outlier_is_excluded_unless_channel_is_otherwise_constant():
    x = generate_noise(1000, 2) * np.float32([1, 0])
    x[7] = 1e6
    channels = compute_channel_statistics([x])
    assert channels.outlier_counts.tolist() == [1, 0]
    assert channels.maximum.tolist() == [np.delete(x[:, 0], 7).max(), 1e6]


def test_input_full_scale_is_headroom_times_max_magnitude():
    x = generate_noise(1000, 1)
    inputs = InputStatistics(Samples([x]))
    for headroom, expected_headroom in [(None, 4), (1, 1), (64, 64)]:
        fraction = np.abs(inputs.build_input_port(16, headroom).quantize(x[None])).max() / 2**15
        assert 0.5 / expected_headroom < fraction <= 1 / expected_headroom


def test_low_amplitude_series_are_classified_in_wide_dynamic_range_data():
    def attenuate_most_series(samples):
        gains = np.where(np.arange(len(samples)) % 4, 1e-4, 1).astype(np.float32)
        return replace(samples, inputs=[x * g for x, g in zip(samples.inputs, gains, strict=True)])

    train = attenuate_most_series(generate_waves(120))
    assert InputStatistics(train).has_wide_dynamic_range
    assert not InputStatistics(generate_waves()).has_wide_dynamic_range
    assert (
        compute_score(
            fit_small_model(train, units=96).file, attenuate_most_series(generate_waves(seed=1))
        )
        > 0.85
    )
