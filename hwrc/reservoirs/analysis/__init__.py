"""Task-independent measures of a reservoir: graph structure, stability and capacity."""

from hwrc.reservoirs.analysis.capacity import Capacities, compute_capacities
from hwrc.reservoirs.analysis.graph import compute_small_worldness
from hwrc.reservoirs.analysis.stability import (
    compute_lyapunov_exponent,
    measure_zero_input_response,
)

__all__ = [
    "Capacities",
    "compute_capacities",
    "compute_lyapunov_exponent",
    "compute_small_worldness",
    "measure_zero_input_response",
]
