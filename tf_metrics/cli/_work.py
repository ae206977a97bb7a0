"""What each command does. Each returns the dict that `--json` prints."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm

from tf_metrics._core import alerts
from tf_metrics._core.types import Data
from tf_metrics.compare import _board, _csv, _figure, _names, _runs, _seeds, _verdict
from tf_metrics.compare._bootstrap import ENOUGH_RUNS
from tf_metrics.compare._curves import Curve
from tf_metrics.compare._runs import Run
from tf_metrics.compare._seeds import Method
from tf_metrics.compare._verdict import Group

Names = Sequence[str]
# A bar shows on a terminal alone, and only for work that takes a while.
_BAR: dict[str, Any] = {"delay": 1, "disable": None, "leave": False}
_PLOT_POINTS, _PLOT_REPS = 500, 2000
# Runs whose last steps differ by more than this share are not of one length.
_SAME_LENGTH = 0.05
# Nor are stretches of steps that differ by more than this factor.
_SAME_SPAN = 2


def summary(logdir: Path, tags: Names, patterns: Names, lower_is_better: bool) -> Data:
    runs = _read(_find(logdir, patterns))
    chosen = _seeds.tags_of(str(logdir), runs, tags)
    best = np.fmin if lower_is_better else np.fmax
    rows = [
        {
            "run": name,
            "tag": tag,
            "last": float(run[tag].values[-1]),
            "best": float(best.reduce(run[tag].values)),
            "count": len(run[tag].steps),
            "last_step": int(run[tag].steps[-1]),
        }
        for name, run in runs.items()
        for tag in chosen
        if tag in run
    ]
    return {"rows": rows}


def aggregate(
    logdir: Path, out: Path, tags: Names, patterns: Names, points: int, **settings: Any
) -> Data:
    method, files = Method(**settings), _find(logdir, patterns)
    _board.check_folder(out)
    if all(paths[0].suffix == _runs.AGGREGATE_SUFFIX for paths in files.values()):
        raise ValueError(f"{logdir} holds only aggregates. Pass the folder of the seeds.")
    runs = _read(files)
    chosen = _seeds.tags_of(str(logdir), runs, tags)
    curves = {tag: _seeds_of(logdir, runs, tag, patterns) for tag in chosen}
    bands = {
        tag: _seeds.band(tag, curves[tag].values(), method, points)
        for tag in tqdm.tqdm(chosen, "Resampling", unit="tag", **_BAR)
    }
    if (fewest := min(map(len, curves.values()))) < ENOUGH_RUNS:
        alerts.warn(
            f"With fewer than {ENOUGH_RUNS} runs a band is too narrow to trust, "
            f"and here a tag has {fewest}."
        )
    _board.write(out, bands)
    written = [
        {"tag": tag, "runs": list(curves[tag]), "points": len(band.steps)}
        for tag, band in bands.items()
    ]
    return {"out": str(out), **method._asdict(), "tags": written}


def compare(
    groups: Sequence[Path],
    tag: str,
    plot: Path | None,
    last: int,
    step: int | None,
    lower_is_better: bool,
    patterns: Names,
    **settings: Any,
) -> Data:
    method = Method(**settings)
    if plot:
        _figure.check_format(plot)
    curves = _read_groups(groups, tag, patterns)
    described, scores = [], {}
    for (name, seeds), path in zip(curves.items(), groups, strict=True):
        finals = {
            run: _seeds.final_score(str(path / run), c, last, step) for run, c in seeds.items()
        }
        values = np.array(list(finals.values()))
        estimate, low, high = method.estimate(values)
        described.append(
            Group(name=name, runs=len(finals), estimate=estimate, low=low, high=high, scores=finals)
        )
        scores[name] = -values if lower_is_better else values
    _warn_if_unlike(curves, last, step)
    if plot:
        quick = method._replace(reps=min(method.reps, _PLOT_REPS))
        bands = {n: _seeds.band(tag, c.values(), quick, _PLOT_POINTS) for n, c in curves.items()}
        label = f"{_seeds.score_name(last, step).capitalize()},\n{method}"
        _figure.draw(plot, tag, label, described, bands)
    verdicts = _verdict.judge(scores, method)
    asked = {"tag": tag, "last": last, "step": step, **method._asdict()}
    return {**asked, "groups": described, "comparisons": verdicts}


def export(logdir: Path, out: Path, tags: Names, patterns: Names) -> Data:
    files = _find(logdir, patterns)
    inputs = (path for paths in files.values() for path in paths)
    if _runs.is_log(out.resolve()) or (out.exists() and any(map(out.samefile, inputs))):
        raise ValueError(f"{out} is, or would be read as, a log. Give --out a .csv file.")
    runs = _read(files)
    return {"out": str(out), "rows": _csv.write(out, runs, _seeds.tags_of(str(logdir), runs, tags))}


def _warn_if_unlike(groups: dict[str, dict[str, Curve]], last: int, step: int | None) -> None:
    """Warns if the scores are taken from different stretches of training."""
    ends = [int(curve.steps[-1]) for seeds in groups.values() for curve in seeds.values()]
    if step is None and not math.isclose(min(ends), max(ends), rel_tol=_SAME_LENGTH):
        alerts.warn(
            f"The runs end between the steps {min(ends)} and {max(ends)}. "
            f"To score them alike, pass --step {min(ends)}."
        )
    spans = {
        name: float(np.mean([np.ptp(_seeds.until(c, step).steps[-last:]) for c in seeds.values()]))
        for name, seeds in groups.items()
    }
    short, long = min(spans, key=spans.__getitem__), max(spans, key=spans.__getitem__)
    if spans[long] > _SAME_SPAN * spans[short]:
        alerts.warn(
            f"--last {last} spans {spans[short]:,.0f} steps in {short} and {spans[long]:,.0f} in "
            f"{long}, since they log at different rates."
        )


def _find(logdir: Path, patterns: Names) -> dict[str, list[Path]]:
    found = _runs.find(logdir)
    chosen = {
        name: files
        for name, files in found.items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns or "*")
    }
    if not chosen:
        example = next(iter(found))
        raise ValueError(f"No run of {logdir} matches --runs. They have names such as {example!r}.")
    return chosen


def _read(files: dict[str, list[Path]]) -> dict[str, Run]:
    size = sum(path.stat().st_size for paths in files.values() for path in paths)
    with tqdm.tqdm(desc="Reading", total=size, unit="B", unit_scale=True, **_BAR) as bar:
        return {name: _runs.read_files(paths, bar.update) for name, paths in files.items()}


def _seeds_of(logdir: Path, runs: dict[str, Run], tag: str, patterns: Names) -> dict[str, Curve]:
    curves = _seeds.curves_of(runs, tag)
    if not patterns:
        _names.check_seeds(str(logdir), tag, curves)
    return curves


def _read_groups(groups: Sequence[Path], tag: str, patterns: Names) -> dict[str, dict[str, Curve]]:
    """Returns the seeds of each group. It is named by its folder, or if need be by its path."""
    names = [path.absolute().name for path in groups]
    if len(set(names)) < len(names):
        names = [str(path) for path in groups]
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)} is given twice.")
    files, curves = [_find(path, patterns) for path in groups], {}
    for name, path, found in zip(names, groups, files, strict=True):
        runs = _read(found)
        _seeds.tags_of(str(path), runs, [tag])
        curves[name] = _seeds_of(path, runs, tag, patterns)
        if without := [run for run in runs if run not in curves[name]]:
            alerts.warn(
                f"{path}: {len(without)} of {len(runs)} runs lack the tag and are left out, "
                f"such as {without[0]!r}."
            )
    return curves
