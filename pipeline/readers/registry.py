"""Formats that register themselves, each from a file of its own."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

Reader = TypeVar("Reader")


class Format(NamedTuple, Generic[Reader]):
    title: str
    recognises: Callable[..., Any]
    read: Reader


class Formats(Generic[Reader]):
    """The formats in one package. Their tests must exclude each other, as their order means nothing."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._formats: list[Format[Reader]] = []

    def register(self, title: str, recognises: Callable[..., Any]) -> Callable[[Reader], Reader]:
        def add(read: Reader) -> Reader:
            self._formats.append(Format(title, recognises, read))
            return read

        return add

    def __iter__(self) -> Iterator[Format[Reader]]:
        _import_all(self._package)
        return iter(self._formats)

    def titles(self) -> list[str]:
        return [each.title for each in self if each.title]

    def find(self, *signs: Any) -> Reader | None:
        return next((each.read for each in self if each.recognises(*signs)), None)


@cache
def _import_all(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
