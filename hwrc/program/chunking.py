"""Running a large batch in chunks, so that memory use is independent of the data's size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.schema import stored_as

State = dict[str, np.ndarray]
"""The streaming state that a caller owns: int64 `[batch, size]`, keyed `"<node>.<name>"`."""

ChunkFunction = Callable[[np.ndarray, State], tuple[np.ndarray, State]]
"""Maps a chunk of input and the state before it to the result and the state after it."""


@stored_as("Pieces", "width", "period", "per_step")
@dataclass(frozen=True)
class ChunkPlan:
    """The properties of a program that determine how its input can be split into chunks."""

    max_step_elements: int
    """Elements in the program's largest tensor, per image or per input step."""
    period: int = 1
    """A series is split at multiples of this step count, where every frame is complete."""
    is_result_series: bool = False
    """Whether the result is a series. Otherwise the last chunk's result is the whole result."""

    def __post_init__(self) -> None:
        ProgramError.require(
            self.max_step_elements > 0 and self.period > 0,
            f"max_step_elements={self.max_step_elements} and period={self.period} must be positive",
        )

    def run_in_chunks(
        self, run_chunk: ChunkFunction, x: np.ndarray, state: State, max_elements: int
    ) -> tuple[np.ndarray, State]:
        """Return `run_chunk(x, state)`, computed in calls with tensors of about `max_elements`.

        The batch axis is split first. A series is split only if it alone exceeds the limit.
        """
        is_series, max_steps = x.ndim == 3, max(max_elements // self.max_step_elements, 1)
        step_count = x.shape[1] if is_series else 1
        if len(x) * step_count <= max_steps:
            return run_chunk(x, state)
        batch_size = max(max_steps // step_count, 1)
        chunk_steps = step_count
        if step_count > max_steps:
            chunk_steps = max(max_steps // self.period, 1) * self.period
        results, states = [], []
        for first_row in range(0, len(x), batch_size):
            rows = slice(first_row, first_row + batch_size)
            batch_state = {key: vectors[rows] for key, vectors in state.items()}
            outputs: list[np.ndarray] = []
            for start in range(0, step_count, chunk_steps):
                chunk = x[rows, start : start + chunk_steps] if is_series else x[rows]
                output, batch_state = run_chunk(chunk, batch_state)
                if not self.is_result_series:
                    outputs.clear()
                outputs.append(output)
            results.append(np.concatenate(outputs, axis=1))
            states.append(batch_state)
        next_state = {key: np.concatenate([each[key] for each in states]) for key in state}
        return np.concatenate(results), next_state
