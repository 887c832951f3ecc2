"""The sliding pool of a series."""

from hwrc.program import SlidingPool
from hwrc.targets.onnx.arithmetic import OnnxValue, convert_dtype, widen_value
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.graph import OnnxGraph


def emit_sliding_pool(context: NodeContext, op: SlidingPool) -> OnnxValue:
    """Return the windows that end in this chunk, and replace the entries of `context.state`.

    The chunk is padded and split into blocks of `op.hop` steps, so that a window is the end of one
    block and `op.slot_count - 1` complete blocks. The last `op.slot_count` windows are unfinished.
    """
    graph, state, result_type = context.graph, context.state, context.result_type
    x = widen_value(graph, context.inputs[0], result_type.range.max_magnitude)
    slot_count, channels = op.slot_count, result_type.channels
    step_count, hop = graph.add_axis_length(x.name, 1), graph.add_constant(op.hop)
    phase = graph.add_constant(0)
    if context.is_streaming:
        phase = graph.add_node("ReduceMax", state["phase"].name, keepdims=0)
    elapsed = graph.add_node("Add", step_count, phase)
    before = graph.add_node("Add", graph.add_constant((slot_count - 1) * op.hop), phase)
    remainder = graph.add_node("Mod", elapsed, hop)
    after = graph.add_node("Sub", graph.add_constant(slot_count * op.hop), remainder)
    identity = 0 if op.kind == "sum" else x.range.low
    padded = _pad_time_axis(graph, x.name, before, after, graph.add_constant(identity, x.dtype))
    totals = _reduce_windows(graph, op, graph.reshape(padded, 0, -1, op.hop, channels))

    slots = graph.reshape(convert_dtype(graph, state["slots"], x.dtype), 0, slot_count, channels)
    result_count, zero = graph.add_node("Div", elapsed, hop), graph.add_constant(0, x.dtype)
    slots = _pad_time_axis(graph, slots, graph.add_constant(0), result_count, zero)
    combined = graph.add_node("Add" if op.kind == "sum" else "Max", slots, totals)
    if identity:
        # The slot of a window that has not begun is zero, which must not exceed a negative step.
        first_start = graph.add_node("Sub", graph.add_constant(op.hop - op.window), phase)
        window_count = graph.add_node("Add", result_count, graph.add_constant(slot_count))
        indices = graph.add_node(
            "Range", graph.add_constant(0), window_count, graph.add_constant(1)
        )
        starts = graph.add_node("Add", graph.add_node("Mul", indices, hop), first_start)
        starts = graph.reshape(starts, 1, -1, 1)
        begins_in_chunk = graph.add_node(
            "And",
            graph.add_node("Greater", starts, graph.add_constant(-1)),
            graph.add_node("Less", starts, step_count),
        )
        combined = graph.add_node("Where", begins_in_chunk, totals, combined)

    next_slots = graph.add_node("Flatten", graph.slice(combined, 1, -slot_count))
    state["slots"] = OnnxValue(next_slots, x.dtype, result_type.range)
    next_phase = graph.add_node("Mod", graph.add_node("Add", state["phase"].name, step_count), hop)
    state["phase"] = state["phase"].with_name(next_phase)
    return OnnxValue(graph.slice(combined, 1, 0, -slot_count), x.dtype, result_type.range)


def _pad_time_axis(graph: OnnxGraph, x: str, before: str, after: str, value: str) -> str:
    """Return `x` `[batch, time, channels]` with `before` and `after` steps of `value` added."""
    zero = graph.add_constant([0])
    before, after = graph.reshape(before, 1), graph.reshape(after, 1)
    return graph.add_node("Pad", x, graph.concat([zero, before, zero, zero, after, zero], 0), value)


def _reduce_windows(graph: OnnxGraph, op: SlidingPool, blocks: str) -> str:
    """Return the total of each window in `blocks` `[batch, blocks, hop, channels]`.

    Totals of 1, 2, 4, … consecutive blocks are combined, so the cost is logarithmic in the window.
    """
    reduction, combination = ("ReduceSum", "Add") if op.kind == "sum" else ("ReduceMax", "Max")

    def reduce_blocks(x: str) -> str:
        return graph.add_node(reduction, x, graph.add_constant([2]), keepdims=0)

    def join_spans(left: str, left_span: int, right: str, right_span: int) -> str:
        operands = graph.slice(left, 1, 0, -right_span), graph.slice(right, 1, left_span)
        return graph.add_node(combination, *operands)

    skipped_steps = -op.window % op.hop
    totals = reduce_blocks(graph.slice(blocks, 2, skipped_steps) if skipped_steps else blocks)
    span, doubled = 1, reduce_blocks(blocks)
    for width in (1 << bit for bit in range((op.slot_count - 1).bit_length())):
        if (op.slot_count - 1) & width:
            totals, span = join_spans(totals, span, doubled, width), span + width
        doubled = join_spans(doubled, width, doubled, width)
    return totals
