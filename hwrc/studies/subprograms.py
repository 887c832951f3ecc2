"""The reservoir of an integer program as `Dynamics`, in fixed point and without rounding."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from hwrc.errors import SettingsError, UnsupportedModelError
from hwrc.program import (
    Add,
    Builder,
    Concat,
    Lookup,
    MatMul,
    Multiply,
    Node,
    Output,
    Program,
    Range,
    Rescale,
    Scan,
    SeriesInput,
    State,
    Table,
)
from hwrc.program.ops.scan import LEAK_BITS
from hwrc.reservoirs.dynamics import ActivationFunction, Dynamics
from hwrc.reservoirs.matrix import RealMatrix, convert_to_real
from hwrc.reservoirs.recurrence import run_recurrence
from hwrc.targets.simulator import Simulator

_PER_STEP_OPS = (Add, Concat, Lookup, MatMul, Multiply, Rescale, Scan)


def list_reservoir_names(program: Program) -> list[str]:
    """Return the names of the scans with fixed weights, excluding a front end's moving averages."""
    return [
        node.name
        for node in program.nodes
        if isinstance(node.op, Scan)
        and not node.op.trained
        and not _is_moving_average(program, node)
    ]


def _is_moving_average(program: Program, scan_node: Node) -> bool:
    """Return whether a scan has no recurrent weights, and is driven by copies of its input."""
    projection = _find_input_projection(program, scan_node)
    if projection is None or scan_node.op.weights[0].to_dense().any():
        return False
    return bool(np.isin(projection.op.weights[0].to_dense(), (0, 1)).all())


def _find_input_projection(program: Program, node: Node) -> Node | None:
    """Return the nearest `MatMul` on the chain of first inputs of `node`."""
    while node.inputs[0]:
        node = program.nodes[node.inputs[0] - 1]
        if isinstance(node.op, MatMul):
            return node
    return None


def extract_reservoir(program: Program, name: str) -> Program:
    """Return the nodes from the input weights of the scan `name` to the next trained or pooling op.

    The result is a program on a series. A scan over a grid is reduced to one direction.
    """
    names = list_reservoir_names(program)
    SettingsError.require(
        name in names, f"--layer {name}: no such reservoir; use one of {', '.join(names)}"
    )
    scan_index = [node.name for node in program.nodes].index(name)
    projection = _find_input_projection(program, program.nodes[scan_index])
    if projection is None:
        raise UnsupportedModelError(
            f"cannot analyze the reservoir {name!r}: it has no input weights"
        )
    (source,) = projection.inputs
    builder = Builder(_build_centered_input(program.types[source].range, projection.op))
    new_values, state_dependent = {source: 0}, {scan_index + 1}
    for index, node in enumerate(program.nodes):
        op = node.op
        is_readout = index > scan_index and getattr(op, "trained", False)
        if is_readout or not isinstance(op, _PER_STEP_OPS) or set(node.inputs) - new_values.keys():
            continue
        if isinstance(op, Scan):
            op = replace(op, directions=("down",))
        inputs = (new_values[value] for value in node.inputs)
        new_values[index + 1] = builder.add(op, *inputs, name=node.name)
        if state_dependent & set(node.inputs):
            state_dependent.add(index + 1)
        if index == scan_index and not program.input.type.is_series:
            break
    UnsupportedModelError.require(
        scan_index + 1 in new_values,
        f"cannot analyze the reservoir {name!r}: its drive has more than one source",
    )
    last_value = new_values[max(state_dependent)]
    output = _build_identity_output(builder.types[last_value].channels)
    return Program(builder.input, tuple(builder.nodes[:last_value]), output)


def _build_identity_output(channel_count: int) -> Output:
    return Output(np.ones(channel_count), np.zeros(channel_count))


def _build_centered_input(value_range: Range, projection: Any) -> SeriesInput:
    """Return a port on which 0 is the mean input. After a ReLU, the bias cancels that mean."""
    matrix, limit = projection.weight.to_dense(), min(value_range.max_magnitude, 2**15 - 1)
    zeros = np.zeros(matrix.shape[1], np.int64)
    if value_range.low or projection.bias is None:
        return SeriesInput(zeros, zeros, Range(-limit, limit))
    offset = np.linalg.lstsq(matrix, projection.bias, rcond=0.05)[0]
    return SeriesInput(np.rint(offset).clip(-limit / 2, limit / 2), zeros, Range(-limit, limit))


def _get_unit_scale(value_range: Range) -> int:
    """Return the integer that represents 1.0 in a state or activation with `value_range`."""
    return 1 << value_range.high.bit_length()


