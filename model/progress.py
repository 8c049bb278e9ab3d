"""A progress bar on standard error, where that is a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def shown(things: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    console = Console(stderr=True)
    return iter(
        track(things, label, total, console=console, transient=True) if console.is_terminal else things
    )
