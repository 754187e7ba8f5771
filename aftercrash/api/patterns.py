"""Compares what a target said or stored with what a model allows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple


class _Marker(NamedTuple):
    word: str

    def __repr__(self) -> str:
        return self.word


ANY: Any = _Marker("anything")
ABSENT: Any = _Marker("absent")


class OneOf:
    """A pattern that matches where any of its options does."""

    def __init__(self, *options: Any) -> None:
        self.options = options

    def __repr__(self) -> str:
        return " or ".join(map(repr, self.options))


class Difference(NamedTuple):
    path: tuple[str, ...]
    expected: Any
    got: Any


def differences(expected: Any, got: Any, whole: bool, path: tuple[str, ...] = ()) -> Iterator[Difference]:
    """Where `got` departs from a pattern. Unless `whole`, a dict may hold keys that the pattern lacks."""
    if expected is ANY:
        return
    if isinstance(expected, OneOf):
        if not any(matches(option, got, whole) for option in expected.options):
            yield Difference(path, expected, got)
    elif isinstance(expected, dict) and isinstance(got, dict):
        keys = {**expected, **got} if whole else expected
        for key in keys:
            yield from differences(expected.get(key, ABSENT), got.get(key, ABSENT), whole, (*path, str(key)))
    elif _is_list(expected) and _is_list(got) and len(expected) == len(got):
        for index, pair in enumerate(zip(expected, got, strict=True)):
            yield from differences(pair[0], pair[1], whole, (*path, str(index)))
    elif expected != got or isinstance(expected, bool) != isinstance(got, bool):
        yield Difference(path, expected, got)


def matches(expected: Any, got: Any, whole: bool) -> bool:
    # Equal text is the usual case, and is far quicker to see. `==` alone would take True for 1.
    return repr(expected) == repr(got) or next(differences(expected, got, whole), None) is None


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not isinstance(value, _Marker)
