"""Compile functions with numba, with an on-disk cache whose failures cost only a compilation."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numba
from numba.extending import typeof_impl

_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError, AttributeError, ImportError)
"""What numba raises, before it runs the function, for a full disk, a corrupt cache file, or a cache
index that refers to a class that has been renamed or moved."""


class CachedFunction:
    """`numba.njit(cache=True, **options)(function)`, with recovery from cache errors."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._create_dispatcher: Callable[..., Any] = partial(numba.njit, function, **options)

    @cached_property
    def dispatcher(self) -> Any:
        """The numba dispatcher. It has no cache if no cache directory is writable."""
        try:
            return self._create_dispatcher(cache=True)
        except RuntimeError:
            return self.uncached_dispatcher

    @cached_property
    def uncached_dispatcher(self) -> Any:
        """A dispatcher that never reads or writes the cache."""
        return self._create_dispatcher()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.dispatcher(*arguments, **keywords)
        except _CACHE_ERRORS:
            self._clear_cache()
        # A failed write leaves the compiled code in memory, and a failed read is not repeated.
        try:
            return self.dispatcher(*arguments, **keywords)
        except _CACHE_ERRORS:
            self._clear_cache()
        self.dispatcher = self.uncached_dispatcher
        return self.dispatcher(*arguments, **keywords)

    def _clear_cache(self) -> None:
        """Empty the cache index, which may be corrupt or refer to code that was not written."""
        with suppress(OSError, RuntimeError):
            # A new dispatcher has no signatures, so `recompile` only rewrites the index.
            self._create_dispatcher(cache=True).recompile()


@typeof_impl.register(CachedFunction)
def _get_numba_type(function: CachedFunction, context: Any) -> Any:
    """Let compiled code call a `CachedFunction`. The caller's cache entry includes its code."""
    return numba.typeof(function.uncached_dispatcher)


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], CachedFunction]:
    """Return a decorator that wraps a function in a `CachedFunction` with numba's `options`."""
    return partial(CachedFunction, **options)
