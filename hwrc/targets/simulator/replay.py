"""The fast path for one step of one series, where Python overhead would exceed the arithmetic.

The kernel calls of a step are recorded once, with their arrays, and then replayed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from hwrc.jit import CachedFunction
from hwrc.program import Pool, Program, State
from hwrc.targets.simulator import kernels
from hwrc.targets.simulator.steps import Invoker


class RecordedStep:
    """The recorded calls of one step. Only the thread that created it may use it.

    `evaluate` runs a chunk through an invoker, and updates a state in place.
    """

    def __init__(
        self, program: Program, evaluate: Callable[[np.ndarray, State, Invoker], np.ndarray]
    ) -> None:
        self._x = np.zeros((1, 1, program.types[0].channels), np.int16)
        # All state vectors share one array, so one call validates or copies them.
        count_keys = {f"{node.name}.count" for node in program.nodes if isinstance(node.op, Pool)}
        self._state_slices: list[tuple[str, slice, tuple[int, int]]] = []
        lows: list[int] = []
        highs: list[int] = []
        for key, vector in program.state_types.items():
            indices = slice(len(lows), len(lows) + vector.size)
            self._state_slices.append((key, indices, (1, vector.size)))
            lows += [vector.range.low] * vector.size
            # A pool's count must leave room for this step.
            highs += [vector.range.high - (key in count_keys)] * vector.size
        self._state = np.zeros(len(lows), np.int64)
        self._state_views = {key: self._state[None, span] for key, span, _ in self._state_slices}
        limits = np.array(lows, np.int64), np.array(highs, np.int64)
        self._is_state_in_range = _call_and_bind(kernels.is_in_ranges, self._state, *limits)
        self._calls: list[Callable[[], object]] = []
        self._y = evaluate(self._x, self._state_views, self._record_call)

    def _record_call(self, function: Any, *arguments: Any) -> None:
        self._calls.append(_call_and_bind(function, *arguments))

    def run_step(self, x: np.ndarray, state: State) -> tuple[np.ndarray, State] | None:
        """Return the result, which the next call overwrites, and the next state.

        Return None if `state` is not in canonical form. The caller then validates or converts it.
        """
        for key, _, shape in self._state_slices:
            vector = state.get(key)
            if type(vector) is not np.ndarray or vector.shape != shape or vector.dtype.kind != "i":
                return None
            self._state_views[key][...] = vector
        if not self._is_state_in_range():
            return None
        self._x[...] = x
        for call in self._calls:
            call()
        next_state = self._state.copy()
        return self._y, {key: next_state[None, span] for key, span, _ in self._state_slices}


def _call_and_bind(function: Any, *arguments: Any) -> Callable[[], object]:
    """Call `function(*arguments)`, and return a function that repeats the call."""
    function(*arguments)
    if isinstance(function, CachedFunction):  # The types never change: skip the dispatch.
        function = function.dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return partial(function, *arguments)
