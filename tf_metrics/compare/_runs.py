"""Finds the runs below a folder, and reads each from its files."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tf_metrics._core import alerts
from tf_metrics.compare import _curves, _jsonl
from tf_metrics.compare._curves import Curve

Run = dict[str, Curve]
# Ends the name of a file that `tf-metrics aggregate` wrote. Below a folder of seeds, it is no seed.
AGGREGATE_SUFFIX = ".aggregate"


def read_scalars(logdir: str | os.PathLike[str]) -> dict[str, Curve]:
    """Returns the curve of each scalar tag of one run.

    Its files are joined in time order. A repeated step keeps its last value, and a step that goes
    back drops that tag's old tail. A writer's `resume` drops the old tail of every tag. A torn last
    record is left out, with a warning.

    Args:
        logdir: A local folder with event files or `.jsonl` files in it, or one such file.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: A file is damaged. The message names it.
    """
    root = Path(logdir)
    files = logs_in(root) if root.is_dir() else find(root)[root.stem]
    if not files:
        raise FileNotFoundError(
            f"{root} holds runs, such as {next(iter(find(root)))!r}, and is none itself. "
            "Pass one of them, or use read_runs."
        )
    return read_files(files)


def read_runs(logdir: str | os.PathLike[str]) -> dict[str, dict[str, Curve]]:
    """Returns `read_scalars` of each run below `logdir`, by its relative path.

    As in TensorBoard, a run is a folder with logs in it. Where a folder has several `.jsonl` files,
    each is a run of its own.
    """
    return {name: read_files(files) for name, files in find(Path(logdir)).items()}


def is_log(path: Path) -> bool:
    is_other = path.name.startswith(".") or path.suffix == ".profile-empty"
    return ("tfevents" in path.name or _is_jsonl(path)) and not (is_other or path.is_dir())


def logs_in(folder: Path) -> list[Path]:
    return sorted(filter(is_log, folder.iterdir()))


def find(root: Path) -> dict[str, list[Path]]:
    """Returns the files of each run, of which there is at least one."""
    if not root.is_dir():
        root.stat()
        return {root.stem: [root]}
    runs = collections.defaultdict(list)
    for folder in _folders(root, set()):
        logs = logs_in(folder)
        several = sum(map(_is_jsonl, logs)) > 1
        for path in logs:
            named = path.with_suffix("")
            own = _is_jsonl(path) and (several or named.is_dir())
            runs[(named if own else folder).relative_to(root).as_posix()].append(path)
    if not runs:
        raise FileNotFoundError(f"{root} holds no event files and no .jsonl files.")
    seeds = {name: files for name, files in runs.items() if files[0].suffix != AGGREGATE_SUFFIX}
    return dict(sorted((seeds or runs).items()))


def read_files(files: Iterable[Path], progress: Callable[[int], object] = lambda size: None) -> Run:
    """Reads one run. `progress` is told of the bytes read."""
    pieces: dict[str, list[_curves.Points]] = collections.defaultdict(list)
    for path in files:
        if _is_jsonl(path):
            try:
                found = _jsonl.read(path, progress)
            except _jsonl.ForeignFileError as error:
                alerts.warn(f"{error} The file is left out.")
                continue
        else:
            from tf_metrics.compare import _events

            found = _events.read(path, progress, pieces)
        for tag, points in found.items():
            pieces[tag].append(points)
    curves = {tag: _curves.join(pieces.pop(tag)) for tag in sorted(pieces)}
    return {tag: curve for tag, curve in curves.items() if len(curve.steps)}


def _is_jsonl(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def _folders(folder: Path, seen: set[Path]) -> list[Path]:
    """Follows links, and lists no folder twice: a link such as `latest` is no further seed."""
    if (real := folder.resolve()) in seen:
        return []
    seen.add(real)
    inner = [path for path in folder.iterdir() if path.is_dir() and path.name[0] != "."]
    inner.sort(key=lambda path: (path.is_symlink(), path))
    return [folder, *(found for path in inner for found in _folders(path, seen))]
