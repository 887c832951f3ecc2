"""Decode an audio file to a mono waveform.

The Raspberry Pi kit ships a copy of this module, so that a recording has the same samples on the
board as in training. It must not import anything from hwrc.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MAX_AMPLITUDE = 16
"""A float file may exceed full scale slightly. Larger samples are in some other unit."""

_BLOCK_FRAMES = 1 << 16
_UNKNOWN_FRAME_COUNT = (1 << 63) - 1
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000
"""A recorder that writes to a pipe cannot know a chunk's size, and declares at least this."""
_MAX_OGG_PAGE_BYTES = 65_307
_CHUNK_SIZE_LOG = re.compile(r"(?:data|SSND|Riff size) : (\d+) \(should be (\d+)\)")
_MP3_LENGTH_FRAME = re.compile(rb"\xff[\xe0-\xff]..\x00{9,34}(?:Xing|Info)", re.DOTALL)
_TRUNCATED = "the file is truncated or corrupt; copy or record it again"


class AudioDecodeError(ValueError):
    """An audio file is unusable. The message has the cause and the remedy, but not the path."""


def read_waveform(
    path: str | Path, check_size: Callable[[int], None] | None = None
) -> tuple[np.ndarray, int]:
    """Return the waveform, float32 `[time, 1]` within ±1, and the sample rate in Hz.

    `check_size` is called with the decoded size in bytes before decoding, and may raise.
    """
    import soundfile  # The kit does not require it.

    Path(path).open("rb").close()  # libsndfile reports any OSError as "System error".
    with soundfile.SoundFile(path) as file:
        try:
            frames = _read_frames(file, check_size or (lambda byte_count: None))
        except soundfile.LibsndfileError:
            raise AudioDecodeError(_TRUNCATED) from None
        if _is_truncated(file, Path(path), len(frames)):
            raise AudioDecodeError(_TRUNCATED)
        return build_waveform(frames), file.samplerate


def _read_frames(file: Any, check_size: Callable[[int], None]) -> np.ndarray:
    """Return float32 `[time, channels]` from an open `SoundFile`, whose length may be unknown."""
    if file.frames != _UNKNOWN_FRAME_COUNT:
        check_size(4 * file.frames * file.channels)
        return file.read(dtype="float32", always_2d=True)
    # soundfile seeks after each read of a seekable file, which fails at such a stream's end.
    file.seekable = lambda: False
    blocks = [np.empty((0, file.channels), np.float32)]
    while len(block := file.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        blocks.append(block)
        check_size(4 * len(blocks) * _BLOCK_FRAMES * file.channels)
    return np.concatenate(blocks)


def _is_truncated(file: Any, path: Path, frame_count: int) -> bool:
    """Return whether the open `SoundFile` of `path` declares more than its `frame_count` frames.

    libsndfile returns the frames that are present without an error.
    """
    if file.format == "OGG":
        return not _has_final_ogg_page(path)
    if file.format == "MP3":  # Without a Xing or Info frame, the length is only an estimate.
        return frame_count < file.frames and bool(_MP3_LENGTH_FRAME.search(path.read_bytes()))
    sizes = _CHUNK_SIZE_LOG.findall(file.extra_info)
    is_short = any(
        int(actual) < int(declared) < _MIN_PLACEHOLDER_SIZE for declared, actual in sizes
    )
    return is_short or frame_count < file.frames < _UNKNOWN_FRAME_COUNT


def _has_final_ogg_page(path: Path) -> bool:
    """Return whether the last page of an Ogg file is complete and has the end-of-stream flag."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MAX_OGG_PAGE_BYTES, 0))
        tail = file.read()
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27:
        return False
    header_size = 27 + page[26]
    return bool(page[5] & 4) and len(page) >= header_size + sum(page[27:header_size])


def build_waveform(frames: np.ndarray) -> np.ndarray:
    """Validate float32 `frames` of `[time, channels]`, and return their mean as `[time, 1]`."""
    if not len(frames):
        raise AudioDecodeError("the file has no audio frames; remove it")
    if not np.isfinite(frames).all():
        frame, channel = np.argwhere(~np.isfinite(frames))[0]
        raise AudioDecodeError(
            f"frame {frame}, channel {channel} is {frames[frame, channel]}; "
            "audio samples must be finite"
        )
    if (peak := np.abs(frames).max()) > MAX_AMPLITUDE:
        raise AudioDecodeError(f"the peak amplitude is {peak:g}; scale the samples to ±1")
    return frames.mean(axis=1, keepdims=True)
