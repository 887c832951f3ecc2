"""Run or benchmark a model that hwrc exported to ONNX.

Requires onnxruntime and NumPy, and Pillow for photos.

python run.py model.onnx FILE...             print predictions for files, as CSV
python run.py model.onnx -                   print predictions for a stream on standard input
python run.py model.onnx --time result.json  measure latency and memory for `hwrc profile --results`
"""

import argparse
import csv
import hashlib
import importlib.util
import io
import itertools
import json
import os
import platform
import re
import sys
import time
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The modules beside this file are part of the kit. `python -I` omits their directory.
sys.path.insert(0, str(Path(__file__).parent))

import numpy as np
import onnxruntime
from checksum import verify_checksum
from decisions import RowFormat
from escaping import escape_control_characters, escape_terminal_cell
from series_input import (
    check_finite,
    count_clipped,
    find_underscaled_channels,
    format_clipping_warning,
    format_scale_warning,
)
from waveform import build_waveform

STDIN = "-"
AUDIO_CHUNKS_PER_SECOND = 10
PCM_FULL_SCALE = np.float32(32768)
DEFAULT_BENCHMARK_STEPS = 100
"""The length of the benchmark's input series. Audio models use one second instead."""
WARMUP_RUNS, MIN_TIMED_RUNS = 3, 5


class KitModel:
    """An onnxruntime session with the input and output description from the file's metadata."""

    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        entries = self.session.get_modelmeta().custom_metadata_map
        if "hwrc" not in entries:
            raise ValueError("the file has no hwrc metadata; create one with `hwrc export --onnx`")
        self.metadata = metadata = json.loads(entries["hwrc"])
        self.name, self.state_sizes = metadata["name"], metadata["state"]
        self.is_image_model = metadata["kind"] == "images"
        self.input, self.input_port = self.session.get_inputs()[0], metadata["input"]
        self.channel_count = self.input.shape[-1]
        self.channel_names = self.input_port.get("names", [])
        self.sample_rate = self.input_port.get("sample_rate", 0)
        self.max_steps = metadata["max_steps"]
        settings = metadata["settings"]
        self.input_offsets = settings.get("data", {}).get("input_offsets", 0)
        self.input_floor = settings.get("input_floor")
        self.supported_steps = settings.get("input_steps", (0, 0))
        self.reset_state()

    def reset_state(self) -> None:
        self.step_count = 0
        self.state = {
            f"state.{key}": np.zeros((1, size), np.int64) for key, size in self.state_sizes.items()
        }

    def check_input(self, sample: np.ndarray, first_step: int) -> np.ndarray:
        """Return `sample` as a uint8 image or finite float32 series, or raise `ValueError`."""
        shape = self.input.shape[1:]
        if sample.ndim == len(shape) - 1:
            sample = sample[..., None]
        if self.is_image_model:
            if list(sample.shape) != shape or sample.dtype != np.uint8:
                raise ValueError(f"expected uint8 {shape}, got {sample.dtype} {list(sample.shape)}")
            return sample
        if sample.shape[1:] != (self.channel_count,) or not len(sample):
            raise ValueError(
                f"expected shape [time, {self.channel_count}] with at least one step, "
                f"got {list(sample.shape)}"
            )
        with np.errstate(over="ignore"):
            series = (sample.astype(np.float64) - self.input_offsets).astype(np.float32)
        check_finite(series[None], self.channel_names, first_step)
        return series

    def count_clipped(self, sample: np.ndarray) -> int:
        """Return the number of values in a checked `sample` that exceed the input range."""
        if self.is_image_model:
            return 0
        port = self.input_port
        offset, exponent = np.float32(port["offset"]), np.array(port["exponent"])
        return count_clipped(sample, offset, exponent, port["range"]["low"], port["range"]["high"])

    def check_outputs(self, names: list[str]) -> None:
        """Raise `ValueError` unless each of `names` is an output of the graph."""
        for name in names:
            if name not in (output.name for output in self.session.get_outputs()):
                is_inner = name in self.metadata.get("outputs", ())
                remedy = "export it with --all-outputs" if is_inner else "omit the option"
                raise ValueError(f"the file has no output {name!r}; {remedy}")

    def check_length(self, step_count: int) -> None:
        """Raise `ValueError` if the model does not support a recording of `step_count` steps."""
        min_steps, max_steps = self.supported_steps
        if step_count < min_steps or 0 < max_steps < step_count:
            limit = f"at least {min_steps}" if step_count < min_steps else f"at most {max_steps}"
            raise ValueError(f"the series has {step_count} steps, and the model supports {limit}")

    def compute_outputs(self, sample: np.ndarray, names: list[str]) -> list[np.ndarray]:
        """Return the outputs `names` for one image or the next chunk, and update the state."""
        self.step_count += len(sample)
        if self.max_steps and not self.is_image_model and self.step_count > self.max_steps:
            raise ValueError(f"the input exceeds max_steps={self.max_steps}; use --window")
        feeds = {self.input.name: sample[None]} | self.state
        results = self.session.run([*names, *(f"next_{key}" for key in self.state)], feeds)
        self.state = dict(zip(self.state, results[len(names) :], strict=True))
        return [result[0] for result in results[: len(names)]]


