"""The rounding rules and tables, against Python's exact fractions, whose `round` ties to even."""

from fractions import Fraction

import numpy as np
import pytest

from hwrc.program import Range, SeriesInput, Table
from hwrc.program.formats import MAX_SHIFT, divide_half_even, get_packed_bit_width, shift_half_even

NEAR_POWERS = [
    sign * ((odd << power) + step)
    for sign in (1, -1)
    for odd in (1, 3, 5)
    for power in range(59)
    for step in (-1, 0, 1)
] + [1 << 61, -(1 << 61)]


def test_ties_round_to_even():
    halves = np.array([-5, -3, -1, 1, 3, 5, 7])
    assert shift_half_even(halves, 1).tolist() == [-2, -2, 0, 0, 2, 2, 4]
    assert divide_half_even(3 * halves, 6).tolist() == [-2, -2, 0, 0, 2, 2, 4]


def test_shift_half_even_matches_fractions():
    for shift in range(MAX_SHIFT + 1):
        expected = [round(Fraction(value, 1 << shift)) for value in NEAR_POWERS]
        assert shift_half_even(np.array(NEAR_POWERS), shift).tolist() == expected


def test_negative_shift_multiplies():
    assert shift_half_even(np.array([-3, 5, 6]), np.array([-4, 0, 2])).tolist() == [-48, 5, 2]


@pytest.mark.parametrize("divisor", [1, 2, 3, 6, 49, 1 << 22, (1 << 31) - 1])
def test_divide_half_even_matches_fractions(divisor):
    values = [*NEAR_POWERS, *range(-100, 100)]
    expected = [round(Fraction(value, divisor)) for value in values]
    assert divide_half_even(np.array(values), divisor).tolist() == expected


def test_table_interpolation_rounds_the_increment():
    table = Table(np.array([1, 3, -3]), low=-4, shift=2)
    assert table.domain == Range(-4, 3)
    assert table(np.arange(-4, 4)).tolist() == [1, 1, 2, 3, 3, 1, 0, -1]


def test_table_from_function_approximates_tanh():
    def tanh(x):
        return 32767 * np.tanh(x / 8192)

    table = Table.from_function(tanh, Range.signed(16), Range.signed(16), index_bits=10)
    x = np.arange(-32768, 32768)
    assert table.values.size == 1025
    assert np.abs(table(x) - tanh(x)).max() < 1.25


def test_input_is_scaled_rounded_and_saturated():
    port = SeriesInput(np.array([10.0]), np.array([1]), Range.signed(4))
    raw = np.array([10.25, 10.75, 9.75, 8.75, 13.5, 13.75, -3e38, 3e38]).reshape(1, -1, 1)
    assert port.quantize(raw).ravel().tolist() == [0, 2, 0, -2, 7, 7, -8, 7]
    assert port.count_clipped(raw) == 3


@pytest.mark.parametrize(
    ("low", "high", "bits", "dtype"),
    [
        (0, 0, 1, "uint8"),
        (0, 255, 8, "uint8"),
        (-1, 0, 1, "int8"),
        (-128, 127, 8, "int8"),
        (-128, 128, 9, "int16"),
        (0, 65535, 16, "int32"),
        (-(1 << 31) - 1, 0, 33, "int64"),
    ],
)
def test_range_reports_bit_width_and_dtype(low, high, bits, dtype):
    assert (Range(low, high).bits, Range(low, high).dtype) == (bits, dtype)


@pytest.mark.parametrize(("values", "bits"), [([-2, 1], 2), ([2], 4), ([-8, 7], 4), ([128], 16)])
def test_packed_bit_width_is_narrowest_signed_width(values, bits):
    assert get_packed_bit_width(np.array(values)) == bits
