import numpy as np
import pytest

from hwrc.errors import DataError, LimitError, ProgramError
from hwrc.program import (
    Add,
    Builder,
    Concat,
    Cosine,
    Dense,
    Frames,
    Hadamard,
    ImageInput,
    LayerNorm,
    Lookup,
    MatMul,
    Node,
    Output,
    Patches,
    Pool,
    Program,
    Range,
    Rescale,
    Reshape,
    Ring,
    Scan,
    SeriesInput,
    Sign,
    Sparse,
    Table,
)

INT8 = Range.signed(8)
SERIES = SeriesInput([0, 0], [0, 0], Range.signed(16), ("speed", "load"))
IMAGE = ImageInput(4, 4, 2)
SQUARE = Dense([[1, 2], [3, 4]])
LARGEST = MatMul(Ring.from_diagonal(np.ones(1 << 14, int)))
TWO_OUTPUTS = Output([1, 1], [0, 0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Range(1, 5), "must contain zero"),
        (lambda: Range(0, 1 << 62), "too wide"),
        (lambda: Dense([[0.5]]), "must be integers"),
        (lambda: Dense([1, 2]), "must have 2 axes"),
        (lambda: Dense([[70_000]]), "within ±65536"),
        (lambda: Sparse([0, 3], [0], [1], 2), "starts must increase"),
        (lambda: Sparse([0, 2], [1, 0], [1, 1], 2), "strictly increasing"),
        (lambda: Sparse([0, 1], [2], [1], 2), "below 2"),
        (lambda: Sign(np.zeros((1, 1), np.uint8), 9), "1 bytes a row for columns=9"),
        (lambda: Sign(np.array([[0b100]], np.uint8), 2), "past the last column"),
        (lambda: Ring((2,), [[1, 1]]), "offsets below its size 2"),
        (lambda: Hadamard([1, 0], 2), "must be ±1"),
        (lambda: Cosine([1, 0, -1], [1], [0], 4), "power of two"),
        (lambda: Table([1], 0, 2), "length"),
        (lambda: MatMul(SQUARE, [1]), "needs 2 values"),
        (lambda: Scan(Dense([[1, 2]]), 0, INT8), "one column per unit"),
        (lambda: Scan(SQUARE, 0, INT8, leak=[0, 1]), "from 1 to 256"),
        (lambda: Scan(SQUARE, 0, INT8, guard_bits=1), "guard_bits must be 0"),
        (lambda: Scan(SQUARE, 0, INT8, directions=("up", "up")), "distinct"),
        (lambda: Scan(SQUARE, 0, INT8, activation=Table([0, 1], 0)), "does not cover"),
        (lambda: Scan(SQUARE, 0, Range.signed(20)), "at most 16 bits"),
        (lambda: Pool("median"), "'mean', 'max' or 'last'"),
        (lambda: Pool("max", 2), "fraction_bits must be 0"),
        (lambda: SeriesInput([np.nan], [0], INT8), "finite"),
        (lambda: SeriesInput([0], [0], Range.signed(17)), "at most 16 bits"),
        (lambda: Output([1, 2], [0, 0], ("a", "b")), "one positive scale"),
        (lambda: Node("two words", Concat(), (0, 0)), "identifier"),
        (lambda: Program(IMAGE, (), TWO_OUTPUTS), "at least one op"),
        (lambda: Program(IMAGE, (Node("a", Pool("max"), (1,)),), TWO_OUTPUTS), "earlier values"),
        (lambda: Program(IMAGE, (Node("a", Add(), (0, 0)),) * 2, TWO_OUTPUTS), "must be unique"),
        (
            lambda: Program(IMAGE, (Node("a", Concat(), (0, 0)),), TWO_OUTPUTS),
            "2 channels, but the last op has 4",
        ),
    ],
)
def test_constructor_rejects_invalid_argument(build, message):
    with pytest.raises(ProgramError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Hadamard(np.ones(1 << 15, int), 1 << 14), "entries in a 16,384 × 32,768 weight"),
        (lambda: Hadamard([1, 1], 1 << 28), "rows or columns in a weight"),
        (lambda: Program(IMAGE, (Node("a", LARGEST, (0,)),) * 5, TWO_OUTPUTS), "dense forms"),
        (lambda: Output(np.ones(1 << 18), np.zeros(1 << 18)), "labels or outputs are past"),
    ],
)
def test_constructor_rejects_size_past_limit(build, message):
    with pytest.raises(LimitError, match=message):
        build()


