"""Lazy attributes, which keep a target's package cheap to import."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def make_lazy_getattr(package: str, **submodules: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for `package` that imports each keyword from its submodule."""

    def get_attribute(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{submodules[name]}"), name)

    return get_attribute
