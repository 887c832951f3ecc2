"""Convert the output of Arduino's serial monitor and serial plotter to delimited text."""

import re

_ARRIVAL_TIME = re.compile(r"^(\d\d):(\d\d):(\d\d\.\d{3}) -> ", re.MULTILINE)
_LABELLED_VALUE = re.compile(r"([^\W\d][^:=,;\t\n]{0,40}?) *[:=] *([^\s,;:=]+)[,;\t ]*")
_SAMPLED_CHARACTERS = 2**12


def strip_arrival_times(text: str) -> tuple[str, float]:
    """Return `text` without its `12:01:00.000 -> ` prefixes, and the mean lines per second or 0.

    The prefixes are the host's times, which come in bursts, so only their mean rate is meaningful.
    """
    if not _ARRIVAL_TIME.search(text[:_SAMPLED_CHARACTERS]):
        return text, 0.0
    # The first half may include the board's start-up.
    times = _ARRIVAL_TIME.findall(text, len(text) // 2) or [("0", "0", "0")]
    start, end = (3600 * int(h) + 60 * int(m) + float(s) for h, m, s in (times[0], times[-1]))
    duration = (end - start) % 86400
    return _ARRIVAL_TIME.sub("", text), duration and float(f"{(len(times) - 1) / duration:.3g}")


def strip_value_labels(text: str) -> tuple[str, list[str]]:
    """Return lines such as `ax:0.1,ay:0.9` as `0.1,0.9`, and the labels; or else `(text, [])`."""
    lines = [line.strip() for line in text[-_SAMPLED_CHARACTERS:].split("\n") if line.strip()][-9:]
    label_lists = [
        [label for label, _ in _LABELLED_VALUE.findall(line)]
        for line in lines
        if re.search(r"[:=] *[-+]?\d", line) and not _LABELLED_VALUE.sub("", line)
    ]
    labels = max(label_lists, key=label_lists.count, default=[])
    if 2 * label_lists.count(labels) <= len(lines) or len(labels) > 99:
        return text, []
    fields = (rf"{re.escape(label)} *[:=] *([^\s,;:=]+)" for label in labels)
    pattern = re.compile(r"^[\t ]*" + r"[,;\t ]+".join(fields) + r"[,;\t ]*$", re.MULTILINE)
    return pattern.sub(lambda match: ",".join(match.groups()), text), labels