@pytest.mark.parametrize(
    ("port", "op", "inputs", "message"),
    [
        (SERIES, MatMul(Dense([[1, 2, 3]])), 1, "takes 3 channels, not 2"),
        (SERIES, MatMul(SQUARE), 2, "one input, got 2"),
        (SERIES, MatMul(SQUARE, [1 << 61, 0]), 1, "too wide"),
        (SERIES, Rescale([1, 2, 3], INT8), 1, "one per channel"),
        (SERIES, Rescale(-50, INT8), 1, "too wide"),
        (SERIES, Add((0, 0)), 3, "one shift"),
        (SERIES, Add((0, 60)), 2, "too wide"),
        (SERIES, Add((0, np.int64(60))), 2, "too wide"),
        (SERIES, Lookup(Table([0, 1], 0)), 1, "does not cover"),
        (SERIES, LayerNorm(4, INT8, 1 << 52), 1, "too wide"),
        (SERIES, Patches(2, 2), 1, "expected a grid"),
        (SERIES, Reshape((2,)), 1, "cannot reshape"),
        (SERIES, Frames(2, 3), 1, "hop=3 from 1"),
        (SERIES, Pool("mean", 16, (1 << 31) - 1), 1, "too wide"),
        (SERIES, Scan(SQUARE, 0, INT8, directions=("up",)), 1, "cannot scan"),
        (SERIES, Scan(SQUARE, 0, INT8, 50), 1, "too wide"),
        (SERIES, Scan(SQUARE, 0, INT8, np.int64(50)), 1, "too wide"),
        (IMAGE, Frames(2, 1), 1, "expected a series"),
        (IMAGE, Patches(5, 1), 1, "positive sizes"),
        (IMAGE, Reshape((31,)), 1, "cannot reshape"),
    ],
)
def test_type_inference_error_names_the_node(port, op, inputs, message):
    with pytest.raises(ProgramError, match=f"{type(op).__name__} 'invalid': .*{message}"):
        Builder(port).add(op, *[0] * inputs, name="invalid")


def test_concat_rejects_series_with_different_periods():
    builder = Builder(SERIES)
    with pytest.raises(ProgramError, match="periods must match"):
        builder.add(Concat(), 0, builder.add(Frames(2, 2), 0))


def test_builder_adds_suffix_to_duplicate_node_names():
    builder = Builder(SERIES)
    for _ in range(3):
        builder.add(Add(), 0, 0)
    assert [node.name for node in builder.nodes] == ["add", "add_2", "add_3"]


def test_max_steps_is_the_longest_accepted_input():
    builder = Builder(SERIES)
    builder.add(Pool("last", max_steps=3), builder.add(Frames(4, 4), 0))
    program = builder.finish(Output(np.ones(8), np.zeros(8)))
    assert program.max_steps == 15
    program.reference(np.zeros((1, 15, 2)))
    with pytest.raises(LimitError, match="pools at most 3"):
        program.reference(np.zeros((1, 16, 2)))


@pytest.mark.parametrize(
    ("port", "raw", "message"),
    [
        (SERIES, [[[0, 0], [0, np.nan]]], "series 0 has nan at step 1, channel load"),
        (SERIES, np.zeros((5, 2)), r"\[batch, time, 2\], not \[5, 2\]"),
        (IMAGE, np.zeros((1, 4, 5, 2)), r"\[batch, 4, 4, 2\], not \[1, 4, 5, 2\]"),
        (IMAGE, np.full((1, 4, 4, 2), 0.5), "image 0 has 0.5 at row 0, column 0"),
        (IMAGE, np.full((1, 4, 4, 2), 256), "from 0 to 255"),
    ],
)
def test_quantize_error_names_the_invalid_value(port, raw, message):
    with pytest.raises(DataError, match=message):
        port.quantize(raw)
