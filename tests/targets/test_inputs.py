import numpy as np
import pytest

from hwrc.program import ImageInput, Range, SeriesInput
from hwrc.targets.inputs import (
    PATTERNS,
    generate_inputs,
    generate_raw_inputs,
    generate_verification_inputs,
)
from tests.conformance.cases import CASES

PORT = SeriesInput(np.array([3.0, -40.0]), np.array([2, -1]), Range.signed(8))


def test_verification_inputs_are_seeded_and_include_extremes_ties_and_clipping():
    (program,) = (case.program for case in CASES if case.name == "input-ties-and-clipping")
    raw = generate_verification_inputs(program)
    quantized = program.input.quantize(raw)
    assert (quantized.min(axis=(0, 1)) == -128).all()
    assert (quantized.max(axis=(0, 1)) == 127).all()
    assert program.input.count_clipped(raw)
    assert (raw[..., 0] * 2 % 1 == 0.5).any()
    np.testing.assert_array_equal(raw, generate_verification_inputs(program))
    assert not np.array_equal(raw, generate_verification_inputs(program, seed=1))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_raw_inputs_quantize_to_the_pattern_and_clip_only_if_requested(pattern):
    raw = generate_raw_inputs(PORT, [pattern], step_count=20)
    assert (raw.shape, raw.dtype) == ((1, 20, 2), np.float32)
    expected = np.rint(generate_inputs(PORT, [pattern], step_count=20)).clip(-128, 127)
    np.testing.assert_array_equal(PORT.quantize(raw), expected)
    assert bool(PORT.count_clipped(raw)) == (pattern == "clipped")


def test_raw_images_are_uint8_with_one_sample_per_pattern():
    raw = generate_raw_inputs(ImageInput(4, 5, 3), ["min", "max", "extremes"])
    assert (raw.shape, raw.dtype) == ((3, 4, 5, 3), np.uint8)
    assert [np.unique(image).tolist() for image in raw] == [[0], [255], [0, 255]]
