"""Finds the runs below a folder, and says which files belong to each."""

from __future__ import annotations

import collections
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tf_metrics._core import alerts
from tf_metrics.compare._reading import formats
from tf_metrics.compare._reading.formats import Format

#: Ends the name of a file that `tf-metrics aggregate` wrote. Among seeds, it is no further seed.
AGGREGATE_SUFFIX = ".aggregate"
RECORD = "run.json"
# A folder with both of these is the output of `tf-metrics report`, whose files are no logs.
_REPORT = {"report.json", "report.md"}
_OF_REPORT = {*_REPORT, "table.csv"}
# Windows leaves such a file beside one that was downloaded.
_STRAY = "Zone.Identifier"

_Entry: TypeAlias = "os.DirEntry[str]"
#: Says of a file's path below the root whether to read it: yes, no, or None to go by its name.
Chooser: TypeAlias = Callable[[str], bool | None]


class Found(NamedTuple):
    """The logs of a run by their paths, and its `run.json` if it has one."""

    files: dict[str, Format]
    record: str | None = None


def find(
    root: Path,
    choose: Chooser = lambda path: None,
    warn: Callable[[str], object] = alerts.warn,
    is_deep: bool = True,
) -> dict[str, Found]:
    """Returns each run by its path below `root`. A run that has not logged yet has no files."""
    mode = root.stat().st_mode
    if stat.S_ISREG(mode):
        record = root.with_name(RECORD)
        files = {str(root): formats.of_named(root)}
        return {root.stem: Found(files, str(record) if record.is_file() else None)}
    if not stat.S_ISDIR(mode):
        raise ValueError(f"{root} is neither a folder nor a regular file.")
    folders = dict(itertools.islice(_folders(str(root), warn), None if is_deep else 1))
    runs: dict[str, Found] = {}
    for folder, logs in _logs(folders, choose, warn).items():
        record_path = next((e.path for e in folders[folder] if e.name == RECORD), None)
        for name, entry, kind in _by_run(folder, logs, folders):
            runs.setdefault(name, Found({}, record_path)).files[entry.path] = kind
        if record_path and not logs:
            runs.setdefault(folder, Found({}, record_path))
    seeds = {name: found for name, found in runs.items() if not is_aggregate(found)}
    return dict(sorted((seeds or runs).items()))


def is_aggregate(found: Found) -> bool:
    return any(path.endswith(AGGREGATE_SUFFIX) for path in found.files)


def logs_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_log(path))


def is_log(path: Path) -> bool:
    return bool(formats.by_name(path.name)) and not (path.name[0] == "." or path.is_dir())


def look_alikes(root: Path, runs: dict[str, Found]) -> Iterator[Path]:
    """Yields the files and folders that are named as the runs beside them are, and hold no log."""
    taken = collections.defaultdict(set)
    for name in (name for name, found in runs.items() if found.files and name != "."):
        while name:
            name, last = posixpath.split(name)
            taken[name].add(last)
    for parent, names in taken.items() if root.is_dir() else ():
        shapes = set(map(_shape, names))
        starts = {name[:4] for name in names if len(name) > 4 and re.search(r"\d", name)}
        for path in sorted((root / parent).iterdir()):
            if path.name in names or path.stem in names or path.is_symlink():
                continue
            if path.is_dir():
                is_alike = _shape(path.name) in shapes or path.name[:4] in starts
                if is_alike and not any(map(is_log, path.rglob("*"))):
                    yield path
            elif _shape(path.stem) in shapes and not is_log(path):
                yield path


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _below(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def _identity(path: str, status: os.stat_result) -> object:
    """Some network drives give every file the number 0."""
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _folders(root: str, warn: Callable[[str], object]) -> Iterator[tuple[str, list[_Entry]]]:
    """Follows links last, and lists no folder twice: a link such as `latest` is no further seed."""
    waiting, seen = collections.deque([(".", root)]), set()
    while waiting:
        folder, path = waiting.popleft()
        try:
            status = os.stat(path)
            if (identity := _identity(path, status)) in seen:
                continue
            with os.scandir(path) as listing:
                entries = sorted((e for e in listing if e.name[0] != "."), key=lambda e: e.name)
        except OSError as error:
            if folder == ".":
                raise
            warn(f"{path} cannot be listed ({error.strerror}), and is left out.")
            continue
        seen.add(identity)
        files = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft((_below(folder, entry.name), entry.path))
            elif entry.is_symlink() and os.path.isdir(entry.path):
                waiting.append((_below(folder, entry.name), entry.path))
            else:
                files.append(entry)
        yield folder, files


def _logs(
    folders: dict[str, list[_Entry]], choose: Chooser, warn: Callable[[str], object]
) -> dict[str, list[tuple[_Entry, Format]]]:
    """Returns each folder's logs. A file with several names keeps the one that is no link."""
    candidates = []
    for folder, entries in folders.items():
        for entry in entries:
            kind, is_chosen = formats.by_name(entry.name), choose(_below(folder, entry.name))
            if is_chosen and entry.name in _OF_REPORT:
                is_chosen = not {each.name for each in entries} >= _REPORT
            if kind if is_chosen is None else is_chosen:
                candidates.append((folder, entry, kind))
    logs: dict[str, list[tuple[_Entry, Format]]] = {folder: [] for folder in folders}
    seen = set()
    for folder, entry, kind in sorted(candidates, key=lambda each: each[1].is_symlink()):
        try:
            status = os.stat(entry.path)
        except OSError as error:
            warn(f"{entry.path} cannot be opened ({error.strerror}), and is left out.")
            continue
        if entry.name.endswith(_STRAY) or not stat.S_ISREG(status.st_mode):
            what = "Windows' note on a download" if entry.is_file() else "no regular file"
            warn(f"{entry.path} is {what}, and is left out.")
        elif (identity := _identity(entry.path, status)) not in seen:
            seen.add(identity)
            logs[folder].append((entry, kind or formats.of_named(Path(entry.path))))
    return logs


def _by_run(
    folder: str, logs: list[tuple[_Entry, Format]], folders: dict[str, list[_Entry]]
) -> Iterator[tuple[str, _Entry, Format]]:
    """A run is a folder, unless that has several files which are each a whole run."""
    kinds = [kind for _, kind in logs]
    if formats.SCORES in kinds and all(entry.name != "metrics.jsonl" for entry, _ in logs):
        kinds = [formats.JSONL if kind is formats.SCORES else kind for kind in kinds]
    for (entry, _), kind in zip(logs, kinds, strict=True):
        name = folder
        if kind.is_one_run or (kind is formats.SCORES and kinds.count(formats.JSONL) > 1):
            stem = "metrics" if kind is formats.SCORES else os.path.splitext(entry.name)[0]
            own = _below(folder, stem)
            if kind in (formats.TABLE, formats.SCORES) or kinds.count(kind) > 1 or own in folders:
                name = own
        yield name, entry, kind
