"""Weight matrices that keep their structure.

A target is correct with the dense form alone, and faster if it uses the structure.
"""

from hwrc.program.weights.base import Multiplier, Weight
from hwrc.program.weights.generated import Cosine, Hadamard, Ring
from hwrc.program.weights.stored import Dense, Sign, Sparse

__all__ = ["Cosine", "Dense", "Hadamard", "Multiplier", "Ring", "Sign", "Sparse", "Weight"]
