"""A program's target-independent cost: parameters, storage, arithmetic and activation memory."""

from dataclasses import asdict, dataclass, fields, replace

from hwrc.program.file import ModelFile
from hwrc.program.formats import Range
from hwrc.program.graph import Program
from hwrc.program.ops import MatMul, Rescale, Scan
from hwrc.program.ops.base import Cost
from hwrc.program.passes.liveness import compute_value_lifetimes, sum_live_sizes
from hwrc.program.ports import SeriesInput

ADDITIVE_COSTS = tuple(field.name for field in fields(Cost))


@dataclass(kw_only=True)
class LayerCost(Cost):
    """One node's cost, including the tables that no earlier node uses."""

    name: str
    op: str
    activation_bytes: int = 0
    """The tensors that are live while the op runs, plus the program's streaming state."""


@dataclass(frozen=True)
class ProgramCost:
    """The cost of every layer, for one image or for a series of `steps` steps."""

    layers: tuple[LayerCost, ...]
    steps: int | None = None

    @property
    def totals(self) -> dict[str, int]:
        """The sum of each additive cost, and the peak of `activation_bytes`."""
        sums = {key: sum(getattr(layer, key) for layer in self.layers) for key in ADDITIVE_COSTS}
        peak = max((layer.activation_bytes for layer in self.layers), default=0)
        return {**sums, "activation_bytes": peak}


def get_default_steps(port: SeriesInput, max_steps: int | None) -> int:
    """Return the series length that costs refer to: one second of audio, or else 100 steps."""
    steps = port.sample_rate or 100
    return min(steps, max_steps or steps)


def count_program(program: Program, steps: int | None = None) -> ProgramCost:
    """Count one inference. A series is streamed, so its activation memory is that of one step."""
    if isinstance(program.input, SeriesInput):
        steps = steps or get_default_steps(program.input, program.max_steps)
    else:
        steps = None
    counted_tables: set[bytes] = set()
    layers = []
    for node, output, activation_bytes in zip(
        program.nodes, program.types[1:], _count_activation_bytes(program), strict=True
    ):
        cost = node.op.count_cost(program.get_input_types(node), output, steps or 1)
        layer = LayerCost(
            **asdict(cost),
            name=node.name,
            op=type(node.op).__name__,
            activation_bytes=activation_bytes,
        )
        for table in node.op.tables:
            interpolations = output.count_elements(steps or 1) * bool(table.shift)
            layer.macs += interpolations
            layer.additions += 2 * interpolations
            layer.shifts += interpolations
            # Layers with the same activation function share one table.
            if table.values.tobytes() not in counted_tables:
                counted_tables.add(table.values.tobytes())
                layer.weight_bytes += table.nbytes
        layers.append(layer)
    return ProgramCost(tuple(layers), steps)


def get_precision(program: Program) -> str:
    """Return `int8` if every reservoir state and trained weight fits 8 bits, and else `int16`."""
    ops = [node.op for node in program.nodes if isinstance(node.op, MatMul | Scan)]
    ranges = [op.state_range for op in ops if isinstance(op, Scan)]
    ranges += [Range.from_values(op.weight.to_dense()) for op in ops if op.trained]
    return "int8" if all(value_range.bits <= 8 for value_range in ranges) else "int16"


def add_cost_metadata(model_file: ModelFile) -> ModelFile:
    """Return `model_file` with its scores and costs in `settings`, which an ONNX export stores.

    An ONNX graph does not distinguish trained from fixed weights, or shifts from multiplications.
    """
    cost = count_program(model_file.program)
    footprint = {**cost.totals, "steps": cost.steps, "precision": get_precision(model_file.program)}
    scores = {
        key: model_file.scores[key] for key in ("float", "integer") if key in model_file.scores
    }
    return replace(
        model_file, settings={**model_file.settings, "scores": scores, "footprint": footprint}
    )


def _count_activation_bytes(program: Program) -> list[int]:
    """Return the live bytes at each node, when ops run in order on entire tensors.

    An accumulator whose only consumer is a `Rescale` is narrowed as it is computed, not stored.
    """
    lifetimes = compute_value_lifetimes(program)
    sizes = {value: value_type.nbytes for value, value_type in enumerate(program.types)}
    for value, node in enumerate(program.nodes, 1):
        source = node.inputs[0]
        if isinstance(node.op, Rescale) and source and len(program.get_consumers(source)) == 1:
            sizes[source] = 0
            lifetimes[value] = range(lifetimes[source].start, lifetimes[value].stop)
    state_bytes = sum(vector_type.nbytes for vector_type in program.state_types.values())
    return [live + state_bytes for live in sum_live_sizes(lifetimes, sizes, len(program.nodes))]
