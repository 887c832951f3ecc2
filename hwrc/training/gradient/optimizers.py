"""Muon for hidden weight matrices and AdamW for the rest. Their rates are tensors on the device."""

import torch
from torch import Tensor, nn

from hwrc.nn.linear import QuantLinear

_MOMENTUM = 0.9
_ADAM_LEARNING_RATE = 3e-3
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
"""The quintic iteration of Jordan et al. (2024), which moves all singular values toward 1."""


class Muon(torch.optim.Optimizer):
    """Orthogonalized Nesterov momentum. torch's version needs bfloat16, which many CPUs lack."""

    def __init__(self, matrices: list[Tensor], learning_rate: Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": learning_rate})
        self.weight_decay = weight_decay
        for matrix in matrices:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalize_matrix(matrix.grad.lerp(momentum, _MOMENTUM).flatten(1))
            aspect_gain = max(len(update) / update.shape[1], 1) ** 0.5
            decay = matrix * self.weight_decay
            change = torch.add(decay, update.reshape(matrix.shape), alpha=aspect_gain)
            matrix.addcmul_(change, group["lr"], value=-1)


def _orthogonalize_matrix(x: Tensor) -> Tensor:
    if len(x) > x.shape[1]:
        return _orthogonalize_matrix(x.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class CombinedOptimizer:
    """Muon and AdamW for one model, on one learning rate schedule.

    Muon trains the weight of every linear or convolutional layer except the last, which is the
    classification head. `learning_rate` and `weight_decay` apply to Muon only.
    """

    def __init__(self, model: nn.Module, learning_rate: float, weight_decay: float) -> None:
        *hidden_layers, _ = (
            layer
            for layer in model.modules()
            if isinstance(layer, QuantLinear | nn.Linear | nn.Conv2d)
        )
        matrices = [layer.weight for layer in hidden_layers if layer.weight.requires_grad]
        matrix_set = set(matrices)
        others = [p for p in model.parameters() if p.requires_grad and p not in matrix_set]
        device = next(model.parameters()).device
        self.peak_learning_rates = learning_rate, _ADAM_LEARNING_RATE
        muon_rate, adam_rate = torch.zeros(2, device=device)
        self.optimizers = [
            Muon(matrices, muon_rate, weight_decay),
            torch.optim.AdamW(others, adam_rate, fused=True, capturable=device.type == "cuda"),
        ]

    def set_learning_rate_factor(self, factor: float) -> None:
        """Set each learning rate to `factor` times its peak, in place, as a CUDA graph requires."""
        for optimizer, peak in zip(self.optimizers, self.peak_learning_rates, strict=True):
            optimizer.param_groups[0]["lr"].fill_(peak * factor)

    def step(self) -> None:
        for optimizer in self.optimizers:
            optimizer.step()

    def state_dict(self) -> list[dict]:
        return [optimizer.state_dict() for optimizer in self.optimizers]

    def load_state_dict(self, states: list[dict]) -> None:
        """Load the moment estimates only. The parameter groups depend on this run's device."""
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state["state"]})
