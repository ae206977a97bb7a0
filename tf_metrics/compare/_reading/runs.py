"""Reads a run from its files, with one source for each tag."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tf_metrics._core import alerts, checks
from tf_metrics._core.types import Data
from tf_metrics.compare._curves import Curve
from tf_metrics.compare._reading import finding, formats, points
from tf_metrics.compare._reading.base import Labels, LogFile, Options
from tf_metrics.compare._reading.formats import Format
from tf_metrics.compare._reading.points import Piece, Repeats

# A source that covers this much more of the steps than the one taken is worth a warning.
_FURTHER = 0.1


class Logged(NamedTuple):
    """A run as its files have it. `tags` are all of its tags, read or not."""

    name: str
    labels: dict[str, str]
    curves: dict[str, Curve]
    tags: set[str]
    config: Data


class Logs:
    """The files of one run, or the one table that holds several."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._kinds: Mapping[str, Format] = {}
        self.files: dict[str, LogFile] = {}

    def update(self, kinds: Mapping[str, Format]) -> bool:
        """Reads what is new in these files, and returns whether there was anything."""
        has_changed = kinds != self._kinds
        if has_changed:
            self._kinds = kinds
            self.files = {
                path: self.files.get(path) or kind.reader(Path(path), self._options)
                for path, kind in kinds.items()
            }
        return any([file.update() for file in self.files.values()]) or has_changed  # noqa: C419

    def sources(self) -> dict[Labels, list[list[Piece]]]:
        """Returns the pieces of each run, by source and with the best source first."""
        by_kind = collections.defaultdict(list)
        for path, kind in self._kinds.items():
            by_kind[kind].append(self.files[path])
        kinds = sorted(by_kind, key=formats.FORMATS.index)
        runs = {labels: None for file in self.files.values() for labels in file.pieces}
        return {
            labels: [kind.reader.gather(by_kind[kind], labels) for kind in kinds]
            for labels in runs or [()]
        }


def name_of(path: str, labels: Labels) -> str:
    """The name of one of the runs in a table."""
    parts = {key: f"seed{label}" if key == "seed" else label for key, label in labels}
    # The name of an exported run has its other labels in it already.
    run = parts.get("run")
    is_whole = run is not None and set(parts.values()) <= {run, *run.split("/")}
    return f"{path}/{run}" if is_whole else "/".join([path, *parts.values()])


def tags_in(sources: list[list[Piece]]) -> set[str]:
    return {tag for pieces in sources for piece in pieces for tag in piece.points}


def curve_of(
    sources: list[list[Piece]], tag: str, repeats: Repeats
) -> tuple[Curve | None, dict[str, str]]:
    """Returns the tag from the first source that has it, and what to warn of, as `join` does."""
    having = [
        [each for piece in pieces if (each := piece.of(tag))]
        for pieces in sources
        if any(piece.points.get(tag) for piece in pieces)
    ]
    if not having:
        return None, {}
    curve, notes = points.join(having[0], repeats)
    if not len(curve.steps):
        return None, notes
    first, last = float(curve.steps[0]), float(curve.steps[-1])
    for other in having[1:]:
        steps = points.join(other, "all")[0].steps
        if len(steps) and max(first - steps[0], steps[-1] - last) > _FURTHER * (last - first):
            notes["source"] = (
                f"is in several kinds of file. The one taken has the steps {first:.0f} to "
                f"{last:.0f}, and another {steps[0]} to {steps[-1]}. Name that file to read it."
            )
    return curve, notes


