"""A helper that runs the ops of one lowered layer."""

import numpy as np

from hwrc.nn.base import QuantValue
from hwrc.program import Builder, Output, Range, SeriesInput


def run_lowered_layer(layer, integers, fraction_bits):
    """Return the real-valued reference result for int16 `[batch, time, channels]` `integers`."""
    channels = integers.shape[2]
    builder = Builder(SeriesInput(np.zeros(channels), np.zeros(channels, int), Range.signed(16)))
    result = layer.lower(builder, QuantValue(0, fraction_bits), "layer")
    output_count = builder.types[result.value_index].channels
    program = builder.finish(Output(np.ones(output_count), np.zeros(output_count)))
    return program.reference(integers) / 2**result.fraction_bits
