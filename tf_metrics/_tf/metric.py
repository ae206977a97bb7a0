"""What Python and in-graph metrics have in common."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_metrics._core import checks


def tf_agents_class(module: str, name: str) -> Any:
    """Returns a class of `tf_agents.metrics` if the user has imported it, or else None."""
    return getattr(sys.modules.get(f"tf_agents.metrics.{module}"), name, None)


class Metric(tf.Module):
    """A module with a name that may be any text, and a prefix for its tags."""

    # True where the result is an integer for good, not just so far.
    _is_count = False
    # What `tf_summaries` has built in a graph.
    _summary_op: Any = None
    _summary_tags: Sequence[str] = ()

    def __init__(self, name: str, prefix: str = "Metrics") -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(checks.expected(type(self).__name__, "a non-empty name", name))
        if not isinstance(prefix, str | None):
            raise TypeError(checks.expected(name, "text as the prefix", prefix))
        super().__init__(name=re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII))
        self._name = name
        self._prefix = prefix

    @property
    def name(self) -> str:
        """The last part of this metric's tags."""
        # TF-Agents takes a step metric only if it is an instance of its own class, and reads the
        # name just before it checks. Registering here holds whichever library was imported first.
        if theirs := tf_agents_class("py_metric", "PyMetric"):
            theirs.register(Metric)
        return self._name

    @property
    def prefix(self) -> str:
        """The first part of this metric's tags."""
        return self._prefix

    @property
    def summary_op(self) -> Any:
        """The op that `tf_summaries` has built in a graph, or None."""
        return self._summary_op

    @property
    def _owner(self) -> str:
        return self._name

    def _keep_summary(self, op: Any, tags: Sequence[str]) -> None:
        self.__dict__.update(_summary_op=op, _summary_tags=tags)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves a graph's ops behind, for pickle and deepcopy."""
        in_graph = ("_summary_op", "_summary_tags", "_summary_placeholder", "_session_summary")
        return {key: value for key, value in vars(self).items() if key not in in_graph}
