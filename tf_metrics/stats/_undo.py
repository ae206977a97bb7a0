"""Makes a change to several objects whole or nothing, even under Ctrl-C."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Undo:
    """Runs the steps it was given, last first, if its `with` block raises.

    Give a step before making the change, so it must be harmless if the change never came.
    """

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def add(self, step: Callable[[], object]) -> None:
        self._steps.append(step)

    def attributes(self, owner: object) -> None:
        """Will put back what the attributes of `owner` refer to, but not what is inside that."""
        before = dict(vars(owner))
        self.add(lambda: object.__setattr__(owner, "__dict__", before))

    def entry(self, mapping: dict[K, V], key: K) -> None:
        """Will put back `mapping[key]`, or its absence."""
        if key in mapping:
            value = mapping[key]
            self.add(lambda: mapping.update({key: value}))
        else:
            self.add(lambda: mapping.pop(key, None))

    def tail(self, items: list[V]) -> None:
        """Will remove what is appended to `items`."""
        added = slice(len(items), None)
        self.add(lambda: items.__delitem__(added))

    def run(self) -> None:
        while self._steps:
            self._steps.pop()()

    def __enter__(self) -> Undo:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self.run()
