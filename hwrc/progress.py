"""Progress bars and log messages on standard error, which are disabled outside of `shown`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console

Item = TypeVar("Item")

_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def shown(show: bool = True) -> Iterator[None]:
    """Enable progress bars and log messages inside the block, or disable them if not `show`."""
    token = _console.set(Console(stderr=True, markup=False, highlight=False) if show else None)
    try:
        yield
    finally:
        _console.reset(token)


def log_info(text: str) -> None:
    """Print `text` without markup on standard error, if output is enabled."""
    if console := _console.get():
        console.print(text, soft_wrap=True, emoji=False)


def track_progress(
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Iterate over `items` with a progress bar, if output is enabled and is a terminal."""
    console = _console.get()
    if console is None or not console.is_terminal:
        return items
    import rich.markup
    import rich.progress

    return rich.progress.track(
        items, rich.markup.escape(description), total, console=console, transient=True
    )
