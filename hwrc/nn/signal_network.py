"""The network of an ESN, an R²SP or a physical reservoir: fixed layers and a ridge readout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.arithmetic import QuantSquare
from hwrc.nn.base import StreamState, to_integer_array
from hwrc.nn.containers import ApplyLayer, Operand, bind_forward, bind_lowering
from hwrc.nn.fixed import Projection
from hwrc.nn.inputs import PROGRAM_INPUT, InputQuantizer
from hwrc.nn.layout import Concatenation, Reinterpret
from hwrc.nn.pooling import Pooling
from hwrc.nn.readout import Readout
from hwrc.nn.reservoir import DrivenReservoir
from hwrc.nn.serialization import collect_float_weights
from hwrc.nn.sliding import WindowPooling
from hwrc.program import Builder, Latest, Output, Pool, Program, SlidingPool
from hwrc.program.graph import Window


class SignalNetwork(nn.Module):
    """An ESN, or with static layers an R²SP (Butcher et al. 2010).

    Its units are those of the `stages`, then of `input_layer` (Eq. 3), then of `state_layer`
    (Eq. 4). A step's features are these units, then optionally their squares and the input
    (Eq. 2). Each of the `pools` reduces all features over the series, or over a sliding window.
    In a series stack each stage reads
    the previous one; otherwise each reads the input. Without stages, the input holds the states
    of a physical reservoir.
    """

    def __init__(
        self,
        input_quantizer: InputQuantizer,
        stages: Sequence[DrivenReservoir] = (),
        *,
        is_series_stack: bool = True,
        input_layer: Projection | None = None,
        state_layer: Projection | None = None,
        has_squares: bool = False,
        has_direct_input: bool = False,
        pools: Sequence[Pool | SlidingPool] = (),
    ) -> None:
        super().__init__()
        self.input_quantizer = input_quantizer
        self.stage_modules = nn.ModuleList(stages)
        self.is_series_stack = is_series_stack
        self.input_layer = input_layer
        self.state_layer = state_layer
        self.fraction_bits = (stages[0].reservoir if stages else input_quantizer).fraction_bits
        bits = self.fraction_bits + 1
        self.square = QuantSquare(BoundedActivation("saturate", bits)) if has_squares else None
        self.direct_input = BoundedActivation("saturate", bits) if has_direct_input else None
        self.pools = nn.ModuleList(
            Pooling(op) if isinstance(op, Pool) else WindowPooling(op, bits) for op in pools
        )
        self.concatenate = Concatenation()
        self.to_lsb = Reinterpret(0)
        self.readout: Readout | None = None

    @property
    def stages(self) -> list[DrivenReservoir]:
        return [stage for stage in self.stage_modules if isinstance(stage, DrivenReservoir)]

    @property
    def has_direct_input(self) -> bool:
        return self.direct_input is not None

    @property
    def window(self) -> Window | None:
        """The window of the sliding pools in input steps, if there are any."""
        ops = [pool.op for pool in self.pools if isinstance(pool, WindowPooling)]
        period = self.input_quantizer.period
        return Window(max(op.window for op in ops) * period, ops[0].hop * period) if ops else None

    @property
    def has_series_features(self) -> bool:
        """Whether the features have a time axis, of steps or of hops."""
        return not self.pools or self.window is not None

    @property
    def unit_count(self) -> int:
        """The number of reservoir units and static units."""
        sizes = [stage.reservoir.units for stage in self.stages] or [self.input_quantizer.channels]
        static_layers = [layer for layer in (self.input_layer, self.state_layer) if layer]
        return sum(sizes) + sum(layer.linear.output_channels for layer in static_layers)

    def get_feature_units(self) -> np.ndarray:
        """Return the index of the unit that produces each feature, or −1 for the direct input."""
        units = np.tile(np.arange(self.unit_count), 1 + bool(self.square))
        inputs = np.full(self.input_quantizer.channels * self.has_direct_input, -1)
        return np.tile(np.concatenate([units, inputs]), max(len(self.pools), 1))

    def get_float_weights(self) -> dict[str, np.ndarray]:
        """Return the unrounded fixed weights in float32, under their names in a model file."""
        return collect_float_weights(
            {
                "inlet": self.input_quantizer,
                **{f"stages.{index}": stage for index, stage in enumerate(self.stages)},
                "input_layer": self.input_layer,
                "state_layer": self.state_layer,
            }
        )

    def _connect_features(self, apply: ApplyLayer[Operand], raw: Any) -> Operand:
        """Run or lower the fixed layers with `apply`, and return the features in LSBs."""
        u = apply(self.input_quantizer, raw, "")
        blocks = [] if self.stages else [u]
        for stage in self.stages:
            blocks.append(apply(stage, blocks[-1] if blocks and self.is_series_stack else u, ""))
        if self.state_layer:
            blocks = [apply(self.concatenate, blocks, "states")]
        if self.input_layer:
            blocks.append(apply(self.input_layer, u, "input_layer"))
        if self.state_layer:
            blocks.append(apply(self.state_layer, blocks[0], "state_layer"))
        if self.square:
            units = apply(self.concatenate, blocks, "neurons")
            blocks = [units, apply(self.square, units, "square")]
        if self.direct_input:
            blocks.append(apply(self.direct_input, u, "direct"))
        features = apply(self.concatenate, blocks, "features")
        pooled = [
            apply(pool, features, pool.op.kind)
            for pool in self.pools
            if isinstance(pool, Pooling | WindowPooling)
        ]
        in_lsb = [apply(self.to_lsb, x, "") for x in pooled or [features]]
        return apply(self.concatenate, in_lsb, "pooled")

    def compute_features(self, raw: Tensor, state: StreamState | None = None) -> Tensor:
        """Return the readout's input in LSBs: `[batch, time, features]`, or `[batch, features]`.

        The second applies unless `has_series_features`. Pass one `state` to all chunks of a series.
        """
        return self._connect_features(bind_forward(state), raw).values

    def predict_from_features(self, features: Tensor) -> Tensor:
        """Return float64 class scores, or predictions in the user's units."""
        assert self.readout is not None
        y, output = self.readout(features), self.readout.output
        return y * y.new_tensor(output.scale) + y.new_tensor(output.offset)

    def forward(self, raw: Tensor, state: StreamState | None = None) -> Tensor:
        return self.predict_from_features(self.compute_features(raw, state))

    def integers(self, raw: ArrayLike) -> np.ndarray:
        """Return the program's int64 result for `raw`, computed by torch on the module's device."""
        assert self.readout is not None
        port, device = self.input_quantizer.port, self.readout.weight.device
        features = self.compute_features(torch.tensor(port.validate_batch(raw), device=device))
        result = self.readout(features)
        if self.window:
            # The result is that of the last hop, or zeros before the first.
            result = result[:, -1] if result.shape[1] else result.sum(1)
        return to_integer_array(result)

    def lower(self) -> Program:
        """Return the integer program. Without a readout, its result is the features."""
        builder = Builder(self.input_quantizer.port)
        features = self._connect_features(bind_lowering(builder), PROGRAM_INPUT).value_index
        if self.readout:
            program = self.readout.finish_program(builder, features)
            if not self.window:
                return program
            builder.add(Latest(), len(program.nodes))
            return builder.finish(program.output)
        feature_count = builder.types[features].channels
        return builder.finish(Output(np.ones(feature_count), np.zeros(feature_count)))
