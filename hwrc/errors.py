"""The exceptions and warnings that hwrc raises for problems that a user can correct."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class HwrcError(ValueError):
    """Base class. The message names the location, the invalid value and the remedy."""

    @classmethod
    def require(cls, condition: object, message: str) -> None:
        """Raise this class with `message` if `condition` is false."""
        if not condition:
            raise cls(message)


class DataError(HwrcError):
    """A data file or an input array is missing, malformed or incompatible with the model."""


class SettingsError(HwrcError):
    """An option or argument is unknown, out of range or inconsistent with another."""


class LimitError(HwrcError):
    """A size exceeds a documented limit, the available memory or a device's capacity."""


class ProgramError(HwrcError):
    """An op, weight, table or port violates a rule of the integer program."""


class ModelFileError(HwrcError):
    """A `.hwrc` file or an exported file is missing, corrupt or from a newer format version."""


class TrainingError(HwrcError):
    """Training diverged, or its checkpoint cannot be restored."""


class OutputPathError(HwrcError):
    """An output path is not writable, or writing to it would overwrite an unrelated file."""


class UnsupportedModelError(HwrcError):
    """A target or command cannot process a valid model."""


class UnsupportedOpError(UnsupportedModelError):
    """A target has no implementation of one of the program's ops."""


class MissingDependencyError(HwrcError):
    """An optional Python package, an external tool or a compute device is not available."""


class ToolError(HwrcError):
    """An external tool or a worker process failed or exceeded its timeout."""


class DataWarning(UserWarning):
    """Part of the training data degrades the model or is not used."""


@contextmanager
def prefix_errors(location: str | Path, caught: type[ValueError] = HwrcError) -> Iterator[None]:
    """Prefix the message of any `caught` exception raised in the block with `location`.

    An `HwrcError` keeps its class. Any other exception becomes a `DataError`.
    """
    try:
        yield
    except caught as error:
        error_class = type(error) if isinstance(error, HwrcError) else DataError
        raise error_class(f"{location}: {error}") from None
