"""The builder of conformance cases, with random weights and tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwrc.program import (
    Builder,
    Cosine,
    Dense,
    Hadamard,
    ImageInput,
    MatMul,
    Output,
    Program,
    Range,
    Rescale,
    Ring,
    Scan,
    SeriesInput,
    Sign,
    Sparse,
    Table,
)

STRUCTURES = ("dense", "sparse", "sign", "ring", "hadamard", "cosine")


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A program and a batch of raw data for it."""

    name: str
    program: Program
    raw: np.ndarray

    def __repr__(self):
        return self.name

    @property
    def is_series(self):
        """Whether the program takes a series, and so can be streamed, rather than images."""
        return isinstance(self.program.input, SeriesInput)

    @cached_property
    def expected(self):
        """The reference's integers."""
        return self.program.reference(self.raw)


def create_random_weight(rng, structure, rows, columns, max_weight=127):
    """Return a weight with entries up to ±`max_weight`. A non-square ring becomes dense."""
    values = rng.integers(-max_weight, max_weight + 1, (rows, columns))
    if structure == "sparse":
        return Sparse.from_dense(values * (rng.random(values.shape) < 0.3))
    if structure == "sign":
        signs = np.where(values < 0, -max_weight, max_weight)
        corrected = rng.random(values.shape) < rng.choice([0, 0.15])
        return Sign.from_dense(np.where(corrected, values // 2, signs), max_weight)
    if structure == "ring" and rows == columns:
        offsets = rng.permutation(rows)[: rng.integers(1, 4)]
        return Ring(tuple(offsets.tolist()), values[: len(offsets)])
    if structure == "hadamard":
        return Hadamard(rng.choice([-1, 1], columns), rows, max_weight)
    if structure == "cosine":
        wave = np.rint(max_weight * np.cos(np.arange(16) * np.pi / 8)).astype(int)
        return Cosine(wave, rng.integers(16, size=rows), rng.integers(16, size=rows), columns)
    return Dense(values)


def create_tanh_table(domain, bits, index_bits=8, power=1):
    """Return a table of `tanh**power` that maps `domain` to ±4, with signed `bits`-bit values."""
    peak = (1 << bits - 1) - 1
    return Table.from_function(
        lambda x: peak * np.tanh(4 * x / max(domain.max_magnitude, 1)) ** power,
        domain,
        Range.signed(bits),
        index_bits,
    )


def create_random_table(rng, domain, output, index_bits):
    """Return a table of independent random entries, which has steep slopes of both signs."""
    return Table.from_function(
        lambda x: rng.integers(output.low, output.high + 1, x.shape), domain, output, index_bits
    )


class CaseBuilder(Builder):
    """A builder with input data, from which it chooses shifts that saturate only some values."""

    def __init__(self, input, raw, rng):
        super().__init__(input)
        self.raw, self.rng = raw, rng

    @classmethod
    def for_series(cls, rng, channels=2, bits=8, steps=24, batch=3):
        """Start with unscaled random integers. The first two steps are the range's bounds."""
        limits = Range.signed(bits)
        raw = rng.integers(limits.low, limits.high + 1, (batch, steps, channels))
        raw[0, :1], raw[0, 1:2] = limits.low, limits.high
        port = SeriesInput(np.zeros(channels), np.zeros(channels, int), limits)
        return cls(port, raw.astype(np.float32), rng)

    @classmethod
    def for_images(cls, rng, height=6, width=4, channels=2, batch=3):
        """Start with random pixels. The last image is all 255."""
        raw = rng.integers(256, size=(batch, height, width, channels), dtype=np.uint8)
        raw[-1] = 255
        return cls(ImageInput(height, width, channels), raw, rng)

    @property
    def last_value(self):
        return len(self.nodes)

    def append_op(self, op):
        """Apply `op` to the last value."""
        self.add(op, self.last_value)
        return self

    def add_matmul(self, rows, structure="dense", max_weight=127, bias=True):
        x = self.types[-1]
        weight = create_random_weight(self.rng, structure, rows, x.channels, max_weight)
        max_bias = max_weight * x.range.max_magnitude // 4 + 1
        return self.append_op(
            MatMul(weight, self.rng.integers(-max_bias, max_bias, rows) if bias else None)
        )

    def add_rescale(self, target, per_channel=False):
        shift = max(self._estimate_magnitude_bits() - target.max_magnitude.bit_length() + 1, 0)
        if per_channel:
            shift = shift + self.rng.integers(-1, 2, self.types[-1].channels)
        return self.append_op(Rescale(shift, target))

    def add_scan(
        self, structure="dense", bits=8, max_weight=127, table_bits=0, leaky=False, **options
    ):
        """Add a scan in which the drive and the recurrence have similar magnitudes.

        With `table_bits`, the activation is a tanh table of up to 2**table_bits segments.
        """
        units, limits = self.types[-1].channels, Range.signed(bits)
        columns = units * max(len(options.get("feedback", ())), 1)
        weight = create_random_weight(self.rng, structure, units, columns, max_weight)
        gain = int(np.linalg.norm(weight.to_dense(), axis=1).mean()).bit_length()
        recurrent_shift = gain + (2 if table_bits else 0)
        drive = self._estimate_magnitude_bits() - bits + 1
        shift = max(recurrent_shift, drive)
        if table_bits:
            options["activation"] = create_tanh_table(limits, bits, table_bits)
        if leaky:
            options["leak"] = self.rng.choice([1, 16, 77, 128, 255, 256], units)
        return self.append_op(Scan(weight, shift, limits, shift - drive, **options))

    def build_case(self, name, labelled=False):
        channels = self.types[-1].channels
        if labelled:
            output = Output.from_labels(tuple(f"class {i}" for i in range(channels)), 2.0**-7)
        else:
            output = Output(self.rng.uniform(0.001, 0.1, channels), self.rng.normal(size=channels))
        return Case(name, self.finish(output), self.raw)

    def _estimate_magnitude_bits(self):
        """Return the bit length of the 70th percentile of the last value's magnitudes."""
        values = self.input.quantize(self.raw)
        if self.nodes:
            channels = self.types[-1].channels
            values = self.finish(Output(np.ones(channels), np.zeros(channels))).reference(self.raw)
        magnitudes = np.abs(values.astype(np.int64))
        return int(np.quantile(magnitudes, 0.7)).bit_length() if magnitudes.size else 0
