"""The programs that an `Adaptation` defines: its examples, and its adapted result."""

from dataclasses import replace

from hwrc.errors import UnsupportedModelError
from hwrc.program.adaptation.base import Adaptation, Rule
from hwrc.program.graph import Program
from hwrc.program.ops import Concat, Latest
from hwrc.program.outputs import HeadBuilder


def get_adaptation(program: Program) -> Adaptation:
    """Return the adaptation of `program`, or raise `UnsupportedModelError` if it has none."""
    if program.adaptation is None:
        raise UnsupportedModelError(
            "the model has no feature statistics to adapt from; train it again with this version"
        )
    return program.adaptation


def get_first_example_step(program: Program, step_count: int) -> int:
    """Return after how many of a series' `step_count` steps a result first is an example.

    That is the first complete window, or else the last incomplete one.
    """
    if not program.window:
        return 0
    return min(program.window.length, step_count // program.window.hop * program.window.hop)


def build_example_program(program: Program) -> Program:
    """Return the factory model of `program`, with the further named output `features`."""
    adaptation = get_adaptation(program)
    if len(program.nodes) > adaptation.node_count:
        nodes = program.nodes[: adaptation.node_count]
        program = Program(program.input, nodes, adaptation.output, adaptation=adaptation)
    builder = HeadBuilder(program)
    return builder.attach_outputs(features=_add_feature_ops(builder, adaptation))


def build_adapted_program(
    program: Program, rule: Rule, new_labels: tuple[str, ...] = ()
) -> Program:
    """Return the factory model of `program`, with its result adapted by the state of `rule`.

    `new_labels` name all of the classes that `rule` has added.
    """
    adaptation = replace(get_adaptation(program), rule=rule)
    factory = Program(program.input, program.nodes[: adaptation.node_count], adaptation.output)
    if not rule.counts.any():
        is_factory = len(program.nodes) == adaptation.node_count
        return program if is_factory else _copy_head(program, factory, adaptation)
    builder = HeadBuilder(factory)
    value = rule.add_ops(builder, _add_feature_ops(builder, adaptation), adaptation.result_value)
    if builder.types[value].is_series and not factory.result.is_series:
        builder.add(Latest(), value)
    output = rule.build_output(adaptation.output, new_labels)
    return _copy_head(program, builder.finish(output), adaptation)


def _copy_head(source: Program, destination: Program, adaptation: Adaptation) -> Program:
    """Return `destination` with `adaptation`, and with the head of `source` if the rule keeps it.

    Where the head read the result of `source`, it reads that of `destination`.
    """
    destination = replace(destination, adaptation=adaptation)
    if not (source.head and adaptation.rule.keeps_head):
        return destination
    builder = HeadBuilder(destination)
    new_values = {value: value for value in range(adaptation.node_count + 1)}
    new_values |= {source.named_outputs[name]: v for name, v in destination.named_outputs.items()}
    for value, node in enumerate(source.head.nodes, len(source.nodes) + 1):
        inputs = (new_values[index] for index in node.inputs)
        new_values[value] = builder.add(node.op, *inputs, name=node.name)
    outputs = zip(source.head.names, source.head.values, strict=True)
    return builder.attach_outputs(**{name: new_values[value] for name, value in outputs})


def _add_feature_ops(builder: HeadBuilder, adaptation: Adaptation) -> int:
    sources = adaptation.source_values
    value = builder.add(Concat(), *sources) if len(sources) > 1 else sources[0]
    value = builder.add(adaptation.gains, value, name="feature_gains")
    return builder.add(adaptation.rescale, value, name="features")
