from hwrc.program import Add, Builder, Multiply, Output, Range, SeriesInput
from hwrc.program.passes.liveness import (
    compute_value_lifetimes,
    find_required_values,
    sum_live_sizes,
)


def build_program_with_unused_value():
    builder = Builder(SeriesInput([0], [0], Range.signed(8)))
    square = builder.add(Multiply(), 0, 0)
    builder.add(Add(), 0, 0)
    builder.add(Add(), square, square)
    return builder.finish(Output([1], [0]))


def test_required_values_exclude_unused_nodes():
    assert find_required_values(build_program_with_unused_value()) == [1, 3]


def test_value_is_live_from_its_producer_to_its_last_consumer():
    lifetimes = compute_value_lifetimes(build_program_with_unused_value())
    assert lifetimes == {0: range(2), 1: range(3), 2: range(1, 2), 3: range(2, 3)}
    assert sum_live_sizes(lifetimes, {0: 1, 1: 10, 2: 100, 3: 1000}, 3) == [11, 111, 1010]
