"""Size limits of a model. Each is checked before anything of that size is allocated."""

from hwrc.errors import LimitError

MAX_FILE_BYTES = 1 << 31
MAX_HEADER_BYTES = 1 << 25
"""Bytes in a file's JSON: the program without its arrays, the labels and the metadata."""

MAX_NESTING = 32
"""Depth of lists and objects in that JSON."""

MAX_OPS = 1 << 12

MAX_ELEMENTS = 1 << 28
"""Elements in one sample or step of a tensor, or in the dense form of one weight."""

MAX_WEIGHT_ELEMENTS = 1 << 30
"""Elements in the dense forms of all of a program's weights."""

MAX_CHANNELS = 1 << 22
"""Rows or columns of a weight."""

MAX_OUTPUTS = 1 << 17
"""Labels or predicted channels."""

MAX_PERIOD = 1 << 16
"""Input samples between consecutive frames."""

MAX_WINDOW_STEPS = 1 << 22
"""Steps in the window of a `SlidingPool`."""

MAX_SAMPLE_RATE = 100_000_000


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise `LimitError` if `count` exceeds `limit`. `unit` is a plural noun for the message."""
    if count > limit:
        raise LimitError(f"{count:,} {unit} are past the limit of {limit:,}; use a smaller model")
