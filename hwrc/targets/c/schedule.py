"""Order a program's nodes and group them into stages, before any C is generated."""

from collections.abc import Sequence
from dataclasses import dataclass

from hwrc.targets.c.memory import TiledStage
from hwrc.targets.c.ops import NodeLowering


@dataclass(frozen=True)
class ScheduleEntry:
    """The accumulation or the output of one node, and the stage that runs it."""

    lowering: NodeLowering
    stage: TiledStage
    is_accumulation: bool


def schedule_nodes(lowerings: Sequence[NodeLowering]) -> list[ScheduleEntry]:
    """Return the entries of `lowerings` in execution order. Consecutive ones share a stage.

    A stage ends where the position count or the period changes, and where a lowering requires it.
    All work per time step precedes all work on pooled values.
    """
    phases = []
    for lowering in lowerings:
        if lowering.has_accumulation:
            phases.append((lowering, lowering.x, True))
        phases.append((lowering, lowering.y, False))
    phases.sort(key=lambda phase: not phase[1].is_series)

    entries, previous_domain = [], None
    for lowering, tensor, is_accumulation in phases:
        domain: tuple[int, int] | None = None
        if not lowering.needs_own_stage:
            domain = tensor.size // tensor.channels, tensor.period * tensor.is_series
        starts_stage = lowering.starts_stage and not is_accumulation
        if domain is None or domain != previous_domain or starts_stage:
            stage = TiledStage(*domain or (1, 0))
        entries.append(ScheduleEntry(lowering, stage, is_accumulation))
        previous_domain = domain
    return entries


def find_fused_values(entries: Sequence[ScheduleEntry]) -> set[int]:
    """Return the values whose only reader is element-wise and in their own stage."""
    fused_values = set()
    for entry in entries:
        readers = [other for other in entries if entry.lowering.value in other.lowering.node.inputs]
        if [(reader.stage, reader.lowering.is_elementwise) for reader in readers] == [
            (entry.stage, True)
        ]:
            fused_values.add(entry.lowering.value)
    return fused_values
