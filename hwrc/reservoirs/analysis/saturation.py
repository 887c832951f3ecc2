"""Range usage and saturation rate of each quantized tensor on real data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hwrc.program import Program, Range, Rescale, Scan, SeriesInput
from hwrc.program.formats import shift_half_even


def measure_saturation(program: Program, batches: Iterable[np.ndarray]) -> list[dict[str, Any]]:
    """Return `bits`, `bits_used` and the fraction `saturated` of the input, rescales and scans.

    A rescale saturates where it clips, and a scan where a state equals a bound of its range.
    The zero of a ReLU does not count.
    """
    rows: dict[str, dict[str, Any]] = {}

    def update_row(name: str, limits: Range, values: np.ndarray, saturated_count: int) -> None:
        empty_row = {"name": name, "bits": limits.bits, "bits_used": 0, "saturated": 0, "values": 0}
        row = rows.setdefault(name, empty_row)
        row["bits_used"] = max(row["bits_used"], Range.from_values(values).bits)
        row["saturated"] += int(saturated_count)
        row["values"] += values.size

    for raw in batches:
        port = program.input
        values, _ = program.trace(port.quantize(raw))
        if isinstance(port, SeriesInput):
            update_row("input", port.range, values[0], port.count_clipped(raw))
        for node, result in zip(program.nodes, values[1:], strict=True):
            if isinstance(op := node.op, Rescale):
                unclipped, limits = shift_half_even(values[node.inputs[0]], op.shift), op.range
                is_saturated = (unclipped > limits.high) | (
                    (unclipped < limits.low) & (limits.low < 0)
                )
            elif isinstance(op, Scan):
                limits = op.state_range
                is_saturated = (result == limits.high) | ((result == limits.low) & (limits.low < 0))
            else:
                continue
            update_row(node.name, limits, result, is_saturated.sum())
    return [row | {"saturated": row["saturated"] / max(row["values"], 1)} for row in rows.values()]