class FixedPointDynamics(Dynamics):
    """The exact dynamics of a program from `extract_reservoir`.

    An input with a standard deviation of 1 produces a drive with one of `input_scaling`.
    """

    def __init__(self, program: Program, input_scaling: float) -> None:
        self.program = program
        self.scans = {node.name: node.op for node in program.nodes if isinstance(node.op, Scan)}
        first_node = next(node for node in program.nodes if node.name in self.scans)
        scan, probe_std = self.scans[first_node.name], max(program.input.type.range.high / 32, 1)
        noise = np.random.default_rng(0).standard_normal((1, 256, self.channels))
        drive_nodes = program.nodes[: first_node.inputs[0]]
        drive_program = Program(program.input, drive_nodes, _build_identity_output(scan.units))
        drive = drive_program.reference(probe_std * noise)
        drive_std = np.sqrt(drive.var(1).mean()) * 2.0 ** (scan.drive_shift - scan.shift)
        self.gain = probe_std * input_scaling * _get_unit_scale(scan.state_range) / (drive_std or 1)

    @property
    def channels(self) -> int:
        return self.program.input.channels

    @property
    def resolution(self) -> float:
        return max(1 / _get_unit_scale(scan.state_range) for scan in self.scans.values())

    def get_connections(self) -> RealMatrix:
        blocks = [convert_to_real(scan.weight) for scan in self.scans.values()]
        return blocks[0] if len(blocks) == 1 else scipy.sparse.block_diag(blocks)

    def scale_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Convert standardized `inputs` to the LSBs of the program's input."""
        return self.gain * inputs

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.program)

    def advance(self, inputs: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        registers, scales = {}, {}
        for name, x in self._split_state(state, len(inputs)).items():
            scan, key = self.scans[name], f"{name}.register"
            scales[key] = _get_unit_scale(scan.state_range) << scan.guard_bits
            registers[key] = scan.register_range.saturate(np.rint(x * scales[key]).astype(np.int64))
        outputs, registers = self._simulator.stream(self.scale_inputs(inputs), registers)
        next_x = np.hstack([registers[key] / scale for key, scale in scales.items()])
        return outputs / _get_unit_scale(self.program.result.range), {"x": next_x}

    def quantize_state(self, state: State) -> State:
        return self.advance(np.zeros((len(state["x"]), 0, self.channels)), state)[1]

    def _split_state(self, state: State | None, batch_size: int) -> State:
        """Return the `[batch_size, units]` slice of `state["x"]` for each scan, or zeros."""
        ends = np.cumsum([scan.units for scan in self.scans.values()])
        x = state["x"] if state else np.zeros((batch_size, ends[-1]))
        return dict(zip(self.scans, np.split(x, ends[:-1], axis=1), strict=True))


class UnroundedDynamics(FixedPointDynamics):
    """The same quantized weights, with float64 signals and exact tanh instead of its table."""

    @property
    def resolution(self) -> float:
        return 0.0

    @cached_property
    def _matrices(self) -> dict[str, RealMatrix]:
        nodes = self.program.nodes
        return {node.name: convert_to_real(node.op.weights[0]) for node in nodes if node.op.weights}

    @cached_property
    def _activations(self) -> dict[str, ActivationFunction]:
        tables = {
            node.name: getattr(node.op, "table", getattr(node.op, "activation", None))
            for node in self.program.nodes
        }
        return {name: _convert_table_to_function(table) for name, table in tables.items() if table}

    def advance(self, inputs: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        scan_states = self._split_state(state, len(inputs))
        port: Any = self.program.input
        values = [port.range.saturate(self.scale_inputs(inputs) - port.offset)]
        for node in self.program.nodes:
            values.append(
                self._run_node(node, [values[index] for index in node.inputs], scan_states)
            )
        next_x = np.hstack([*scan_states.values()])
        return values[-1] / _get_unit_scale(self.program.result.range), {"x": next_x}

    def _run_node(self, node: Node, inputs: list[np.ndarray], scan_states: State) -> np.ndarray:
        """Return the node's unrounded output. A scan updates its entry of `scan_states`."""
        x = inputs[0]
        match op := node.op:
            case MatMul():
                sums = (self._matrices[node.name] @ x.reshape(-1, x.shape[2]).T).T
                bias = 0 if op.bias is None else op.bias
                return sums.reshape(*x.shape[:2], op.weight.shape[0]) + bias
            case Rescale():
                return op.range.saturate(np.ldexp(x, np.negative(op.shift)))
            case Lookup():
                return self._activations[node.name](x)
            case Add():
                terms = [term * 2.0**shift for term, shift in zip(inputs, op.shifts, strict=True)]
                return np.sum(terms, axis=0)
            case Scan():
                scale = _get_unit_scale(op.state_range)
                activation = self._activations.get(node.name, np.asarray)
                states, last_state = run_recurrence(
                    self._matrices[node.name],
                    x * 2.0**op.drive_shift,
                    scan_states[node.name] * scale,
                    lambda sums: activation(op.range.saturate(sums / 2.0**op.shift)),
                    1.0 if op.leak is None else op.leak / 2**LEAK_BITS,
                )
                scan_states[node.name] = last_state / scale
                return states
        return op.run_reference(inputs, {})


def _convert_table_to_function(table: Table) -> ActivationFunction:
    """Return tanh if `table` is within 1 LSB of it, and otherwise its linear interpolation."""
    knots = table.low + (np.arange(table.values.size) << table.shift)
    scale = _get_unit_scale(table.range)
    if np.abs(scale * np.tanh(knots / scale) - table.values).max() <= 1:
        return lambda x: scale * np.tanh(x / scale)
    return lambda x: np.interp(x, knots, table.values)
