"""Follows the runs below a folder. Each look reads only what they have written since the last."""

from __future__ import annotations

import dataclasses
import fnmatch
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tf_metrics._core.text import cell
from tf_metrics.compare._curves import Curve
from tf_metrics.compare._reading import finding, record, runs
from tf_metrics.compare._reading.base import Options
from tf_metrics.compare._reading.points import Repeats
from tf_metrics.compare._studying.choosing import matches
from tf_metrics.compare._watching import health
from tf_metrics.writers import _resume

#: In the order of the table: trouble first.
State: TypeAlias = Literal[
    "failed", "unreadable", "diverged", "collapsed", "stalled", "running", "finished"
]
STATES: tuple[State, ...] = get_args(State)
OUTLINE_POINTS = 20
# An earlier wall time counts from the start of the run, and not from 1970.
_DATES = 1e9


class Rules(NamedTuple):
    """The options of `tf-metrics watch`. `tags` are globs, and `stalled` is in seconds."""

    tags: Sequence[str] = ()
    collapse: float = 0.5
    stalled: float = 600
    lower_is_better: bool = False
    repeats: Repeats = "mean"


class Shown(NamedTuple):
    """A watched tag."""

    latest: float
    outline: list[float]


@dataclasses.dataclass
class Row:
    """How one run is doing. `notes` give the reason for its state, and all else worth knowing."""

    run: str
    state: State = "running"
    step: int | None = None
    steps_per_second: float | None = None
    seconds_since_write: float = math.nan
    tags: dict[str, Shown] = dataclasses.field(default_factory=dict)
    not_finite: int = 0
    notes: list[str] = dataclasses.field(default_factory=list)


class Sweep:
    """The runs below `root` whose names match one of the `globs`, or all of them.

    Attributes:
        warnings: Those of the last look, which concern no one run.
        tags: All the tags that the runs have had.
    """

    def __init__(
        self, root: Path, rules: Rules, globs: Sequence[str] = (), step_column: str | None = None
    ) -> None:
        self._root, self._rules, self._globs = root, rules, globs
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
            if not self._globs or matches(name, self._globs)
        }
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
            dataclasses.replace(
                row,
                state=_state(row.state, status, is_over),
                steps_per_second=None if is_over else row.steps_per_second,
                seconds_since_write=quiet,
                notes=row.notes + notes,
            )
            for row in rows
        ]

    def _read(self, found: finding.Found) -> list[Row]:
        files = self._logs.files.values()
        # A torn record is the one that is being written.
        notes = [note for file in files for kind, note in file.notes.items() if kind != "torn"]
        if files and all("foreign" in file.notes for file in files):
            raise ValueError(notes[0])
        before, rows, latest = self._written, [], -math.inf
        for labels, sources in self._logs.sources().items():
            row, curves = Row(runs.name_of(self._name, labels), notes=list(notes)), {}
            for tag in runs.tags_in(sources):
                curve, surprises = runs.curve_of(sources, tag, self._rules.repeats)
                if curve is not None:
                    curves[tag], latest = curve, max(latest, curve.wall_times[-1])
                if "mixed" in surprises and len(row.notes) == len(notes):
                    row.notes.append(f"{tag} {surprises['mixed']}")
            self._tags.update(curves)
            _judge(row, dict(sorted(curves.items())), self._rules)
            rows.append(row)
        changed = (
            max(file.modified for file in files) if files else os.stat(found.record or "").st_mtime
        )
        # A copy has a new date, so the log's own clock counts too.
        self._written = min(changed, latest) if latest > _DATES else changed
        for old, new in zip(self._rows or (), rows, strict=False):
            if new.steps_per_second is None and old.step is not None and new.step is not None:
                has_moved = new.step > old.step and self._written > before
                rate = (new.step - old.step) / (self._written - before) if has_moved else None
                new.steps_per_second = rate or old.steps_per_second
        return rows


def _state(of_logs: State, status: str | None, is_over: bool) -> State:
    if status == "failed":
        return "failed"
    if of_logs != "running" or not is_over:
        return of_logs
    return "finished" if status == "finished" else "stalled"


def _judge(row: Row, curves: dict[str, Curve], rules: Rules) -> None:
    """Fills in all that the curves say."""
    if not curves:
        return
    on_steps = [c for tag, c in curves.items() if _resume.applies_to(tag, 0)] or curves.values()
    furthest = max(on_steps, key=lambda curve: (curve.steps[-1], len(curve.steps)))
    row.step, row.steps_per_second = int(furthest.steps[-1]), health.rate(furthest)
    shown = [t for g in rules.tags for t in ([g] if g in curves else fnmatch.filter(curves, g))]
    watched = health.the_return(shown if rules.tags else curves) or next(iter(shown), None)
    for tag in shown or filter(None, [watched]):
        values = curves[tag].values
        row.tags[tag] = Shown(float(values[-1]), health.outline(values, OUTLINE_POINTS))
    diverged, spotted = [], []
    for tag, curve in curves.items():
        if not (is_finite := np.isfinite(curve.values)).all():
            row.not_finite += (count := int((~is_finite).sum()))
            if (step := health.diverged_at(curve, is_finite)) is not None:
                diverged.append((step, f"{tag} is {curve.values[-1]} since step {step}"))
            elif is_finite[-1] or tag in row.tags:
                spotted.append(f"{count} in {tag}")
    if diverged:
        more = f", as are {len(diverged) - 1} more tags" if diverged[1:] else ""
        row.state, row.notes = (
            "diverged",
            [min(diverged)[1].replace(" nan ", " NaN ") + more, *row.notes],
        )
    elif watched:
        sign, values = -1 if rules.lower_is_better else 1, curves[watched].values
        if fall := health.fall(sign * values[np.isfinite(values)], rules.collapse):
            start, best, now = (cell(float(f"{sign * value:.4g}")) for value in fall)
            row.state = "collapsed"
            row.notes.insert(0, f"{watched} went from {start} to {best}, and back to {now}")
    if spotted:
        more = f", and some in {len(spotted) - 3} more tags" if spotted[3:] else ""
        row.notes.append(f"NaN or infinite points: {', '.join(spotted[:3])}{more}")
