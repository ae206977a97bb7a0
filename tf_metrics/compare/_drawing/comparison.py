"""The figure of `tf-metrics compare`: the groups' curves with their bands, and their scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_metrics._core.types import Data
from tf_metrics.compare._drawing import style
from tf_metrics.compare._estimating.bands import Band


def draw(
    path: Path, tag: str, score: str, groups: Sequence[Data], bands: Mapping[str, Band]
) -> None:
    """`groups` are those of the command's JSON, and `score` is an axis label."""
    names = [style.wrapped(group["name"], 1.4) for group in groups]
    height = max(2.6, 0.7 + 0.15 * sum(2 + name.count("\n") for name in names))
    with style.page(style.PAGE, height) as figure:
        curves, finals = figure.subplots(1, 2, width_ratios=[3, 2])
        for index, group in enumerate(groups):
            pen, scores = style.Pen.of(index), list(group["scores"].values())
            pen.band(curves, bands[group["name"]])
            pen.interval(finals, index, (group["estimate"], group["low"], group["high"]), 0.4)
            finals.plot(scores, [index + 0.32] * len(scores), "o", c=pen.colour, ms=2.5, alpha=0.7)
        curves.set(xlabel="Step", ylabel=style.wrapped(tag, height - 0.6))
        curves.grid()
        finals.set(xlabel=score)
        style.rows(finals, names)
        for axis in (curves.xaxis, curves.yaxis, finals.xaxis):
            style.short_ticks(axis)
        style.legend(figure, [f"{name} (n = {_counted(band)})" for name, band in bands.items()])
    style.save(figure, path)


def _counted(band: Band) -> str:
    most = band.counts.max()
    fewest = band.counts[band.counts > 0].min(initial=most)
    return f"{most}" if fewest == most else f"{fewest} to {most}"