def read_file(path: Path, model: KitModel) -> np.ndarray:
    if path.is_dir():
        raise ValueError(f"this is a directory; pass its files, as in {path / '*'}")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path)
    if model.is_image_model:
        if not importlib.util.find_spec("PIL"):
            raise ValueError("reading a photo requires Pillow: pip install pillow")
        from pixels import read_pixels

        size, keeps_ratio = (
            model.input.shape[1:3],
            model.input_port.get("keeps_aspect_ratio", False),
        )
        return read_pixels(path, tuple(size), model.channel_count, keeps_aspect_ratio=keeps_ratio)
    if suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return np.array(list(read_csv_rows(file, model))).reshape(-1, model.channel_count)
    if suffix == ".wav" and model.sample_rate:
        return read_wav(path, model.sample_rate)
    raise ValueError(f"expected a .npy or {'.wav' if model.sample_rate else '.csv'} file")


def read_wav(path: Path, sample_rate: int) -> np.ndarray:
    """Decode 16-bit PCM at `sample_rate` Hz to mono float32 `[time, 1]`."""
    # Before Python 3.12, `wave` rejects the format tag 0xFFFE, WAVE_FORMAT_EXTENSIBLE. The actual
    # tag is then at offset 24 of the fmt chunk, as the first two bytes of the subformat GUID.
    content = re.sub(
        rb"(?s)\A(RIFF.*?fmt .{4})(?:\xfe\xff(?=.{22}(..))|(..))", rb"\1\2\3", path.read_bytes()
    )
    try:
        with wave.open(io.BytesIO(content)) as wav:
            parameters, pcm = wav.getparams(), wav.readframes(wav.getnframes())
    except (wave.Error, EOFError) as error:
        reason = str(error) or "truncated header"
        raise ValueError(f"expected a 16-bit PCM WAV file ({reason})") from None
    if (parameters.sampwidth, parameters.framerate) != (2, sample_rate):
        raise ValueError(
            f"expected 16-bit audio at {sample_rate} Hz, "
            f"got {8 * parameters.sampwidth}-bit audio at {parameters.framerate} Hz"
        )
    frames = decode_pcm(pcm, parameters.nchannels)
    # A recorder that writes to a pipe states a size near 2**31 or 2**32 bytes, for "unknown".
    if len(frames) < parameters.nframes < (1 << 30) // parameters.nchannels - (1 << 16):
        raise ValueError(f"the audio is truncated: {len(frames)} of {parameters.nframes} frames")
    return build_waveform(frames)


