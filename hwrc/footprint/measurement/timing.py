"""Round-robin timing, so that a change in system load or clock speed affects all calls equally."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter

_WARMUP_CALLS = 3
_TIME_SLICE_SECONDS = 0.025
_MIN_ROUNDS = 5


def time_interleaved(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """Return the durations in seconds of each of `calls`, sampled for about `seconds` each.

    The calls alternate in short time slices. Each slice starts with an untimed call that refills
    the caches.
    """
    if not calls:
        return []
    warmup_seconds = (min(_time_call(call) for _ in range(_WARMUP_CALLS)) for call in calls)
    round_count = max(_MIN_ROUNDS, math.ceil(seconds / max(_TIME_SLICE_SECONDS, *warmup_seconds)))
    durations: list[list[float]] = [[] for _ in calls]
    for _ in range(round_count):
        for call, call_durations in zip(calls, durations, strict=True):
            call()
            deadline = perf_counter() + seconds / round_count
            call_durations.append(_time_call(call))
            while perf_counter() < deadline:
                call_durations.append(_time_call(call))
    return durations


def _time_call(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start
