"""Reads the scalars of a file from `JsonlWriter`."""

from __future__ import annotations

import collections
import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from tf_metrics._core import alerts, checks, nest
from tf_metrics._core.types import Data
from tf_metrics.compare._curves import Points, resume
from tf_metrics.writers import _resume

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


class ForeignFileError(ValueError):
    """The file is JSONL, and no log."""


def read(path: Path, progress: Callable[[int], object]) -> dict[str, Points]:
    found: dict[str, Points] = collections.defaultdict(Points)
    rows = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                progress(len(line))
                if line.isspace():
                    continue
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError) as error:
                    if line.lstrip("\0")[:1] in "{" and all(map(str.isspace, file)):
                        alerts.warn(f"{path}: its last line is torn, and is left out.")
                        break
                    cause = getattr(error, "msg", error)
                    raise ValueError(f"{path}, line {number}: not JSON ({cause}).") from None
                if not isinstance(row, dict) or "step" not in row:
                    kind = ValueError if rows else ForeignFileError
                    wanted = 'an object with a "step"'
                    raise kind(checks.expected(f"{path}, line {number}", wanted, row))
                try:
                    _add(found, row)
                except (OverflowError, TypeError, ValueError) as error:
                    raise ValueError(f"{path}, line {number}: {error}") from None
                rows += 1
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}).") from None
    return found


def _add(found: dict[str, Points], row: Data) -> None:
    step, wall_time = row.pop("step"), row.pop("wall_time", math.nan)
    if type(step) is not int:
        step = checks.integer("the row", "step", step, minimum=0)
    if type(wall_time) is not float:
        wall_time = checks.number("wall_time", wall_time)
    items: Iterable[tuple[str, object]] = row.items()
    if dict in map(type, row.values()):
        if row.get(_resume.JSON_KEY) == _resume.JSON_VALUE:
            resume(found, found, step, wall_time)
            return
        items = ((nest.join(*path), value) for path, value in nest.by_key(row))
    for tag, value in items:
        if type(value) is str:
            value = _NOT_FINITE.get(value)
        if isinstance(value, float | int):
            found[tag].add(step, value, wall_time)