def decode_pcm(pcm: bytes, channel_count: int) -> np.ndarray:
    """Convert interleaved 16-bit little-endian samples to float32 `[time, channel_count]`."""
    if len(pcm) % (2 * channel_count):
        raise ValueError(f"the audio is truncated within a frame of {2 * channel_count} bytes")
    return np.frombuffer(pcm, "<i2").reshape(-1, channel_count) / PCM_FULL_SCALE


def read_csv_rows(lines: Iterable[str], model: KitModel) -> Iterator[list[float]]:
    """Yield one value per channel for each row. A header row selects the columns by name."""
    column_indices = None
    for line_number, row in enumerate(csv.reader(lines), 1):
        cells = [cell.strip() for cell in row]
        if line_number == 1 and model.channel_names and set(model.channel_names) <= set(cells):
            column_indices = [cells.index(name) for name in model.channel_names]
        elif any(cells):
            try:
                values = [float(cells[index]) for index in column_indices or range(len(cells))]
            except (ValueError, IndexError):
                values = []
            if len(values) != model.channel_count:
                expected = ", ".join(model.channel_names) or f"{model.channel_count} numbers"
                raise ValueError(f"line {line_number} does not contain {expected}")
            yield values


def read_stdin(model: KitModel, window: int | None) -> Iterator[np.ndarray]:
    """Yield raw image frames, chunks of raw 16-bit audio, or CSV rows as soon as they arrive."""
    if model.is_image_model:
        frame_bytes = int(np.prod(model.input.shape[1:]))
        while frame := sys.stdin.buffer.read(frame_bytes):
            if len(frame) < frame_bytes:
                raise ValueError(f"the last frame has {len(frame)} of {frame_bytes} bytes")
            yield np.frombuffer(frame, np.uint8).reshape(model.input.shape[1:])
    elif not (window or model.state_sizes):
        raise ValueError("the model has no state inputs; export with --streaming, or use --window")
    elif model.sample_rate:
        chunk_steps = window or model.sample_rate // AUDIO_CHUNKS_PER_SECOND
        while pcm := sys.stdin.buffer.read(2 * chunk_steps):
            yield decode_pcm(pcm, 1)
    else:
        rows = read_csv_rows(sys.stdin, model)
        while chunk := list(itertools.islice(rows, window or 1)):
            yield np.array(chunk)


def predict_source(
    model: KitModel, source: str, window: int | None, row_format: RowFormat
) -> Iterator[list]:
    """Yield the prediction rows for a file or for standard input, and warn of clipped values."""
    model.reset_state()
    step_count = clipped_count = reported_count = 0
    chunks = read_stdin(model, window) if source == STDIN else [read_file(Path(source), model)]
    for chunk in chunks:
        chunk = model.check_input(chunk, step_count)
        step_count += len(chunk)
        if source != STDIN and not model.is_image_model:
            model.check_length(window or step_count)
            if (
                model.input_floor
                and find_underscaled_channels(chunk[None], model.input_floor).any()
            ):
                print_stderr(f"{source}: warning: {format_scale_warning(1)}")
        clipped_count += model.count_clipped(chunk)
        # A stream may never end, so the first clipped values are reported immediately.
        if clipped_count and not reported_count:
            reported_count = clipped_count
            print_stderr(f"{source}: warning: {format_clipping_warning(clipped_count)}")
        length = window if window and not model.is_image_model else len(chunk)
        for start in range(0, len(chunk), length):
            if window:
                model.reset_state()
            first_step = model.step_count
            outputs = model.compute_outputs(chunk[start : start + length], row_format.output_names)
            yield from row_format.build_rows(outputs, first_step, source == STDIN and not window)
    if clipped_count > reported_count:
        print_stderr(f"{source}: warning: in total, {format_clipping_warning(clipped_count)}")


