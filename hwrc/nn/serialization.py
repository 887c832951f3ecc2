"""Conversion between layers and the float weights of a model file."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from hwrc.errors import ModelFileError
from hwrc.nn.base import Layer, SerializedMembers


def collect_float_weights(members: SerializedMembers) -> dict[str, np.ndarray]:
    """Return every weight under `members`, keyed by its dotted path of serialized names."""
    return {
        key: weight.detach().cpu().numpy() if isinstance(weight, Tensor) else weight
        for key, weight in _iterate_weights(members)
    }


@torch.no_grad()
def load_float_weights(members: SerializedMembers, arrays: Mapping[str, np.ndarray]) -> None:
    """Copy `arrays` into the torch tensors under `members`. Fixed matrices are left unchanged."""
    for key, weight in _iterate_weights(members):
        if isinstance(weight, Tensor):
            ModelFileError.require(
                key in arrays and arrays[key].shape == weight.shape,
                f"the model's settings require a float weight {key!r} of shape "
                f"{list(weight.shape)}, which the file lacks; train the model again",
            )
            weight.copy_(torch.tensor(arrays[key]))


def _iterate_weights(
    members: SerializedMembers, prefix: str = ""
) -> Iterator[tuple[str, Tensor | np.ndarray]]:
    for name, member in members.items():
        if isinstance(member, Layer):
            yield from _iterate_weights(member.get_serialized_members(), f"{prefix}{name}.")
        elif member is not None:
            yield prefix + name, member
