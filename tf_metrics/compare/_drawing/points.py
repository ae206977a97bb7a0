"""Writes runs as tidy CSV."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_metrics._core.text import for_spreadsheet
from tf_metrics.compare._curves import Curve

_ROWS_AT_ONCE = 2**16


def write(path: Path, runs: Mapping[str, Mapping[str, Curve]], tags: Sequence[str]) -> int:
    """Returns the number of rows below the header."""
    count = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["run", "tag", "step", "value", "wall_time"])
        for (name, run), tag in itertools.product(runs.items(), tags):
            if tag not in run:
                continue
            labels, size = (for_spreadsheet(name), for_spreadsheet(tag)), len(run[tag].steps)
            for start in range(0, size, _ROWS_AT_ONCE):
                columns = (column[start : start + _ROWS_AT_ONCE].tolist() for column in run[tag])
                writer.writerows(labels + point for point in zip(*columns, strict=True))
            count += size
    return count