def read_memory_bytes(field: str) -> int:
    """Return a memory field of /proc/self/status: `VmRSS` (current) or `VmHWM` (peak)."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split(f"{field}:")[1].split()[0])


def run_benchmark(path: Path, threads: int, steps: int | None, seconds: float) -> dict:
    """Measure load time, batch-1 latency and memory on random input for `seconds` seconds."""
    initial_bytes, start = read_memory_bytes("VmRSS"), time.perf_counter()
    model = KitModel(path, threads)
    load_seconds = time.perf_counter() - start
    rng = np.random.default_rng(0)
    if model.is_image_model:
        steps, sample = None, rng.integers(256, size=model.input.shape[1:], dtype=np.uint8)
    else:
        default_steps = model.sample_rate or DEFAULT_BENCHMARK_STEPS
        steps = steps or min(default_steps, model.max_steps or sys.maxsize)
        sample = rng.uniform(-1, 1, (steps, model.channel_count)).astype(np.float32)
    durations, deadline = [], time.perf_counter() + seconds
    while len(durations) < WARMUP_RUNS + MIN_TIMED_RUNS or time.perf_counter() < deadline:
        model.reset_state()
        start = time.perf_counter()
        model.compute_outputs(sample, ["scores"])
        durations.append(time.perf_counter() - start)
    peak_bytes = read_memory_bytes("VmHWM")
    median_ms, p99_ms = 1000 * np.percentile(durations[WARMUP_RUNS:], [50, 99])
    board_path = Path("/proc/device-tree/model")
    return {
        "name": model.name,
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "device": board_path.read_text().strip("\0") if board_path.exists() else platform.machine(),
        "target": "onnxruntime-cpu",
        "onnxruntime": onnxruntime.__version__,
        "threads": threads,
        "steps": steps,
        "latency_ms": median_ms,
        "latency_p99_ms": p99_ms,
        "repeats": len(durations) - WARMUP_RUNS,
        "load_ms": 1000 * load_seconds,
        "ram_bytes": peak_bytes - initial_bytes,
        "process_bytes": peak_bytes,
    }


def print_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr)


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", nargs="*", help="files, or - for standard input")
    parser.add_argument("--scores", action="store_true", help="add a score column per class")
    parser.add_argument("--probabilities", action="store_true", help="add calibrated probabilities")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--continuous", action="store_true", help="print a row for each hop")
    mode.add_argument("--events", action="store_true", help="print a row for each detection")
    mode.add_argument("--window", type=parse_positive_int, help="reset the state every N steps")
    parser.add_argument("--threads", type=parse_positive_int, default=1)
    parser.add_argument("--time", type=Path, metavar="JSON", help="write a benchmark to this file")
    parser.add_argument("--steps", type=parse_positive_int, help="benchmark series length")
    parser.add_argument("--seconds", type=float, default=3, help="benchmark duration")
    arguments = parser.parse_intermixed_args()
    if bool(arguments.inputs) == bool(arguments.time):
        parser.error("pass either inputs or --time")
    if arguments.time and arguments.time.suffix != ".json":
        parser.error(f"--time requires a .json output path, got {str(arguments.time)!r}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    location = arguments.model
    try:
        verify_checksum(arguments.model.read_bytes())
        if arguments.time:
            result = run_benchmark(
                arguments.model, arguments.threads, arguments.steps, arguments.seconds
            )
            location, temporary_path = arguments.time, arguments.time.with_suffix(".json.part")
            temporary_path.write_text(json.dumps(result, indent=2) + "\n")
            temporary_path.replace(arguments.time)
            print_stderr(f"{result['latency_ms']:.3f} ms, saved in {arguments.time}")
            return
        model = KitModel(arguments.model, arguments.threads)
        row_format = RowFormat(model.metadata, arguments)
        model.check_outputs(row_format.output_names)
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(["source", *row_format.get_header()])
        for location in arguments.inputs:
            source_cell = "stdin" if location == STDIN else escape_terminal_cell(location)
            for row in predict_source(model, location, arguments.window, row_format):
                writer.writerow([source_cell, *row])
                sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # onnxruntime's exceptions have no narrower common base class.
        print_stderr(f"{location}: {getattr(error, 'strerror', None) or error}")
        sys.exit(1)


if __name__ == "__main__":
    main()
