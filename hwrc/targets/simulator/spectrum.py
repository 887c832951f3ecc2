"""The numba kernel of `LogSpectrum`. Each SIMD lane transforms one frame."""

from typing import Any, NamedTuple

import numpy as np

from hwrc.program.ops.spectrum import BIN_SHIFT, LOG_THRESHOLDS, LogSpectrum, compute_quarter_log2
from hwrc.targets.simulator.compiler import LANES, compile_inline, compile_kernel
from hwrc.targets.simulator.vectors import (
    convert_lanes,
    create_zero_vector,
    gather_elements,
    load_vector,
    store_vector,
)


class SpectrumTables(NamedTuple):
    """The constants of a `LogSpectrum`, as int64."""

    first_radix: int
    block_order: np.ndarray
    window: np.ndarray
    twiddles: np.ndarray
    edges: np.ndarray
    floors: np.ndarray
    floor_levels: np.ndarray

    @staticmethod
    def from_op(op: LogSpectrum) -> "SpectrumTables":
        arrays = op.block_order, op.window, op.twiddles, op.edges, op.floors
        return SpectrumTables(op.first_radix, *arrays, compute_quarter_log2(op.floors))


@compile_inline
def _multiply_high(a: Any, twiddle: int) -> Any:
    """Return `a × twiddle >> 16` without leaving int32."""
    return (a >> 16) * twiddle + (((a & 0xFFFF) * twiddle) >> 16)


@compile_inline
def _rotate(z: Any, twiddles: np.ndarray, index: int) -> Any:
    cosine, sine = twiddles[np.uint64(index), 0], twiddles[np.uint64(index), 1]
    real = _multiply_high(z[0], cosine) + _multiply_high(z[1], sine)
    return real, _multiply_high(z[1], cosine) - _multiply_high(z[0], sine)


@compile_inline
def _load_complex(work: np.ndarray, index: int) -> Any:
    start = 2 * LANES * index
    return load_vector(work, start, LANES), load_vector(work, start + LANES, LANES)


@compile_inline
def _store_complex(work: np.ndarray, index: int, real: Any, imaginary: Any) -> None:
    store_vector(work, 2 * LANES * index, real)
    store_vector(work, 2 * LANES * index + LANES, imaginary)


@compile_inline
def _load_windowed(x: np.ndarray, starts: Any, window: np.ndarray, index: int) -> Any:
    """Return complex input `index` of the frames at `starts`, multiplied by the window."""
    real = convert_lanes(gather_elements(x, starts + 2 * index), np.int32)
    imaginary = convert_lanes(gather_elements(x, starts + (2 * index + 1)), np.int32)
    return real * window[np.uint64(2 * index)], imaginary * window[np.uint64(2 * index + 1)]


@compile_inline
def _store_butterfly(work: np.ndarray, index: int, stride: int, inputs: Any) -> None:
    """Store the 4-point DFT of the complex `inputs` at `index`, `index + stride` and so on."""
    (ar, ai), (br, bi), (cr, ci), (dr, di) = inputs
    _store_complex(work, index, ar + cr + (br + dr), ai + ci + (bi + di))
    _store_complex(work, index + stride, ar - cr + (bi - di), ai - ci - (br - dr))
    _store_complex(work, index + 2 * stride, ar + cr - (br + dr), ai + ci - (bi + di))
    _store_complex(work, index + 3 * stride, ar - cr - (bi - di), ai - ci + (br - dr))


@compile_inline
def _compute_fft(x: np.ndarray, starts: Any, tables: SpectrumTables, work: np.ndarray) -> None:
    """Window the frames at `starts`, and transform their sample pairs into `work`."""
    window, twiddles, block_count = tables.window, tables.twiddles, tables.block_order.size
    for block in range(block_count):
        index = tables.block_order[block]
        a = _load_windowed(x, starts, window, index)
        b = _load_windowed(x, starts, window, index + block_count)
        if tables.first_radix == 2:
            _store_complex(work, 2 * block, a[0] + b[0], a[1] + b[1])
            _store_complex(work, 2 * block + 1, a[0] - b[0], a[1] - b[1])
        else:
            c = _load_windowed(x, starts, window, index + 2 * block_count)
            d = _load_windowed(x, starts, window, index + 3 * block_count)
            _store_butterfly(work, 4 * block, 1, (a, b, c, d))
    length, half = tables.first_radix, window.size // 2
    while length < half:
        angle_step = half // (2 * length)
        for k in range(length):
            for index in range(k, half, 4 * length):
                a = _load_complex(work, index)
                b = _rotate(_load_complex(work, index + length), twiddles, k * angle_step)
                c = _rotate(_load_complex(work, index + 2 * length), twiddles, 2 * k * angle_step)
                d = _rotate(_load_complex(work, index + 3 * length), twiddles, 3 * k * angle_step)
                _store_butterfly(work, index, length, ((a[0] >> 2, a[1] >> 2), b, c, d))
        length *= 4


@compile_inline
def _compute_power(work: np.ndarray, twiddles: np.ndarray, k: int) -> Any:
    """Return the int64 power in bin `k` of the real spectrum."""
    (a, b), (c, d) = _load_complex(work, k), _load_complex(work, len(twiddles) // 2 - k)
    odd = _rotate((b + d, c - a), twiddles, k)
    real = convert_lanes((((a + c) >> 2) + odd[0]) >> BIN_SHIFT, np.int64)
    imaginary = convert_lanes((((b - d) >> 2) + odd[1]) >> BIN_SHIFT, np.int64)
    return real * real + imaginary * imaginary


@compile_inline
def _compute_quarter_log2(x: Any) -> Any:
    """Return the quarter-octave level of int64 `x`. `(limit − x) >> 63` is −1 above a limit."""
    level = create_zero_vector(np.int64, LANES)
    for bits in (32, 16, 8, 4, 2, 1):
        shift = (((16 << bits) - 1 - x) >> 63) & bits
        x, level = x >> shift, level + (shift << 2)
    for threshold in LOG_THRESHOLDS:
        level = level - ((threshold - 1 - x) >> 63)
    return level


@compile_kernel
def compute_log_spectrum(
    x: np.ndarray, tables: SpectrumTables, work: np.ndarray, y: np.ndarray
) -> None:
    """Compute `y[frames, bands]` from the flat int16 frames `x`, with `size × LANES` of `work`."""
    size, edges = tables.window.size, tables.edges
    for first_frame in range(0, len(y), LANES):
        frame_count = min(LANES, len(y) - first_frame)
        for lane in range(LANES):
            work[lane] = min(lane, frame_count - 1) * size
        _compute_fft(x[first_frame * size :], load_vector(work, 0, LANES), tables, work)
        rising = create_zero_vector(np.int64, LANES)
        for segment in range(edges.size - 1):
            # The sum of the running sums weights the bins by a falling ramp.
            total = falling = create_zero_vector(np.int64, LANES)
            for k in range(edges[segment], edges[segment + 1]):
                total = total + _compute_power(work, tables.twiddles, k)
                falling = falling + total
            length, band = edges[segment + 1] - edges[segment], segment - 1
            if segment:
                energy = rising * length + falling * (edges[segment] - edges[band])
                level = _compute_quarter_log2(energy + tables.floors[band])
                # No band reads bin 0, so its memory is free.
                store_vector(work, 0, level - tables.floor_levels[band])
                for lane in range(frame_count):
                    y[first_frame + lane, band] = work[lane]
            rising = total * length - falling
