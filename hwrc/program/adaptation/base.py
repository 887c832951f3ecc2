"""The interface of an update rule, and its connection to a program."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, to_int64_constant
from hwrc.program.ops import MatMul, Rescale
from hwrc.program.ports import Output
from hwrc.program.schema import stored_as

if TYPE_CHECKING:
    from hwrc.program.graph import Builder


@dataclass(frozen=True, eq=False)
class Rule(ABC):
    """An update rule and its learned state. Any state within `value_range` is safe to use.

    An example is a vector of standardized features and the factory model's result.
    """

    counts: np.ndarray
    """`[rows]`: how many examples each row has learned from. All zeros in the factory state."""
    values: np.ndarray
    """`[rows, columns]`: the learned parameters."""

    name: ClassVar[str]
    """The name of the rule's C template."""
    is_supervised: ClassVar[bool] = True
    """Whether an example needs a target."""
    keeps_head: ClassVar[bool] = False
    """Whether the factory's calibration and thresholds also hold for the adapted result."""
    value_range: ClassVar[Range]
    feature_range: ClassVar[Range]
    max_count: ClassVar[int]
    """`counts` saturate here, after which the rule forgets old examples exponentially."""

    def __post_init__(self) -> None:
        counts = to_int64_constant(self.counts, "Rule.counts", 1, self.max_count)
        values = to_int64_constant(self.values, "Rule.values", 2, self.value_range.max_magnitude)
        ProgramError.require(
            len(counts) == len(values) and values.size and counts.min() >= 0,
            f"Rule.counts needs a non-negative count for each row of values {values.shape}",
        )
        object.__setattr__(self, "counts", counts)
        object.__setattr__(self, "values", values)

    @property
    def feature_count(self) -> int:
        return self.values.shape[1]

    @abstractmethod
    def learn_example(self, features: np.ndarray, result: np.ndarray, target: np.ndarray) -> Self:
        """Return the rule after one example. All arguments are int64."""

    @abstractmethod
    def add_ops(self, builder: "Builder", features: int, result: int) -> int:
        """Add the ops that compute the adapted result from the values `features` and `result`."""

    def build_output(self, factory_output: Output, new_labels: tuple[str, ...]) -> Output:
        """Return the output port of the adapted result."""
        return factory_output

    def replace_state(self, counts: np.ndarray, values: np.ndarray) -> Self:
        """Return the rule with `counts` and `values`, each saturated to its range."""
        counts = np.minimum(counts, self.max_count)
        return replace(self, counts=counts, values=self.value_range.saturate(values))


@stored_as(
    "Adaptation", "node_count", "output", "sources", "result", "gains", "rescale", "factory", "rule"
)
@dataclass(frozen=True, eq=False)
class Adaptation:
    """How a program learns. The factory model is its first `node_count` nodes, with `output`."""

    node_count: int
    output: Output
    source_values: tuple[int, ...]
    """The values that are concatenated and standardized, by `gains` and `rescale`, to features."""
    result_value: int
    """The factory result. In a windowed model, it is the series of every window's result."""
    gains: MatMul
    rescale: Rescale
    factory_rule: Rule
    """The rule before any example."""
    rule: Rule

    def __post_init__(self) -> None:
        ProgramError.require(
            all(0 <= v <= self.node_count for v in (*self.source_values, self.result_value)),
            f"an Adaptation can only read the factory model's values 0 to {self.node_count}",
        )
        ProgramError.require(
            type(self.rule) is type(self.factory_rule)
            and self.rescale.range.is_within(self.rule.feature_range)
            and self.rule.feature_count == self.factory_rule.feature_count
            and self.rule.feature_count == self.gains.weight.shape[0],
            f"an Adaptation's rules must match its {self.gains.weight.shape[0]} features",
        )
