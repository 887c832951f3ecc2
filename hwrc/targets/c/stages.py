"""Render a stage as a C function: its pointers into the work area, and its calls for each tile."""

from hwrc.targets.c.memory import (
    POSITION_ARGUMENT,
    TILE_SIZE,
    Buffer,
    BufferView,
    FunctionCall,
    TiledStage,
)
from hwrc.targets.c.source import render_template
from hwrc.targets.c.syntax import format_type, format_type_suffix


def render_stage(stage: TiledStage, name: str, ports: list[Buffer]) -> tuple[str, str]:
    """Return the definition of the function `name`, and the statement that calls it.

    `ports` holds the input buffer, then the result buffer unless that is a field of the state.
    """
    buffers = list(dict.fromkeys(view.buffer for call in stage.calls for view in call.views))
    used_ports = [port for port in ports if port in buffers]
    parameter_types = {"state": "State"} if len(buffers) > len(used_ports) else {}
    for port in used_ports:
        parameter_types[port.name] = "const " * (port is ports[0]) + format_type(port.dtype)
    arguments = ", ".join(parameter_types)
    definition = render_template(
        "templates/stage.c",
        name=name,
        stage=stage,
        parameters=", ".join(f"{c_type} *{key}" for key, c_type in parameter_types.items()),
        arguments=arguments,
        pointers=[_format_pointer(buffer) for buffer in buffers if not buffer.is_external],
        calls=[_format_call(call, stage) for call in stage.calls],
        tile_size=TILE_SIZE,
    )
    return definition, f"SELECT_VECTOR_VARIANT({name})({arguments});"


def _format_pointer(buffer: Buffer) -> str:
    """Return the declaration of a pointer to `buffer` in the work area."""
    index = buffer.offset_bytes // buffer.dtype.itemsize
    address = f"state->work.as_{format_type_suffix(buffer.dtype)} + {index}"
    return f"{format_type(buffer.dtype)} *const {buffer.name} = {address};"


def _format_call(call: FunctionCall, stage: TiledStage) -> list[str]:
    """Return the C lines of `call` for one tile, in which `n` is the index within the tile."""
    count = "count" if len(stage.tile_sizes) > 1 else str(max(stage.tile_sizes))
    has_position_loop = count != "1" and not call.is_batched

    def list_index_terms(is_tiled: bool) -> list[str]:
        has_tile_offset = stage.has_multiple_tiles and not is_tiled
        return ["tile_start"] * has_tile_offset + ["n"] * has_position_loop

    def format_argument(argument: BufferView | str) -> str:
        if argument == POSITION_ARGUMENT:
            return " + ".join(list_index_terms(is_tiled=False)) or "0"
        if isinstance(argument, str):
            return argument
        terms = list_index_terms(argument.buffer.is_tiled)
        if not terms or not argument.stride:
            return argument.buffer.name
        index = terms[0] if len(terms) == 1 else f"({' + '.join(terms)})"
        return f"{argument.buffer.name} + {index} * {argument.stride}"

    arguments = [*map(format_argument, call.arguments), *[count] * call.is_batched]
    line = f"CALL_WITH_FENCE({call.function_name}({', '.join(arguments)}));"
    return [f"for (int n = 0; n < {count}; n++)", f"    {line}"] if has_position_loop else [line]
