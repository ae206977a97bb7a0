"""How a metric's name and result become tags and values. Shared by summaries and writers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tf_metrics._core import checks, paths


def join(*parts: object) -> str:
    """Joins the parts of a tag with "/", leaving out empty ones."""
    return "/".join(str(part) for part in parts if part is not None and part != "")


def tag(metric: Any, step_name: str | None = None) -> str:
    """The tag of `metric` against the training step, or against the step metric `step_name`."""
    # TF-Agents' in-graph metrics keep their prefix private.
    prefix = getattr(metric, "prefix", None) or getattr(metric, "_prefix", "")
    if step_name is not None:
        prefix = f"{prefix}_vs_{step_name}" if prefix else f"vs_{step_name}"
    return join(prefix, metric.name)


def branches(result: Any) -> Iterator[tuple[str, Any]]:
    """Yields `(suffix, leaf)` for the dicts, lists and tuples of a result. Arrays stay whole."""
    for path, leaf in paths.walk(result, into_lists=True):
        yield "".join(f"/{key}" for key in path), leaf


def indices(suffix: str, shape: tuple[int, ...]) -> list[str]:
    """The suffix of each element of an array, in C order."""
    return [suffix + "".join(f"/{i}" for i in index) for index in np.ndindex(shape)]


def leaves(owner: str, result: Any) -> Iterator[tuple[str, Any]]:
    """Yields `(suffix, value)` for each number or string of a result. A scalar's suffix is ""."""
    for suffix, branch in branches(result):
        array = np.asarray(checks.on_host(branch))
        if array.size and isinstance(array.flat[0], str | bytes):
            items = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        else:
            items = checks.numeric(owner, "numbers or text as a result", branch).ravel().tolist()
        yield from zip(indices(suffix, array.shape), items, strict=True)


def members(metrics: Iterable[Any]) -> list[Any]:
    """Lists `metrics`, with each `MetricsGroup`, ours or TF-Agents', replaced by what it holds."""
    listed = []
    for metric in metrics:
        is_group = hasattr(metric, "metrics") and not hasattr(metric, "result")
        listed += members(metric.metrics) if is_group else [metric]
    return listed


def is_empty(metric: Any) -> Any:
    """Whether `metric` has nothing to report. One that does not say always has something."""
    return getattr(metric, "is_empty", False)
