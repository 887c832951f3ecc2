from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from hwrc.program.passes.allocation import AllocationRequest, allocate_first_fit

REQUESTS = st.builds(
    lambda size, start, length, alignment: AllocationRequest(
        size, range(start, start + length), alignment
    ),
    st.integers(1, 9),
    st.integers(0, 5),
    st.integers(1, 4),
    st.sampled_from([1, 4, 8]),
)


def test_first_fit_reuses_the_lowest_free_offset():
    requests = [
        AllocationRequest(6, range(2)),
        AllocationRequest(4, range(1, 4), alignment=4),
        AllocationRequest(8, range(2, 4)),
        AllocationRequest(1, range(3, 4)),
    ]
    assert allocate_first_fit(requests) == [0, 8, 0, 12]


@given(st.lists(REQUESTS, min_size=2, max_size=10))
def test_simultaneously_live_buffers_are_aligned_and_disjoint(requests):
    allocations = list(zip(allocate_first_fit(requests), requests, strict=True))
    assert all(offset % request.alignment == 0 for offset, request in allocations)
    occupied = [
        {(step, offset + i) for step in request.lifetime for i in range(request.size)}
        for offset, request in allocations
    ]
    assert all(a.isdisjoint(b) for a, b in combinations(occupied, 2))
