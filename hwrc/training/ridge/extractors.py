"""Feature extraction through a network's fixed layers, in chunks of bounded size."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from hwrc.nn.signal_network import SignalNetwork
from hwrc.program import Program
from hwrc.targets.simulator import Simulator

if TYPE_CHECKING:
    from hwrc.reservoirs.physical.front_ends import FloatFrontEnd

CHUNK_ROW_COUNT = 4096
_MAX_CPU_STATE_COUNT = 2**18
"""States per torch call on a CPU. Larger calls miss the cache and fragment the heap."""

FeatureExtractor = Callable[[np.ndarray, Any], tuple[Tensor, Any]]
"""Maps a raw `[batch, time, channels]` chunk and a state (initially `None`) to the chunk's
features and the next state."""


def create_simulator_extractor(program: Program) -> FeatureExtractor:
    """Return an extractor whose features are the integer result of `program`."""
    simulator = Simulator(program)

    def extract_features(raw: np.ndarray, state: Any) -> tuple[Tensor, Any]:
        features, state = simulator.advance(program.input.quantize(raw), state)
        return torch.from_numpy(features), state

    return extract_features


def create_torch_extractor(
    network: SignalNetwork,
    device: torch.device | None = None,
    front_end: "FloatFrontEnd | None" = None,
) -> FeatureExtractor:
    """Return an extractor that runs the float `front_end`, if any, then `network` on `device`."""

    def extract_features(raw: np.ndarray, state: Any) -> tuple[Tensor, Any]:
        front_end_state, network_state = state or (None, {})
        if front_end:
            raw, front_end_state = front_end.advance(raw, front_end_state)
        series = torch.tensor(raw, device=device)
        frame_count = max(_MAX_CPU_STATE_COUNT // (network.unit_count * len(raw)), 4)
        chunks = (
            series.split(frame_count * network.input_quantizer.period, 1)
            if series.is_cpu
            else [series]
        )
        outputs = [network.compute_features(chunk, network_state) for chunk in chunks]
        features = torch.cat(outputs, 1) if network.has_series_features else outputs[-1]
        return features, (front_end_state, network_state)

    return extract_features


def iterate_feature_chunks(
    extractor: FeatureExtractor, raw: np.ndarray, period: int = 1
) -> Iterator[tuple[slice, Tensor]]:
    """Yield consecutive time slices of `raw`, each a multiple of `period`, with their features."""
    state, step_count = None, max(CHUNK_ROW_COUNT // len(raw), 16) * period
    for start in range(0, max(raw.shape[1], 1), step_count):
        steps = slice(start, min(start + step_count, raw.shape[1]))
        features, state = extractor(raw[:, steps], state)
        yield steps, features
