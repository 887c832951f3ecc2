"""Infer classes from file names, for a directory without class directories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

_SEPARATORS = re.compile(r"[_\-\s]+")
_TRAILING_NUMBER = re.compile(r"[_\-\s(]*\d+\)?$")


def infer_name_labels(
    files: Sequence[str], *, allows_one_class: bool, allows_one_file_per_class: bool
) -> dict[str, str] | None:
    """Return the class in the name of each of `files`, or `None` if the names are ambiguous.

    The class is the text before the first dot, as in `wave.3.csv`, or else the stem without its
    trailing number, as in `turn_left_03.csv`. Names such as `ann_walk_1` and `bob_walk_1` are
    ambiguous, because either field could be the class.
    """
    stems = [unicodedata.normalize("NFC", Path(file).stem) for file in files]
    has_dots = all("." in stem for stem in stems)
    labels = [
        stem.partition(".")[0] if has_dots else _TRAILING_NUMBER.sub("", stem) for stem in stems
    ]
    counts = Counter(labels)
    is_dated = any(re.fullmatch(r"\d{4,}", label) for label in counts)
    if "" in counts or is_dated or (len(counts) == 1 and not allows_one_class):
        return None
    if not has_dots and _has_several_fields(list(counts)):
        return None
    has_unique_names = (max if has_dots else min)(counts.values()) == 1
    # A unique name is a class only for long recordings, as in `punch.csv` and `flex.csv`.
    is_file_per_class = allows_one_file_per_class and not re.search(r"\d", "".join(stems))
    if has_unique_names and not (allows_one_class or is_file_per_class):
        return None
    return dict(zip(files, labels, strict=True))


def _has_several_fields(labels: Sequence[str]) -> bool:
    """Return whether `labels` hold a number besides a word, or combine two varying fields."""
    fields = [_SEPARATORS.split(label) for label in labels]
    if any(len(words) > 1 and re.search(r"\d", "".join(words)) for words in fields):
        return True
    firsts = Counter(words[0] for words in fields)
    remainders = Counter(tuple(words[1:]) for words in fields if words[1:])
    return max(firsts.values()) > 1 and max(remainders.values(), default=0) > 1
