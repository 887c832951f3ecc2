"""Layers for endless streams, and the form in which a windowed classifier is trained."""

from torch import Tensor

from hwrc.nn.base import Layer, QuantTensor, QuantValue, StreamState, set_quantized
from hwrc.nn.classifier import CalibratedModule
from hwrc.nn.containers import Sequential
from hwrc.nn.pooling import reduce_windows
from hwrc.nn.quantizers import ActivationQuantizer
from hwrc.program import Builder, Latest, SlidingPool


class SlidingSum(Layer):
    """After every `hop` steps, the sum of the last `window` steps, narrowed by `quantizer`.

    The binary point moves so that the result is between a half and all of the mean.
    """

    is_stateful = True

    def __init__(self, window: int, hop: int, quantizer: ActivationQuantizer) -> None:
        super().__init__()
        self.op = SlidingPool("sum", window, hop)
        self.quantizer = quantizer
        self.divisor_bits = (window - 1).bit_length()

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        sums = reduce_windows(self, self.op, x.values, state)
        return self.narrow_sums(QuantTensor(sums, x.fraction_bits))

    def narrow_sums(self, sums: QuantTensor) -> QuantTensor:
        """Return the layer's result for the exact window `sums`."""
        scaled = sums.values * 2.0**-self.divisor_bits
        return self.quantizer(QuantTensor(scaled, sums.fraction_bits + self.divisor_bits))

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        sums = builder.add(self.op, x.value_index, name=name)
        fraction_bits = x.fraction_bits + self.divisor_bits
        return self.quantizer.lower(builder, QuantValue(sums, fraction_bits), name)


class LatestStep(Layer):
    """The most recent step of a series, or zeros before the first: `[batch, channels]`."""

    is_stateful = True

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        state = {} if state is None else state
        if x.values.shape[1]:
            state[self] = x.values[:, -1]
        zeros = x.values.new_zeros(len(x.values), x.values.shape[2])
        return QuantTensor(state.get(self, zeros), x.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return QuantValue(builder.add(Latest(), x.value_index, name=name), x.fraction_bits)


class WindowTrainingModule(CalibratedModule):
    """Scores one window of front-end features per sample, with the layers of a stream model.

    The input is `[batch, frames, channels + 1]`: integer features with `fraction_bits`, and a last
    channel that is 0 after the end of a short recording. `body` emits a step every `stride`
    frames. In training, samples run in pairs: each even one starts from a reset state, and the
    next continues from the state that it leaves, as a window in a stream does.
    """

    def __init__(
        self, body: Sequential, pool: SlidingSum, head: Sequential, stride: int, fraction_bits: int
    ) -> None:
        super().__init__()
        self.body, self.pool, self.head = body, pool, head
        self.stride, self.fraction_bits = stride, fraction_bits
        self.frame_count = pool.op.window * stride
        set_quantized(self, False)

    def forward(self, windows: Tensor) -> Tensor:
        windows = windows[:, : self.frame_count].float()
        features = windows[..., :-1] * 2.0**-self.fraction_bits
        if self.training and len(windows) % 2 == 0:
            features = features.reshape(len(windows) // 2, 2 * self.frame_count, -1)
        steps = self.body(QuantTensor(features, self.fraction_bits))
        is_recorded = windows[:, self.stride - 1 :: self.stride, -1:]
        sums = (steps.values.reshape(len(windows), self.pool.op.window, -1) * is_recorded).sum(1)
        return self.head(self.pool.narrow_sums(QuantTensor(sums, steps.fraction_bits))).values
