"""Detection: short events, such as keywords, among background classes."""

import math

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError
from hwrc.program import Output
from hwrc.tasks.classification import ClassificationTask
from hwrc.tasks.events import find_event_classes


class DetectionTask(ClassificationTask):
    """A classification in which a recording has the class of any event that occurs in it."""

    max_clip_windows = math.inf

    def prepare_samples(self, samples: Samples) -> Samples:
        DataError.require(
            samples.kind == "series", f"task {self.name!r} requires series, but the data is images"
        )
        DataError.require(
            find_event_classes(samples.labels).any(),
            "every class name starts with an underscore, which marks background; "
            "rename the classes to detect",
        )
        return samples

    def is_scored_per_window(self, samples: Samples) -> bool:
        return samples.has_step_targets

    def select_window(self, scores: np.ndarray, output: Output) -> int:
        """Return the window in which an event class leads the background by the most."""
        is_event_class = find_event_classes(output.labels)
        background = scores[:, ~is_event_class].max(1) if not is_event_class.all() else 0
        return int(np.argmax(scores[:, is_event_class].max(1) - background))
