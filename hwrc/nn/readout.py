"""The linear map from a signal network's features to its outputs, fitted by ridge regression."""

import numpy as np
import torch
from torch import Tensor, nn

from hwrc.program import Builder, Dense, MatMul, Output, Program, Rescale, Sign


class Readout(nn.Module):
    """`y = weight × features + bias`, with features and results in LSBs.

    `weight` is `[outputs, features]`: integers in the quantized model, and reals in the float
    model. `output` converts y to the user's units. In a model that can be fed its own output,
    `feedback_rescale` first narrows y to the input's format.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        output: Output,
        feedback_rescale: Rescale | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float64))
        self.register_buffer("bias", torch.tensor(bias, dtype=torch.float64))
        self.output = output
        self.feedback_rescale = feedback_rescale

    def forward(self, features: Tensor) -> Tensor:
        y = features @ self.weight.T + self.bias
        if (rescale := self.feedback_rescale) is None:
            return y
        y = y * y.new_tensor(np.exp2(-rescale.get_channel_shifts(self.output.channels)))
        return y.round().clamp(rescale.range.low, rescale.range.high)

    def finish_program(self, builder: Builder, features_index: int) -> Program:
        """Append the readout of the value `features_index` to `builder`, and return the program."""
        weight, bias = (x.cpu().numpy().astype(np.int64) for x in (self.weight, self.bias))
        sums = builder.add(build_readout_op(weight, bias), features_index, name="readout")
        if self.feedback_rescale:
            builder.add(self.feedback_rescale, sums, name="as_input")
        return builder.finish(self.output)


def build_readout_op(weight: np.ndarray, bias: np.ndarray) -> MatMul:
    """Return the product with an integer `weight`, at one bit per entry if all entries are ±1."""
    program_weight = Sign.from_dense(weight, 1) if np.all(np.abs(weight) == 1) else Dense(weight)
    return MatMul(program_weight, bias, trained=True)
