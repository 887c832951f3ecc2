"""Whether a ridge model uses windows, and the window lengths that tuning compares."""

import math

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.program.graph import Window
from hwrc.settings.signals import SignalSettings
from hwrc.settings.windows import convert_duration
from hwrc.tasks import get_task

_MAX_HOPS_PER_WINDOW = 3
"""The default, and the most that tuning tries: each hop adds a partial result to the state."""
_MIN_AUTOMATIC_HOP = 4
_MIN_HOPS_PER_LABEL = 8
"""The default hop fits this many times into the median run of one label."""
_AUDIO_DECISIONS_PER_SECOND = 10


def resolve_window(settings: SignalSettings, samples: Samples) -> Window | None:
    """Return the window in input steps, or `None` unless `settings` or the task require one."""
    length = convert_duration("window", settings.window, samples.step_rate)
    hop = convert_duration("hop", settings.hop, samples.step_rate)
    SettingsError.require(
        length != 0 or not hop, f"hop={settings.hop} requires a window, but window is 0; omit one"
    )
    SettingsError.require(hop != 0 or not length, "hop must be at least 1 step, not 0")
    is_clip_detection = get_task(samples).name == "detection"
    if length == 0 or not (length or hop or is_clip_detection):
        return None
    SettingsError.require(
        not samples.horizon, f"horizon={samples.horizon} predicts every step; omit window and hop"
    )
    SettingsError.require(
        not settings.washout, f"washout={settings.washout} does not apply to windows; omit washout"
    )
    SettingsError.require(
        settings.front_end != "lyon", "front_end='lyon' does not support windows; use 'filterbank'"
    )
    if not length and is_clip_detection and not samples.has_step_targets:
        length = max(int(_get_median_label_length(samples)), hop or 1)
    if not hop:
        hop = _get_rate_hop(samples) if length else compute_default_hop(samples)
        hop = max(min(hop or length or 1, length // 2), 1) if length else max(hop, 1)
    length = length or _MAX_HOPS_PER_WINDOW * hop
    SettingsError.require(
        hop <= length, f"hop={settings.hop} ({hop} steps) must be at most window ({length} steps)"
    )
    longest = max(map(len, samples.inputs))
    DataError.require(
        longest >= hop + samples.warmup_steps,
        f"no series is as long as the hop of {hop:,} steps, as the longest has {longest:,}; "
        "reduce window and hop",
    )
    return Window(length, hop)


def find_automatic_hop(settings: SignalSettings, samples: Samples) -> int | None:
    """Return the hop of a windowed model that validation should compare with the default one.

    That applies to a tuned classifier of labelled logs, or of long recordings in separate files.
    The series of one table or array are aligned examples, whose class no window carries.
    """
    if (
        not settings.tune
        or not get_task(samples).has_classes
        or samples.horizon
        or not (samples.has_step_targets or samples.sources)
        or (settings.window, settings.hop, settings.washout) != (None, None, None)
        or settings.front_end == "lyon"
        or resolve_window(settings, samples)
    ):
        return None
    hop = compute_default_hop(samples)
    # A recording of under 4 seconds or 256 steps is one gesture or word.
    min_recording_steps = 4 * samples.step_rate or 256
    if not samples.has_step_targets and _get_median_label_length(samples) < min_recording_steps:
        return None
    return hop if hop >= _MIN_AUTOMATIC_HOP else None


def compute_default_hop(samples: Samples) -> int:
    """Return one second in steps, or a power of two if the rate is unknown or labels are brief."""
    max_hop = _get_median_label_length(samples) / _MIN_HOPS_PER_LABEL
    second = round(samples.step_rate)
    if _MIN_AUTOMATIC_HOP <= second <= 2 * max_hop:
        return second
    return 2 ** int(math.log2(max(max_hop, 1)))


def list_window_lengths(hop: int) -> list[int]:
    """Return the window lengths that tuning compares, in increasing order."""
    return [count * hop for count in range(1, _MAX_HOPS_PER_WINDOW + 1)]


def _get_rate_hop(samples: Samples) -> int:
    """Return the usual decision interval for a given window, or 0 if the rate is unknown."""
    return round(samples.step_rate / (_AUDIO_DECISIONS_PER_SECOND if samples.sample_rate else 1))


def _get_median_label_length(samples: Samples) -> float:
    """Return the median number of steps for which the class stays the same."""
    if not (samples.has_step_targets and get_task(samples).has_classes):
        return float(np.median([len(x) for x in samples.inputs]))
    assert samples.targets is not None
    lengths = [np.diff([-1, *np.flatnonzero(y[1:] != y[:-1]), len(y) - 1]) for y in samples.targets]
    return float(np.median(np.concatenate(lengths)))
