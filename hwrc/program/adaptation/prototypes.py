"""The classifier's rule: the nearest class prototype, which each example moves toward itself."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from hwrc.errors import DataError, ProgramError
from hwrc.program.adaptation.base import Rule
from hwrc.program.formats import Range, divide_half_even
from hwrc.program.ops import MatMul
from hwrc.program.ports import Output
from hwrc.program.schema import stored_as
from hwrc.program.weights import Dense

if TYPE_CHECKING:
    from hwrc.program.graph import Builder

FEATURE_STD = 16
"""The standard deviation of a standardized 8-bit feature on the training data."""


@stored_as("PrototypeRule", "counts", "values", "class_count")
@dataclass(frozen=True, eq=False)
class PrototypeRule(Rule):
    """Row c of `values` is the prototype p of class c, which scores `Σ w (2 p u − p²)` for `u`.

    The features u are the readout's inputs, followed by the `class_count` factory scores, which
    get the weight w that makes both groups count equally. A factory prototype is its class's mean
    on the training data, and counts as one example. Rows past `class_count` are added classes.
    """

    class_count: int

    name: ClassVar = "prototypes"
    value_range: ClassVar = Range(-127, 127)
    feature_range: ClassVar = Range(-127, 127)
    max_count: ClassVar = 14

    def __post_init__(self) -> None:
        super().__post_init__()
        ProgramError.require(
            0 < self.class_count <= min(self.values.shape),
            f"class_count={self.class_count} does not fit the prototypes {self.values.shape}",
        )

    @property
    def score_weight(self) -> int:
        return min(max(self.feature_count // self.class_count - 1, 1), 256)

    def learn_example(self, features: np.ndarray, result: np.ndarray, target: np.ndarray) -> Self:
        index, counts, prototypes = int(target), self.counts.copy(), self.values.copy()
        DataError.require(
            0 <= index <= len(counts), f"the class index must be 0 to {len(counts)}; got {index}"
        )
        if index == len(counts):
            return self.replace_state(np.append(counts, 1), np.vstack([prototypes, features]))
        if not counts[index]:
            # A new user differs from the training data in every class. Without this shared shift,
            # the first classes to be learned would attract the examples of all the others.
            divisor = int(np.count_nonzero(counts[: self.class_count])) + 2
            prototypes[counts == 0] += divide_half_even(features - prototypes[index], divisor)
            prototypes = self.value_range.saturate(prototypes)
        prototypes[index] += divide_half_even(features - prototypes[index], counts[index] + 2)
        counts[index] += 1
        return self.replace_state(counts, prototypes)

    def add_ops(self, builder: "Builder", features: int, result: int) -> int:
        weighted = self.values.copy()
        weighted[:, -self.class_count :] *= self.score_weight
        bias = -(weighted * self.values).sum(axis=1)
        return builder.add(
            MatMul(Dense(2 * weighted), bias, trained=True), features, name="adapted"
        )

    def build_output(self, factory_output: Output, new_labels: tuple[str, ...]) -> Output:
        scale = 1 / (FEATURE_STD**2 * self.feature_count)
        output = Output.from_labels(factory_output.labels + new_labels, scale)
        return replace(output, task=factory_output.task)
