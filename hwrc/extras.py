"""Optional dependencies, which the extras in pyproject.toml install."""

from importlib import import_module
from types import ModuleType

from hwrc.errors import MissingDependencyError


def format_install_hint(extra: str) -> str:
    """Return the instruction that installs `extra`. hwrc is on no index, so it names a clone."""
    return f'run `pip install ".[{extra}]"` in your clone of hwrc'


def import_optional(module_name: str, extra: str, feature: str) -> ModuleType:
    """Import `module_name`, or raise `MissingDependencyError` naming `feature` and `extra`."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise MissingDependencyError(
            f"{feature} requires {module_name}, which failed to import ({error}); "
            f"{format_install_hint(extra)}"
        ) from None
