"""The log-mel front end against a float FFT, and its validation."""

import numpy as np
import pytest

from hwrc.errors import ProgramError, SettingsError
from hwrc.program import Range, TensorType
from hwrc.program.ops.spectrum import (
    DECIBELS_PER_STEP,
    TWIDDLE_BITS,
    WINDOW_BITS,
    LogSpectrum,
    compute_quarter_log2,
    design_log_mel,
)

SAMPLE_RATES = [4000, 8000, 12_000, 16_000, 44_100, 48_000, 192_000]


@pytest.mark.parametrize("sample_rate", SAMPLE_RATES)
@pytest.mark.parametrize("rms", [30, 3000, 1e6])
def test_levels_match_float_fft_within_one_and_a_half_steps(sample_rate, rms):
    _, op = design_log_mel(sample_rate)
    x = np.random.default_rng(0).normal(0, rms, (8, op.size)).clip(-32768, 32767).astype(np.int64)
    hann = np.hanning(op.size + 1)[:-1]
    energy = np.abs(np.fft.rfft(x * hann)[:, :-1]) ** 2 @ op.band_weights.T
    floor = (32768 * 10 ** (-90 / 20)) ** 2 * (hann**2).sum() * op.band_weights.sum(axis=1)
    expected = 10 * np.log10(1 + energy / floor) / DECIBELS_PER_STEP
    np.testing.assert_allclose(op.run_reference([x], {}), expected, atol=1.5)


def test_silence_is_zero_and_full_scale_tone_leaks_less_than_minus_75_db():
    frames, op = design_log_mel(16_000)
    assert (frames.length, frames.hop, op.floors.size) == (512, 320, 32)
    tone = np.rint(32767 * np.sin(2 * np.pi * op.edges[11] * np.arange(512) / 512)).astype(np.int64)
    silence, levels = op.run_reference([np.stack([0 * tone, tone])], {})
    assert not silence.any()
    assert levels.argmax() == 10
    assert (levels[10] - np.delete(levels, [9, 10, 11]).max()) * DECIBELS_PER_STEP > 75


def test_quarter_log2_steps_at_its_thresholds():
    x = np.array([16, 18, 19, 22, 23, 26, 27, 31, 32, 37, 38, (19 << 57) - 1, 19 << 57])
    assert compute_quarter_log2(x).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 228, 229]


def test_window_and_twiddles_are_far_from_ties_so_every_libm_rounds_them_alike():
    angles = 2 * np.pi * np.arange(8192) / 8192
    exact = np.ldexp([np.sin(angles / 2) ** 2, np.cos(angles)], [[WINDOW_BITS], [TWIDDLE_BITS]])
    assert np.abs(exact % 1 - 0.5).min() > 1e-7


@pytest.mark.parametrize(
    ("size", "edges", "floors", "message"),
    [
        (24, [1, 2, 3], [16], "size must be a power of two"),
        (16, [0, 2, 3], [16], "edges needs"),
        (16, [1, 2, 9], [16], "edges needs"),
        (16, [1, 2, 2], [16], "edges needs"),
        (16, [1], [], "edges needs"),
        (2048, [1, 2, 515], [16], "edges needs"),
        (16, [1, 2, 3], [15], "floors needs"),
        (16, [1, 2, 3], [16, 16], "floors needs"),
    ],
)
def test_invalid_fields_raise_program_error(size, edges, floors, message):
    with pytest.raises(ProgramError, match=message):
        LogSpectrum(size, np.array(edges), np.array(floors))


def test_input_wider_than_int16_raises_program_error():
    with pytest.raises(ProgramError, match="fit int16"):
        design_log_mel(16_000)[1].infer_type([TensorType((None, 512), Range.unsigned(16))])


def test_design_rejects_more_bands_than_bins():
    with pytest.raises(SettingsError, match=r"band_count=32 .* sample_rate=1000"):
        design_log_mel(1000)
