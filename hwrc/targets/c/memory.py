"""Stages of function calls, their buffers, and the layout of those buffers in the state struct."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hwrc.program.passes.allocation import AllocationRequest, allocate_first_fit
from hwrc.program.passes.liveness import compute_lifetimes
from hwrc.targets.c.syntax import format_type_suffix

TILE_SIZE = 4
"""The number of positions that a stage processes together, and that share each dense weight."""

POSITION_ARGUMENT = "<position>"
"""The placeholder, among a call's arguments, for the index of the current position."""

_MIN_ALIGNMENT_BYTES = 4


@dataclass(eq=False)
class Buffer:
    """A C array of `size` elements."""

    name: str
    dtype: np.dtype
    size: int
    is_external: bool = False
    """Whether `name` is a parameter or a field of the state. If not, it is in the work area."""
    offset_bytes: int = 0
    is_tiled: bool = False
    """Whether it holds only the current tile of positions."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class BufferView:
    """A buffer with `stride` elements per position. With a stride of 0, a call gets all of it."""

    buffer: Buffer
    stride: int = 0

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype


@dataclass(frozen=True)
class FunctionCall:
    """A call for each position, or, if `is_batched`, for each tile with its size appended."""

    function_name: str
    arguments: Sequence[BufferView | str]
    is_batched: bool = False

    @property
    def views(self) -> list[BufferView]:
        return [argument for argument in self.arguments if isinstance(argument, BufferView)]


@dataclass(eq=False)
class TiledStage:
    """A sequence of calls that all complete one tile of positions before the next tile starts."""

    position_count: int
    period: int = 0
    """The number of input samples per run. With 0, the stage runs in `predict`."""
    calls: list[FunctionCall] = field(default_factory=list)

    @property
    def tile_sizes(self) -> set[int]:
        return {min(self.position_count, TILE_SIZE), self.position_count % TILE_SIZE} - {0}

    @property
    def has_multiple_tiles(self) -> bool:
        return self.position_count > TILE_SIZE


def allocate_work_area(stages: Sequence[TiledStage]) -> list[Buffer]:
    """Set each internal buffer's offset, and return the work union's members, one per dtype."""
    lifetimes = _compute_buffer_lifetimes(stages)
    buffers = sorted(lifetimes, key=lambda buffer: -buffer.nbytes)
    offsets = allocate_first_fit(
        AllocationRequest(b.nbytes, lifetimes[b], max(b.dtype.itemsize, _MIN_ALIGNMENT_BYTES))
        for b in buffers
    )
    sizes: dict[np.dtype, int] = {}
    for buffer, offset in zip(buffers, offsets, strict=True):
        buffer.offset_bytes = offset
        end = offset // buffer.dtype.itemsize + buffer.size
        sizes[buffer.dtype] = max(sizes.get(buffer.dtype, 0), end)
    members = [Buffer(f"as_{format_type_suffix(t)}", t, size) for t, size in sizes.items()]
    return members or [Buffer("unused", np.dtype(np.uint8), 1)]  # C has no empty unions.


def count_state_bytes(state_buffers: list[Buffer], work_buffers: list[Buffer]) -> int:
    """Return the size of a struct of `state_buffers` followed by a union of `work_buffers`."""

    def align_size(size: int, members: list[Buffer]) -> int:
        return size + -size % max(member.dtype.itemsize for member in members)

    union_offset = align_size(sum(buffer.nbytes for buffer in state_buffers), work_buffers)
    union_bytes = align_size(max(buffer.nbytes for buffer in work_buffers), work_buffers)
    return align_size(union_offset + union_bytes, state_buffers + work_buffers)


def _compute_buffer_lifetimes(stages: Sequence[TiledStage]) -> dict[Buffer, range]:
    """Return each internal buffer's call indices. Shrink those local to a stage to one tile."""
    call_stages = [stage for stage in stages for _ in stage.calls]
    calls = [call for stage in stages for call in stage.calls]
    stage_lifetimes = compute_lifetimes([stage] for stage in call_stages)
    lifetimes = compute_lifetimes(
        [view.buffer for view in call.views if not view.buffer.is_external] for call in calls
    )
    for buffer, lifetime in lifetimes.items():
        first_stage, last_stage = call_stages[lifetime[0]], call_stages[lifetime[-1]]
        stride = next(view.stride for view in calls[lifetime[0]].views if view.buffer is buffer)
        if first_stage is last_stage and stride:
            buffer.size, buffer.is_tiled = max(first_stage.tile_sizes) * stride, True
        elif len(lifetime) > 1:
            # A stage with several tiles loops, so the buffer is live during all of its calls.
            lifetimes[buffer] = range(
                (
                    stage_lifetimes[first_stage] if first_stage.has_multiple_tiles else lifetime
                ).start,
                (stage_lifetimes[last_stage] if last_stage.has_multiple_tiles else lifetime).stop,
            )
    return lifetimes
