"""Tells from the names of runs when they cannot all be independent seeds of one experiment."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Iterator

_SEED = re.compile(r"(?<![a-z])s(?:eed)?[-_=]?(\d+)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")


def check_seeds(source: str, tag: str, names: Iterable[str]) -> None:
    """Refuses runs of several kinds, such as `seed*/train` and `seed*/eval`, and twins."""
    listed = list(names)
    start, anyway = f"{source}: the runs with the tag {tag!r}", "or take all with --runs '*'."
    splits = list(_splits(listed))
    for kinds in splits:
        if len({_NUMBER.sub("", kind) for kind in kinds}) > 1:
            first, second, *_ = kinds
            raise ValueError(
                f"{start} look like several kinds, such as {first!r} and {second!r}. Choose with "
                f"a pattern such as --runs '*{first}*', {anyway}"
            )
    by_seed = collections.defaultdict(list)
    for name in listed:
        if seeds := tuple(map(int, _SEED.findall(name))):
            by_seed[seeds].append(name)
    for sets in (list(by_seed.values()), *(list(kinds.values()) for kinds in splits)):
        for first, *others in sets:
            if others and len(sets) > 1:
                raise ValueError(
                    f"{start} do not look like separate seeds: see {first!r} and {others[0]!r}. "
                    f"Join a resumed run's logs in one run, choose runs with --runs, {anyway}"
                )


def _splits(names: list[str]) -> Iterator[dict[str, list[str]]]:
    """Yields the runs by each level of their paths that some share, but not all."""
    parts = [name.split("/") for name in names]
    for level in [*range(-1, -min(map(len, parts)) - 1, -1), 0]:
        kinds = collections.defaultdict(list)
        for name, each in zip(names, parts, strict=True):
            kinds[each[level]].append(name)
        if 1 < len(kinds) < len(names):
            yield kinds
