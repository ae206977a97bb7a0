"""Writes runs as tidy CSV."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_metrics.compare._runs import Run

_ROWS_AT_ONCE = 2**16


def _text(cell: str) -> str:
    """Leads what a spreadsheet would take for a formula with an apostrophe."""
    is_formula = cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@"))
    return "'" + cell if is_formula else cell


def write(path: Path, runs: Mapping[str, Run], tags: Sequence[str]) -> int:
    """Returns the number of rows below the header."""
    count = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["run", "tag", "step", "value", "wall_time"])
        for (name, run), tag in itertools.product(runs.items(), tags):
            if tag not in run:
                continue
            labels, size = (_text(name), _text(tag)), len(run[tag].steps)
            for start in range(0, size, _ROWS_AT_ONCE):
                columns = (column[start : start + _ROWS_AT_ONCE].tolist() for column in run[tag])
                writer.writerows(labels + point for point in zip(*columns, strict=True))
            count += size
    return count
