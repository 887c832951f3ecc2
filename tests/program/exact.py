"""docs/arithmetic.md implemented again, for one sample, in Python's integers and fractions.

It shares no arithmetic with the NumPy reference. A tensor is nested lists, channels innermost.
"""

import math
from fractions import Fraction

from hwrc.program import Cosine, Dense, Hadamard, Ring, Sign, Sparse


def run_program(program, sample):
    values = [sample]
    for node, result in zip(program.nodes, program.types[1:], strict=True):
        if not all(values[i] for i in node.inputs):  # A series that ends before its first hop.
            values.append([] if result.is_series else [0] * result.channels)
            continue
        values.append(_OPS[type(node.op).__name__](node.op, *(values[i] for i in node.inputs)))
    return values[-1]


def get_weight_entry(weight, i, j):
    match weight:
        case Dense():
            return int(weight.values[i, j])
        case Sparse():
            row = range(weight.starts[i], weight.starts[i + 1])
            return sum(int(weight.values[k]) for k in row if weight.indices[k] == j)
        case Sign():
            sign = (-1) ** (int(weight.negative[i, j // 8]) >> j % 8 & 1)
            correction = get_weight_entry(weight.corrections, i, j) if weight.corrections else 0
            return sign * weight.magnitude + correction
        case Ring():
            diagonals = zip(weight.offsets, weight.values, strict=True)
            return sum(int(v[i]) for offset, v in diagonals if (i - offset) % len(v) == j)
        case Hadamard():
            return weight.gain * (-1) ** (i & j).bit_count() * int(weight.signs[j])
        case Cosine():
            return int(weight.wave[(weight.steps[i] * j + weight.phases[i]) % len(weight.wave)])


def _build_matrix(weight):
    rows, columns = weight.shape
    return [[get_weight_entry(weight, i, j) for j in range(columns)] for i in range(rows)]


def _compute_dot_product(row, x):
    return sum(w * v for w, v in zip(row, x, strict=True))


def _shift_and_round(value, bits):
    return round(value / Fraction(2) ** int(bits))


def _saturate(value, limits):
    return min(max(value, limits.low), limits.high)


def _look_up(table, x):
    index, fraction = divmod(x - table.low, 2**table.shift)
    entry_value = int(table.values[index])
    if not fraction:
        return entry_value
    return entry_value + _shift_and_round(
        (int(table.values[index + 1]) - entry_value) * fraction, table.shift
    )


def _map_positions(function, *tensors):
    """Apply a function of channel vectors at every position."""
    if isinstance(tensors[0][0], list):
        return [_map_positions(function, *parts) for parts in zip(*tensors, strict=True)]
    return function(*tensors)


def _map_elements(function, *tensors):
    return _map_positions(lambda *vectors: list(map(function, *vectors)), *tensors)


def _flatten_positions(x):
    return [v for part in x for v in _flatten_positions(part)] if isinstance(x[0], list) else [x]


def _run_matmul(op, x):
    matrix = _build_matrix(op.weight)
    bias = [0] * len(matrix) if op.bias is None else op.bias.tolist()
    return _map_positions(
        lambda v: [_compute_dot_product(row, v) + b for row, b in zip(matrix, bias, strict=True)], x
    )


def _run_rescale(op, x):
    def rescale(vector):
        pairs = zip(vector, op.get_channel_shifts(len(vector)), strict=True)
        return [_saturate(_shift_and_round(value, bits), op.range) for value, bits in pairs]

    return _map_positions(rescale, x)


def _run_layer_norm(op, x):
    def normalize(vector):
        n, total = len(vector), sum(vector)
        root = math.isqrt(n * _compute_dot_product(vector, vector) - total**2 + op.epsilon)
        scale = Fraction(2**op.fraction_bits, root)
        return [_saturate(round((n * v - total) * scale), op.range) for v in vector]

    return _map_positions(normalize, x)


def _run_patches(op, x):
    def get_pixel(row, column):
        inside = 0 <= row < len(x) and 0 <= column < len(x[0])
        return x[row][column] if inside else [0] * len(x[0][0])

    def list_origins(length):
        return range(-op.padding[0], length + op.padding[1] - op.size + 1, op.stride)

    def extract_patch(top, left):
        offsets = range(op.size)
        return [v for i in offsets for j in offsets for v in get_pixel(top + i, left + j)]

    return [
        [extract_patch(top, left) for left in list_origins(len(x[0]))]
        for top in list_origins(len(x))
    ]


def _run_frames(op, x):
    padded = [[0] * len(x[0])] * op.length + x
    ends = range(op.hop, len(x) + 1, op.hop)
    return [[v for step in padded[end : end + op.length] for v in step] for end in ends]


def _run_reshape(op, x):
    items = [value for vector in _flatten_positions(x) for value in vector]
    for size in reversed(op.shape):
        items = [items[i : i + size] for i in range(0, len(items), size)]
    return items[0]


def _run_pool(op, x):
    reduce = {
        "mean": lambda values: round(Fraction(sum(values) << op.fraction_bits, len(values))),
        "max": max,
        "last": lambda values: values[-1],
    }[op.kind]
    return [reduce(channel) for channel in zip(*_flatten_positions(x), strict=True)]


def _run_sliding_pool(op, x):
    padded = [[0] * len(x[0])] * op.window + x
    reduce = {"sum": sum, "max": max}[op.kind]
    windows = (padded[end : end + op.window] for end in range(op.hop, len(x) + 1, op.hop))
    return [[reduce(channel) for channel in zip(*window, strict=True)] for window in windows]


def _run_log_spectrum(op, x):
    def rotate(z, turns):
        cosine, sine = (round(16384 * f(2 * math.pi * turns)) for f in (math.cos, math.sin))
        a, b = int(z.real), int(z.imag)
        return complex((a * cosine >> 16) + (b * sine >> 16), (b * cosine >> 16) - (a * sine >> 16))

    def transform(z):
        """Python's complex numbers hold integers below 2**53 exactly."""
        n = len(z)
        if n == 2:
            return [z[0] + z[1], z[0] - z[1]]
        parts = (
            [[value] for value in z]
            if n == 4
            else [
                [rotate(value, q * k / n) for k, value in enumerate(transform(z[q::4]))]
                for q in range(4)
            ]
        )
        turns = (1, -1j, -1, 1j)
        return [
            sum(turns[p * q % 4] * parts[q][k] for q in range(4))
            for p in range(4)
            for k in range(n // 4)
        ]

    def compute_log(value):
        exponent = value.bit_length() - 5
        return 4 * exponent + sum(value >> exponent >= limit for limit in (19, 23, 27))

    def compute_levels(frame):
        n, edges = op.size, op.edges.tolist()
        w = [v * round(4096 * math.sin(math.pi * i / n) ** 2) for i, v in enumerate(frame)]
        z = transform([complex(a, b) for a, b in zip(w[::2], w[1::2], strict=True)])

        def compute_power(k):
            a, b = z[k], z[-k].conjugate()
            value = rotate(a + b, 0) + rotate(-1j * (a - b), k / n)
            return (int(value.real) >> 6) ** 2 + (int(value.imag) >> 6) ** 2

        levels = []
        for low, peak, high, floor in zip(
            edges, edges[1:], edges[2:], op.floors.tolist(), strict=False
        ):
            energy = sum(
                compute_power(k) * min((k - low) * (high - peak), (high - k) * (peak - low))
                for k in range(low, high)
            )
            levels.append(compute_log(energy + floor) - compute_log(floor))
        return levels

    return _map_positions(compute_levels, x)


def _run_softmax(op, x):
    def normalize(vector):
        entries = op.table.values.tolist()
        terms = [entries[min(max(vector) - value, len(entries) - 1)] for value in vector]
        return [round(Fraction(term << 14, sum(terms))) for term in terms]

    return _map_positions(normalize, x)


def _run_arg_max(op, x):
    return _map_positions(lambda v: [v.index(max(v)) if max(v) >= op.threshold else -1], x)


def _run_scan_line(op, drives):
    matrix, register, x, states = _build_matrix(op.weight), [0] * op.units, [0] * op.units, []
    for drive in drives:
        feedback_input = [_look_up(table, value) for table in op.feedback for value in x] or x
        for i, row in enumerate(matrix):
            total = (drive[i] << op.drive_shift) + _compute_dot_product(row, feedback_input)
            a = _saturate(_shift_and_round(total, op.shift), op.range)
            a = _look_up(op.activation, a) if op.activation else a
            leak = 256 if op.leak is None else int(op.leak[i])
            register[i] += _shift_and_round(((a << op.guard_bits) - register[i]) * leak, 8)
        x = [_shift_and_round(value, op.guard_bits) for value in register]
        states.append(x)
    return states


def _run_scan(op, x):
    def scan_line(line, backward):
        return _run_scan_line(op, line[::-1])[::-1] if backward else _run_scan_line(op, line)

    def scan_direction(direction):
        backward = direction in ("up", "left")
        if direction in ("right", "left"):
            return [scan_line(row, backward) for row in x]
        if not isinstance(x[0][0], list):
            return scan_line(x, backward)
        columns = [scan_line(column, backward) for column in zip(*x, strict=True)]
        return [list(row) for row in zip(*columns, strict=True)]

    return _run_concat(op, *map(scan_direction, op.directions))


def _run_concat(op, *tensors):
    return _map_positions(
        lambda *vectors: [value for vector in vectors for value in vector], *tensors
    )


_OPS = {
    "Add": lambda op, *xs: _map_elements(
        lambda *v: _compute_dot_product([2**s for s in op.shifts], v), *xs
    ),
    "ArgMax": _run_arg_max,
    "Latest": lambda op, x: x[-1],
    "SlidingPool": _run_sliding_pool,
    "LogSpectrum": _run_log_spectrum,
    "Softmax": _run_softmax,
    "Concat": _run_concat,
    "Frames": _run_frames,
    "LayerNorm": _run_layer_norm,
    "Lookup": lambda op, x: _map_elements(lambda value: _look_up(op.table, value), x),
    "MatMul": _run_matmul,
    "Multiply": lambda op, a, b: _map_elements(lambda p, q: p * q, a, b),
    "Patches": _run_patches,
    "Pool": _run_pool,
    "Rescale": _run_rescale,
    "Reshape": _run_reshape,
    "Scan": _run_scan,
}
