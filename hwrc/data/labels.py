"""Normalize, sort, encode and format class labels."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

GROUP_WORDS = {
    "subject": "subject|subj|sub",
    **{word: word for word in ("speaker", "user", "person", "participant", "patient", "device")},
    "session": "session|ses",
}
"""Each kind of group and the pattern of its name in a path or a header, in order of precedence."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def get_natural_sort_key(name: str) -> tuple[float, list[str | int], str]:
    """Return a key that sorts numbers by value, and `run2` before `run10`."""
    tokens = re.split(r"([0-9]+)", name)
    value = float(name) if _NUMBER.fullmatch(name) else float("inf")
    return value, [int(token) if i % 2 else token for i, token in enumerate(tokens)], name


def normalize_label(value: object) -> str:
    """Return `value` as NFC text with single spaces, and with `1.0` written as `1`."""
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    if _NUMBER.fullmatch(text) and not text.isdigit() and float(text).is_integer():
        return str(int(float(text)))
    return text


def encode_names(names: Iterable[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the int64 class index of each of `names`, and the labels in natural order."""
    names = list(names)
    labels = tuple(sorted(set(names), key=get_natural_sort_key))
    label_indices = {label: index for index, label in enumerate(labels)}
    return np.array([label_indices[name] for name in names], np.int64), labels


def encode_values(values: ArrayLike) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the int64 class index of each of `values`, and the labels in `np.unique` order."""
    unique_values, indices = np.unique(values, return_inverse=True)
    labels = tuple(x if isinstance(x, str) else normalize_label(x) for x in unique_values.tolist())
    return indices.astype(np.int64), labels


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return `names` quoted and comma-separated, truncated after `max_count` with a count."""
    quoted = [repr(name) for name in names]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def is_one_hot(rows: np.ndarray) -> bool:
    """Return whether the last axis of `rows` has two or more entries, one 1 and otherwise 0."""
    if rows.dtype.kind not in "biuf" or rows.shape[-1:] < (2,):
        return False
    return np.array_equal(rows, np.arange(rows.shape[-1]) == rows.argmax(-1, keepdims=True))
