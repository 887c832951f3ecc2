"""The anomaly model's rule: the running mean and deviation of each feature on normal data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.adaptation.base import Rule
from hwrc.program.formats import MAX_SHIFT, Range, divide_half_even
from hwrc.program.ops import MatMul, Multiply, Rescale
from hwrc.program.schema import stored_as
from hwrc.program.weights import Dense, Ring

if TYPE_CHECKING:
    from hwrc.program.graph import Builder

FEATURE_STD = 64
"""The standard deviation of a standardized 16-bit feature on the training data."""

FRACTION_BITS = 8
"""The fraction bits of a learned mean or deviation."""

FACTORY_DEVIATION = 51 << FRACTION_BITS
"""The mean absolute deviation of a Gaussian feature with `FEATURE_STD`."""

FACTORY_DEVIATION_WEIGHT = 3
"""The number of examples that `FACTORY_DEVIATION` counts as."""

MIN_DEVIATION = 4 << FRACTION_BITS
"""A smaller learned deviation would turn rounding noise into distance."""

GAIN_NUMERATOR, DISTANCE_SHIFT = 1 << 26, 14
"""With these, a feature that is one deviation from its mean has a distance of 16."""

MAX_DISTANCE = 4095


@stored_as("NormalRule", "counts", "values", "score_gain", "score_shift", "max_score", "threshold")
@dataclass(frozen=True, eq=False)
class NormalRule(Rule):
    """Row 0 of `values` has each feature's mean m, and row 1 its mean absolute deviation d.

    The score is `Σ ((u − m) / d)²`, scaled by `score_gain / 2**score_shift` so that the factory's
    `threshold` applies to it, and saturated at `max_score`. It is 0 where the factory score is, as
    it is before the first complete window.
    """

    score_gain: int
    score_shift: int
    max_score: int
    threshold: int

    name: ClassVar = "normal"
    is_supervised: ClassVar = False
    keeps_head: ClassVar = True
    value_range: ClassVar = Range.signed(24)
    feature_range: ClassVar = Range(-32767, 32767)
    max_count: ClassVar = 255

    def __post_init__(self) -> None:
        super().__post_init__()
        ProgramError.require(
            len(self.values) == 2
            and self.feature_count <= 1 << 16
            and 0 < self.score_gain <= 1 << 16
            and 0 <= self.score_shift <= MAX_SHIFT,
            "NormalRule needs 2 rows of up to 65,536 values, score_gain from 1 to 65,536 and "
            f"score_shift from 0 to {MAX_SHIFT}",
        )

    def learn_example(self, features: np.ndarray, result: np.ndarray, target: np.ndarray) -> Self:
        if result[0] <= 0:
            return self
        count, (means, deviations) = int(self.counts[0]), self.values
        errors = (features << FRACTION_BITS) - means
        if count:
            divisor = count + FACTORY_DEVIATION_WEIGHT
            deviations = deviations + divide_half_even(np.abs(errors) - deviations, divisor)
        means = means + divide_half_even(errors, count + 1)
        return self.replace_state(self.counts + 1, np.stack([means, deviations]))

    def build_distance_ops(self) -> tuple[MatMul, Rescale]:
        """Return the ops that map the features to their distances from the learned means."""
        means, deviations = self.values
        gains = GAIN_NUMERATOR // np.maximum(deviations, MIN_DEVIATION)
        product = MatMul(Ring.from_diagonal(gains), -(means >> FRACTION_BITS) * gains, trained=True)
        return product, Rescale(DISTANCE_SHIFT, Range(-MAX_DISTANCE, MAX_DISTANCE))

    def add_ops(self, builder: "Builder", features: int, result: int) -> int:
        product, rescale = self.build_distance_ops()
        distances = builder.add(rescale, builder.add(product, features), name="distances")
        total = MatMul(Dense(np.ones((1, self.feature_count), np.int64)))
        score = builder.add(total, builder.add(Multiply(), distances, distances))
        score = builder.add(MatMul(Dense(np.array([[self.score_gain]]))), score)
        score = builder.add(Rescale(self.score_shift, Range(0, self.max_score)), score)
        is_ready = builder.add(Rescale(0, Range(0, 1)), result)
        return builder.add(Multiply(), score, is_ready, name="adapted")
