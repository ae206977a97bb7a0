"""Follows the runs below a folder. Each look reads only what they have written since the last."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tf_metrics.compare._reading import finding, record, runs
from tf_metrics.compare._reading.base import Options
from tf_metrics.compare._studying.choosing import matches
from tf_metrics.compare._watching.rows import STATES, Row, Rules, State, row_of

# An earlier wall time counts from the start of the run, and not from 1970.
_DATES = 1e9


class Sweep:
    """The runs below `root` whose names match one of the `globs`, if any, and none of `exclude`.

    Attributes:
        warnings: Those of the last look, which concern no one run.
        tags: All the tags that the runs have had.
    """

    def __init__(
        self,
        root: Path,
        rules: Rules,
        globs: Sequence[str] = (),
        exclude: Sequence[str] = (),
        step_column: str | None = None,
    ) -> None:
        self._root, self._rules, self._globs, self._exclude = root, rules, globs, exclude
        self._options = Options(step_column=step_column)
        self._runs: dict[str, _Followed] = {}
        self.warnings: list[str] = []
        self.tags: set[str] = set()

    def look(self, now: float) -> list[Row]:
        self.warnings = []
        found = finding.find(self._root, warn=self.warnings.append)
        self._runs = {
            name: self._runs.get(name) or _Followed(name, self._rules, self._options, self.tags)
            for name in found
            if (not self._globs or matches(name, self._globs)) and not matches(name, self._exclude)
        }
        with np.errstate(all="ignore"):  # A run that diverges passes through huge values.
            rows = [row for name, run in self._runs.items() for row in run.look(found[name], now)]
        return sorted(rows, key=lambda row: STATES.index(row.state))


class _Followed:
    """The logs of one run, and what they said when they last changed."""

    def __init__(self, name: str, rules: Rules, options: Options, tags: set[str]) -> None:
        self._name, self._rules, self._tags = name, rules, tags
        self._logs = runs.Logs(options)
        self._rows: list[Row] | None = None
        self._written = math.nan

    def look(self, found: finding.Found, now: float) -> list[Row]:
        try:
            if self._logs.update(found.files) or self._rows is None:
                self._rows = self._read(found)
            rows = self._rows
        except (OSError, ValueError) as error:
            self._rows, rows = None, [Row(self._name, "unreadable", notes=[str(error)])]
        notes = []
        try:
            status = record.read(found.record).status
        except (OSError, ValueError) as error:
            status, notes = None, [str(error)]
        quiet = max(now - self._written, 0.0)
        is_over = status in ("finished", "failed") or quiet >= self._rules.stalled
        return [
            Row(
                row.run,
                _state(row.state, status, is_over),
                row.step,
                None if is_over else row.steps_per_second,
                quiet,
                row.tags,
                row.not_finite,
                row.notes + notes,
            )
            for row in rows
        ]

    def _read(self, found: finding.Found) -> list[Row]:
        files = self._logs.files.values()
        # A torn record is the one that is being written.
        notes = [note for file in files for kind, note in file.notes.items() if kind != "torn"]
        if files and all("foreign" in file.notes for file in files):
            raise ValueError(notes[0])
        rows, latest = [], -math.inf
        for labels, sources in self._logs.sources().items():
            curves, mixed = {}, []
            for tag in sorted(runs.tags_in(sources)):
                curve, surprises = runs.curve_of(sources, tag, self._rules.repeats)
                if curve is not None:
                    curves[tag], latest = curve, max(latest, float(curve.wall_times[-1]))
                if "mixed" in surprises:
                    mixed.append(f"{tag} {surprises['mixed']}")
            self._tags.update(curves)
            rows.append(row := row_of(runs.name_of(self._name, labels), curves, self._rules))
            row.notes += notes + mixed[:1]
        changed = max([file.modified for file in files] or [os.path.getmtime(found.record or "")])
        # A copy has a new date, so the log's own clock counts too.
        before, self._written = self._written, min(changed, latest) if latest > _DATES else changed
        for old, new in zip(self._rows or (), rows, strict=False):
            if new.steps_per_second is None:
                new.steps_per_second = _rate_between(old, new, self._written - before)
        return rows


def _rate_between(old: Row, new: Row, seconds: float) -> float | None:
    """For a log without times, from two looks at it."""
    if old.step is not None and new.step is not None and new.step > old.step and seconds > 0:
        return (new.step - old.step) / seconds
    return old.steps_per_second


def _state(of_logs: State, status: str | None, is_over: bool) -> State:
    if status == "failed":
        return "failed"
    if of_logs != "running" or not is_over:
        return of_logs
    return "finished" if status == "finished" else "stalled"
