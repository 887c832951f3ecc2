"""A classifier of images or series whose layers are trained by gradient descent."""

import numpy as np
import torch
from torch import Tensor, nn

from hwrc.nn.base import (
    Layer,
    QuantTensor,
    QuantValue,
    SerializedMembers,
    StreamState,
    set_quantized,
    to_integer_array,
)
from hwrc.nn.containers import Sequential, bind_forward
from hwrc.nn.inputs import PROGRAM_INPUT, InputQuantizer, PixelInput
from hwrc.nn.linear import QuantLinear
from hwrc.program import Builder, Output, Program


class CalibratedModule(nn.Module):
    """A model that trains in float until `calibrate_scales` is called."""

    @torch.no_grad()
    def calibrate_scales(self, batch: Tensor) -> None:
        """Switch to quantized mode: fold the batch norms, and choose scales on `batch`."""
        set_quantized(self, True)
        for layer in self.modules():
            if isinstance(layer, QuantLinear):
                layer.calibrate_weight_scales()
        self.eval()(batch)


class QuantClassifier(CalibratedModule):
    """Maps a batch of raw data to class scores. It starts in float mode."""

    def __init__(self, input_layer: PixelInput | InputQuantizer, layers: Sequential) -> None:
        super().__init__()
        self.input_layer = input_layer
        self.layers = layers
        set_quantized(self, False)

    def get_serialized_members(self) -> SerializedMembers:
        """Return the sublayers that a model file stores, keyed by their names in the file."""
        return {"inlet": self.input_layer, "layers": self.layers}

    def forward(self, raw: Tensor, state: StreamState | None = None) -> Tensor:
        return self.run_layers(raw, self.layers, state=state).values

    def run_layers(
        self,
        raw: Tensor,
        *layers: Layer,
        state: StreamState | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> QuantTensor:
        """Apply the input layer to `raw`, convert its result to `dtype`, and apply `layers`."""
        apply = bind_forward(state)
        x = apply(self.input_layer, raw, "")
        x = QuantTensor(x.values.to(dtype), x.fraction_bits)
        for layer in layers:
            x = apply(layer, x, "")
        return x

    @torch.no_grad()
    def integers(self, raw: Tensor | np.ndarray) -> np.ndarray:
        """Return the program's int64 result for `raw`, computed exactly in float64."""
        raw = torch.as_tensor(raw, device=next(self.parameters()).device)
        scores = self.eval().run_layers(raw, self.layers, dtype=torch.float64).values
        return to_integer_array(scores * 2.0 ** self._lower_layers()[1].fraction_bits)

    def lower(self, labels: tuple[str, ...]) -> Program:
        """Return the integer program, whose outputs are the scores of the classes `labels`."""
        builder, scores = self._lower_layers()
        return builder.finish(Output.from_labels(labels, 2.0**-scores.fraction_bits))

    def _lower_layers(self) -> tuple[Builder, QuantValue]:
        builder = Builder(self.input_layer.port)
        x = self.input_layer.lower(builder, PROGRAM_INPUT, "")
        return builder, self.layers.lower(builder, x, "")
