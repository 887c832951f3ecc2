"""Which values a program needs, and during which steps a value or a buffer is live."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from hwrc.program.graph import Program

Key = TypeVar("Key", bound=Hashable)


def find_required_values(program: Program) -> list[int]:
    """Return the result and every value that it depends on, in order, without the input."""
    required = {len(program.nodes)}
    for value, node in reversed(list(enumerate(program.nodes, 1))):
        if value in required:
            required.update(node.inputs)
    return sorted(required - {0})


def compute_lifetimes(accesses: Iterable[Iterable[Key]]) -> dict[Key, range]:
    """Return the steps from each key's first access to its last, in order of first access.

    `accesses` holds, for each step of a schedule, the keys that the step reads or writes.
    """
    lifetimes: dict[Key, range] = {}
    for step, keys in enumerate(accesses):
        for key in keys:
            lifetimes[key] = range(lifetimes[key].start if key in lifetimes else step, step + 1)
    return lifetimes


def compute_value_lifetimes(program: Program) -> dict[int, range]:
    """Return the indices of the nodes during which each value of `program` is live."""
    return compute_lifetimes((*node.inputs, value) for value, node in enumerate(program.nodes, 1))


def sum_live_sizes(
    lifetimes: Mapping[Key, range], sizes: Mapping[Key, int], step_count: int
) -> list[int]:
    """Return, for each of `step_count` steps, the total size of the keys that are live then."""
    return [
        sum(sizes[key] for key, lifetime in lifetimes.items() if step in lifetime)
        for step in range(step_count)
    ]
