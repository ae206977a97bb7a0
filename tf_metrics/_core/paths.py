"""Nested dicts, and the tuples of keys that lead into them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Path = tuple[Any, ...]


def of_key(key: Any) -> Path:
    """Flattens a key, a tuple of keys, or None."""
    if isinstance(key, tuple | list):
        return tuple(part for item in key for part in of_key(item))
    return () if key is None else (key,)


def walk(tree: Any, path: Path = (), *, into_lists: bool = False) -> Iterator[tuple[Path, Any]]:
    """Yields the path and value of each leaf. A tuple used as a key adds several parts."""
    if into_lists and hasattr(tree, "_asdict"):
        tree = tree._asdict()
    if isinstance(tree, Mapping) or (into_lists and isinstance(tree, list | tuple)):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from walk(item, path + (of_key(key) or (key,)), into_lists=into_lists)
    else:
        yield path, tree


def nest(leaves: Iterable[tuple[Path, Any]]) -> dict[Any, Any]:
    """Reverses `walk`."""
    tree: dict[Any, Any] = {}
    for (*parents, name), value in leaves:
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def show(path: Path) -> str:
    return repr(path[0] if len(path) == 1 else path)
