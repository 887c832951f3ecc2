"""The settings `window` and `hop`, which every windowed model shares."""

import re
from typing import Any

from hwrc.errors import SettingsError
from hwrc.settings.fields import define_setting

Duration = str | int | None
"""A number of input steps, such as `128` or `"128"`, or of seconds, such as `"2.56s"`."""

_DURATION_PATTERN = re.compile(r"([0-9]{1,9})|([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(s|ms)")


def define_window_setting() -> Any:
    """Return the dataclass field `window`."""
    return define_setting(
        None, "Input that each decision covers: steps, or seconds as in 2.56s; 0 for no window."
    )


def define_hop_setting() -> Any:
    """Return the dataclass field `hop`."""
    return define_setting(None, "Interval between decisions: steps, or seconds as in 0.5s.")


def check_duration(name: str, value: Duration) -> None:
    """Raise `SettingsError` unless `value`, of the setting `name`, is `None` or a duration."""
    SettingsError.require(
        value is None or _DURATION_PATTERN.fullmatch(str(value)),
        f"{name} must be a number of steps such as 128, or of seconds such as 2.56s, not {value!r}",
    )


def convert_duration(name: str, value: Duration, step_rate: float) -> int | None:
    """Return `value` in steps, for data with `step_rate` steps per second (0 if unknown)."""
    check_duration(name, value)
    match = _DURATION_PATTERN.fullmatch(str(value))
    if match is None:
        return None
    if match[1]:
        return int(match[1])
    SettingsError.require(
        step_rate,
        f"{name}={value} is in seconds, but the data has no timestamps or sample rate; give "
        f"{name} in steps, or set sample_rate",
    )
    step_count = round(float(match[2]) * step_rate / (1000 if match[3] == "ms" else 1))
    SettingsError.require(
        step_count or not float(match[2]), f"{name}={value} is below one step at {step_rate:g} Hz"
    )
    return step_count
