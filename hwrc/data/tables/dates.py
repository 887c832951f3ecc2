"""Parse columns of dates and times of day."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_DATE_PATTERN = (
    r"^(?:(?P<a>\d{4}|\d\d?)[-/. q]+(?P<b>\d{4}|\d\d?)(?:[-/., ]+(?P<c>\d{4}|\d\d?))?"
    r"(?:[ t,_]+|$))?"
    r"(?:(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+)|:(?P<milli>\d{1,3}))?)?"
    r" ?(?P<half>[ap])?\.?m?\.? ?(?:z|utc|gmt)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_SAMPLED_CELLS = 20


def parse_dates(cells: np.ndarray) -> list[np.ndarray]:
    """Return the strings `cells` as seconds, once for each valid order of day, month and year.

    Dates count from 1970, and times of day from midnight. A cell that is neither is NaN. The
    result is empty unless at least 90% of `cells` parse.
    """
    sample = [cell.lower() for cell in cells[:: len(cells) // _SAMPLED_CELLS + 1].tolist()]
    if 2 * sum(bool(re.match(r"\D{0,20}\d+\D", f"{x} ")) and len(x) > 4 for x in sample) <= len(
        sample
    ):
        return []
    content = "\0".join(cells.tolist()).lower().encode()
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    joined = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(content)])
    text = pc.split_pattern(joined, "\0").flatten()
    if re.search("[a-z]{3}", " ".join(sample)):
        text = pc.replace_substring_regex(text, r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
        for number, month in enumerate(_MONTHS, 1):
            text = pc.replace_substring_regex(text, rf"\b{month}[a-z]*", str(number))
    matches = pc.extract_regex(text, _DATE_PATTERN)
    is_parsed = pc.and_kleene(matches.is_valid(), pc.utf8_length(text).cast(pa.bool_()))
    rows = np.from_dlpack(pc.indices_nonzero(is_parsed)).astype(np.intp)
    if len(rows) < 0.9 * len(cells):
        return []
    matches = matches.filter(is_parsed)

    def get_field(name: str) -> np.ndarray:
        return np.from_dlpack(pc.utf8_lpad(matches.field(name), 1, "0").cast(pa.float64()))

    def get_width(name: str) -> np.ndarray:
        return np.from_dlpack(pc.binary_length(matches.field(name)))

    is_pm = np.from_dlpack(pc.count_substring(matches.field("half"), "p"))
    hours = np.where(get_width("half"), get_field("hour") % 12 + 12 * is_pm, get_field("hour"))
    zone = get_field("zone")
    minutes = (
        60 * (hours - zone) + get_field("minute") - np.copysign(get_field("zone_minute"), zone)
    )
    seconds = (
        60 * minutes + get_field("second") + get_field("fraction") * 0.1 ** get_width("fraction")
    )
    seconds += get_field("milli") / 1000
    a, b, c = map(get_field, "abc")
    if not get_width("a").any():
        days: list[np.ndarray | None] = [np.zeros(len(rows))]
    elif not get_width("c").any():
        months = 3 * b if "q" in sample[0] else b
        days = [
            convert_to_days(*x, np.ones(len(a))) for x in ((a, months), (b, a)) if x[0].min() > 99
        ]
    else:
        days = [convert_to_days(*order) for order in ((a, b, c), (c, a, b), (c, b, a))]
    candidates = []
    for day in days:
        if day is not None:
            candidates.append(np.full(len(cells), np.nan))
            candidates[-1][rows] = 86400 * day + seconds
    return candidates


def convert_to_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray | None:
    """Return the days since 1970, or `None` if a month or a day is out of range."""
    if not ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
        return None
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.float64) + day - 1
