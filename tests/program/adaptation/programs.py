"""Small adaptable models on seeded inputs, for the tests of every layer."""

from dataclasses import replace

import numpy as np

from hwrc.data.samples import Samples
from hwrc.program import (
    Dense,
    Latest,
    MatMul,
    ModelFile,
    Multiply,
    Pool,
    Range,
    Rescale,
    SlidingPool,
)
from hwrc.program.outputs import HeadBuilder
from hwrc.training.adaptation import attach_adaptation, attach_normal_adaptation
from tests.conformance.builder import CaseBuilder

KINDS = ("pooled", "windowed", "images", "steps", "regressor")
ANOMALY_THRESHOLD = 60_000


def build_anomaly_model():
    """Return a windowed model whose score is a sum of squares, and its normal inputs."""
    builder = CaseBuilder.for_series(np.random.default_rng(0), steps=900, batch=2)
    features = builder.append_op(SlidingPool("sum", 6, 3)).last_value
    score = builder.add(MatMul(Dense([[1, 1]])), builder.add(Multiply(), features, features))
    builder.add(Latest(), score)
    case = builder.build_case("anomaly")
    head = HeadBuilder(case.program)
    excess = head.add(MatMul(Dense([[1]]), [1 - ANOMALY_THRESHOLD]), score)
    program = head.attach_outputs(anomaly=head.add(Rescale(0, Range(0, 1)), excess))
    inputs = list(case.raw / 4)
    program = attach_normal_adaptation(program, Samples(inputs), features, ANOMALY_THRESHOLD, 0.02)
    return ModelFile(program), inputs, None


def build_adaptable_model(kind):
    """Return a model with random weights, its raw inputs, and a target for each of them."""
    rng = np.random.default_rng(KINDS.index(kind))
    if kind == "images":
        builder = CaseBuilder.for_images(rng, batch=12).add_matmul(9).add_rescale(Range.signed(8))
    else:
        builder = CaseBuilder.for_series(rng, steps=20, batch=12).add_matmul(9).add_scan("ring")
    if kind in ("pooled", "images"):
        builder.append_op(Pool("mean", 2))
    if kind == "windowed":
        builder.append_op(SlidingPool("sum", 8, 3))
    builder.add_matmul(3, max_weight=32767 if kind == "regressor" else 127)
    builder.nodes[-1] = replace(builder.nodes[-1], op=replace(builder.nodes[-1].op, trained=True))
    if kind == "windowed":
        builder.append_op(Latest())
    case = builder.build_case(kind, labelled=kind != "regressor")
    program, inputs = case.program, case.raw if kind == "images" else list(case.raw)
    if kind == "regressor":
        targets = list(1.3 * program.output.dequantize(case.expected) + 1e4)
    elif kind == "steps":
        targets = list(rng.integers(3, size=case.raw.shape[:2]))
    else:
        targets = np.arange(len(inputs)) % 3
    program = attach_adaptation(program, Samples(inputs, targets, program.output.labels))
    if program.output.labels:
        targets = np.array(program.output.labels)[np.array(targets)]
    return ModelFile(program), inputs, targets
