"""Placing buffers in one memory area, so that those with disjoint lifetimes share addresses."""

from collections.abc import Iterable
from typing import NamedTuple


class AllocationRequest(NamedTuple):
    """A buffer to place. `size` and `alignment` are in one unit, such as bytes or words."""

    size: int
    lifetime: range
    alignment: int = 1


def allocate_first_fit(requests: Iterable[AllocationRequest]) -> list[int]:
    """Return, for each of `requests` in turn, the lowest offset that is free for its lifetime."""
    allocated: list[tuple[int, AllocationRequest]] = []
    for request in requests:
        offset, lifetime = 0, request.lifetime
        for other_offset, other in sorted(allocated, key=lambda item: item[0]):
            overlaps = lifetime.start < other.lifetime.stop and other.lifetime.start < lifetime.stop
            if overlaps and other_offset < offset + request.size:
                end = other_offset + other.size
                offset = max(offset, end + -end % request.alignment)
        allocated.append((offset, request))
    return [offset for offset, _ in allocated]
