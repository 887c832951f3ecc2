"""Keyword classes: every word that is not a keyword becomes the class `_unknown_`."""

from collections.abc import Sequence
from dataclasses import replace

from hwrc.data.labels import encode_names, format_names, normalize_label
from hwrc.data.samples import Samples
from hwrc.errors import SettingsError

UNKNOWN_LABEL = "_unknown_"
SILENCE_LABEL = "_silence_"


def select_keywords(samples: Samples, keywords: Sequence[str]) -> Samples:
    """Return `samples` with each class that is not in `keywords` merged into `_unknown_`.

    A background class, whose name starts with an underscore, is kept.
    """
    if not keywords:
        return samples
    SettingsError.require(
        samples.labels, "--keywords selects classes, but the targets are values; remove it"
    )
    selected, labels = (
        set(map(normalize_label, keywords)),
        list(map(normalize_label, samples.labels)),
    )
    missing = sorted(selected.difference(labels))
    SettingsError.require(
        not missing,
        f"--keywords names {format_names(missing)}, which the data lacks; "
        f"its classes are {format_names(samples.labels, 40)}",
    )
    mapping, merged_labels = encode_names(
        original if label in selected or label.startswith("_") else UNKNOWN_LABEL
        for label, original in zip(labels, samples.labels, strict=True)
    )
    targets = samples.targets
    targets = [mapping[y] for y in targets] if isinstance(targets, list) else mapping[targets]
    return replace(samples, targets=targets, labels=merged_labels)


def infer_keywords(train: Samples, test: Samples) -> list[str]:
    """Return the keywords that `test` implies: its words, if it alone has an `_unknown_` class."""
    if UNKNOWN_LABEL in train.labels or UNKNOWN_LABEL not in test.labels:
        return []
    return [label for label in test.labels if label in train.labels and not label.startswith("_")]
