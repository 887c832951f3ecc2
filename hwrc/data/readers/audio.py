"""Read audio files as mono series at a common sample rate."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import load_reader
from hwrc.data.samples import Samples
from hwrc.data.storage import collect_series
from hwrc.data.waveform import AudioDecodeError, read_waveform
from hwrc.errors import LimitError, SettingsError, prefix_errors
from hwrc.progress import log_info, track_progress

MAX_AUDIO_RATE = 1_000_000


def read_audio(path: str) -> tuple[np.ndarray, int]:
    """Return float32 `[time, 1]` and the sample rate in Hz of a file that libsndfile decodes."""
    with translate_read_errors(path, "audio"), prefix_errors(path, AudioDecodeError):
        return read_waveform(path, partial(check_data_size, path))


def read_audio_files(paths: Sequence[str], options: ReaderOptions) -> Samples:
    """Read `paths`, resampled to the rate in `options` or else to their most common rate."""
    SettingsError.require(
        options.has_fixed_inputs
        or (options.step_rate % 1 == 0 and options.step_rate <= MAX_AUDIO_RATE),
        f"--sample-rate for audio must be an integer of at most {MAX_AUDIO_RATE:,} Hz; "
        f"got {options.step_rate:,}",
    )
    rates: list[int] = []

    def read_file(path: str) -> np.ndarray:
        waveform, rate = load_reader(path)(path)
        LimitError.require(
            rate <= MAX_AUDIO_RATE,
            f"{path} has a sample rate of {rate:,} Hz, over {MAX_AUDIO_RATE:,} Hz; resample it",
        )
        rates.append(rate)
        return waveform

    inputs = collect_series(map(read_file, track_progress(paths, "Reading audio")))
    rate_counts = Counter(rates)
    target_rate = options.sample_rate or int(options.step_rate) or rate_counts.most_common(1)[0][0]
    if count := len(paths) - rate_counts[target_rate]:
        log_info(f"Resampling {count:,} of {len(paths):,} recordings to {target_rate:,} Hz.")
        inputs = collect_series(
            _resample_waveform(waveform, rate, target_rate, path)
            for waveform, rate, path in zip(inputs, rates, paths, strict=True)
        )
    return Samples(inputs, sources=tuple(paths), sample_rate=target_rate)


def _resample_waveform(waveform: np.ndarray, rate: int, target_rate: int, path: str) -> np.ndarray:
    if rate == target_rate:
        return waveform
    check_data_size(f"{path}, resampled from {rate:,} Hz,", waveform.nbytes * target_rate // rate)
    from scipy.signal import resample_poly

    return resample_poly(waveform, target_rate, rate).astype(np.float32)
