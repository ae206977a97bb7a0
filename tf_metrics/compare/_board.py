"""Writes bands as a run, which TensorBoard's Custom Scalars tab draws as lines with margins."""

from __future__ import annotations

import collections
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_metrics.compare._runs import AGGREGATE_SUFFIX, logs_in
from tf_metrics.compare._seeds import Band
from tf_metrics.writers import TensorBoardWriter
from tf_metrics.writers._rows import Row

# What the tags of a band's centre, low, high and counts start with.
_PREFIXES = "", "interval_low/", "interval_high/", "num_runs/"


def check_folder(out: Path) -> None:
    if out.exists() and any(path.suffix != AGGREGATE_SUFFIX for path in logs_in(out)):
        raise ValueError(f"{out} already holds a run. Give --out a folder of its own.")


def write(out: Path, bands: Mapping[str, Band]) -> None:
    """Replaces what an earlier call wrote to `out`."""
    rows: dict[int, Row] = collections.defaultdict(dict)
    sources = {tag: tag for tag in bands}
    for tag, (steps, *columns) in bands.items():
        series = {prefix + tag: column for prefix, column in zip(_PREFIXES, columns, strict=True)}
        series[_line_tag(tag)] = series[tag]
        for name, column in series.items():
            if sources.setdefault(name, tag) != tag:
                raise ValueError(f"The tag {sources[name]!r} clashes with the band of {tag!r}.")
            for step, value in zip(steps.tolist(), column.tolist(), strict=True):
                rows[step][name] = value
    out.mkdir(parents=True, exist_ok=True)
    earlier = logs_in(out)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        with TensorBoardWriter(scratch) as writer:
            writer._file.append(_layout(list(bands)))
            for step in sorted(rows):
                writer._write(step, rows[step])
        (written,) = Path(scratch).iterdir()
        written.rename(out / (written.name + AGGREGATE_SUFFIX))
    for path in earlier:
        path.unlink()


def _line_tag(tag: str) -> str:
    """The tag of the chart's line. TensorBoard draws none for a tag with a parenthesis in it."""
    return tag.replace("(", "[").replace(")", "]")


def _layout(tags: list[str]) -> Any:
    import tensorflow as tf
    from tensorboard.plugins.custom_scalar import layout_pb2, summary

    charts = []
    for tag in tags:
        _, lower, upper, _ = (prefix + tag for prefix in _PREFIXES)
        series = {"value": _line_tag(tag), "lower": lower, "upper": upper}
        charts.append({"title": tag, "margin": {"series": [series]}})
    layout = layout_pb2.Layout(category=[{"title": "Across seeds", "chart": charts}])
    return tf.compat.v1.Event(summary=summary.pb(layout))
