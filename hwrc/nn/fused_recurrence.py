"""A recurrence with fixed weights whose backward pass is a reverse scan, with no autograd graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class FusedRecurrence(torch.autograd.Function):
    """`x(t) = activate(drive(t) + matrix × x(t − 1))`, on `[time, sequences, units]`.

    `activate` works in place. `compute_slope` returns its derivative from its result.
    """

    @staticmethod
    def forward(
        context: Any,
        drive: Tensor,
        matrix: Tensor,
        activate: Callable[[Tensor], object],
        compute_slope: Callable[[Tensor], Tensor],
    ) -> Tensor:
        states = drive.clone(memory_format=torch.contiguous_format)
        previous_state = None
        for state in states:
            if previous_state is not None:
                state.addmm_(previous_state, matrix.T)
            activate(state)
            previous_state = state
        context.save_for_backward(states, matrix)
        context.compute_slope = compute_slope
        return states

    @staticmethod
    def backward(context: Any, state_gradients: Tensor) -> Any:
        states, matrix = context.saved_tensors
        drive_gradients = state_gradients.clone(memory_format=torch.contiguous_format)
        slopes = context.compute_slope(states).unbind()
        next_gradient = None
        for gradient, slope in zip(drive_gradients.unbind()[::-1], slopes[::-1], strict=True):
            if next_gradient is not None:
                gradient.addmm_(next_gradient, matrix)
            next_gradient = gradient.mul_(slope)
        return drive_gradients, None, None, None