def read(
    name: str, where: Path, files: Mapping[str, Format], options: Options, repeats: Repeats
) -> Iterator[Logged]:
    """Yields the runs in the files, of which there is one at most unless they are a table."""
    if repeats not in points.REPEATS:
        raise ValueError(checks.expected("repeats", '"last", "mean" or "all"', repeats))
    logs = Logs(options)
    logs.update(files)
    config: Data = {}
    for file in logs.files.values():
        config |= file.config
        for note in file.notes.values():
            alerts.warn(note)
    foreign = [files[path] for path, file in logs.files.items() if "foreign" in file.notes]
    if len(foreign) == len(files) and formats.JSONL not in foreign:
        return  # A stray file with the name of another tool's log makes no run.
    for labels, sources in logs.sources().items():
        pieces = [piece for source in sources for piece in source]
        curves, notes, own = {}, collections.defaultdict(list), name_of(str(where), labels)
        for tag in sorted(tags_in(sources)):
            curve, found = curve_of(sources, tag, repeats)
            for piece in pieces:  # Or the run would be in memory twice.
                piece.points.pop(tag, None)
            if curve is not None:
                curves[tag] = Curve._make(column.copy() for column in curve)
            for kind, note in found.items():
                notes[kind].append(f"{tag!r} {note}")
        for first, *others in notes.values():
            more = f" The same holds for {len(others)} more of its tags." if others else ""
            alerts.warn(f"{own}: {first}{more}")
        tags = set(curves).union(*(piece.passed for piece in pieces))
        if not tags and not foreign:
            alerts.warn(f"{own} has an empty log, with no scalars in it.")
        yield Logged(name_of(name, labels), dict(labels), curves, tags, config)


def find(root: Path, choose: finding.Chooser = lambda path: None) -> dict[str, finding.Found]:
    """Returns the runs that have logs, and warns of what looks like a run and has none."""
    runs = {name: found for name, found in finding.find(root, choose).items() if found.files}
    if not runs:
        raise _no_logs(root)
    for path in finding.look_alikes(root, runs):
        alerts.warn(
            f"{path} is named like a run, but has no log of a known format. It is left out."
        )
    return runs


def place(root: Path, name: str) -> Path:
    """Where a run is, for messages."""
    return root / name if root.is_dir() else root


def _no_logs(root: Path) -> FileNotFoundError:
    table = next(root.rglob("*.csv"), None)
    hint = table and (
        f" A table such as {table.relative_to(root)} is read when you name it, or when a pattern "
        "such as '{method}/{task}.csv' matches it."
    )
    return FileNotFoundError(f"{root} holds no event files, and no other known log.{hint or ''}")


def options_of(tags: str | Iterable[str] | None, step_column: str | None) -> Options:
    listed = [tags] if isinstance(tags, str) else tags
    return Options(None if listed is None else dict.fromkeys(listed), step_column)


def read_scalars(
    logdir: str | os.PathLike[str],
    *,
    tags: Iterable[str] | None = None,
    repeats: Repeats = "last",
    step_column: str | None = None,
) -> dict[str, Curve]:
    """Returns the curve of each scalar tag of one run.

    Its files are joined in time order, and a step that goes back drops that tag's old tail. A
    writer's `resume` drops the old tail of every tag. A torn last record is left out, with a
    warning.

    Args:
        logdir: A local folder with logs in it, or one log or table.
        tags: Only these are read into memory.
        repeats: For several values at one step: the "last", with a warning if others differ, their
            "mean", or "all" of them.
        step_column: The column or key that holds the step, if it has no usual name.

    Raises:
        FileNotFoundError: There is no such file, or the folder holds no log.
        ValueError: A file is damaged, or holds several runs. The message names it.
    """
    root = Path(logdir)
    runs = finding.find(root, is_deep=False).values()
    files = {path: kind for found in runs for path, kind in found.files.items()}
    if not files:
        raise FileNotFoundError(
            f"{root} holds runs, such as {next(iter(find(root)))!r}, and is none itself. "
            "Pass one of them, or use read_runs."
        )
    held = list(read(root.stem, root, files, options_of(tags, step_column), repeats))
    if len(held) > 1:
        raise ValueError(f"{root} holds {len(held)} runs, such as {held[0].name!r}. Use read_runs.")
    return held[0].curves if held else {}


def read_runs(
    logdir: str | os.PathLike[str],
    *,
    tags: Iterable[str] | None = None,
    repeats: Repeats = "last",
    step_column: str | None = None,
) -> dict[str, dict[str, Curve]]:
    """Returns `read_scalars` of each run below `logdir`, by its relative path.

    As in TensorBoard, a run is a folder with logs in it. Where a folder has several `.jsonl` files,
    each is a run of its own, and so is each seed of a table.
    """
    root, options = Path(logdir), options_of(tags, step_column)
    return {
        run.name: run.curves
        for name, found in find(root).items()
        for run in read(name, place(root, name), found.files, options, repeats)
    }
