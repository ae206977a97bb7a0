"""Tells whether a call is being traced, without importing TensorFlow."""

from __future__ import annotations

import sys
from typing import Any

_modules = sys.modules
_LOG_OUTSIDE = "Log the function's results after the call, or use Run.log or ScalarMetric."


def is_traced() -> bool:
    """Whether this runs once, while a `tf.function` is traced, and not each time that is called."""
    tf: Any = _modules.get("tensorflow")
    # The first question is the quicker. It also lets through `tf.init_scope()`, meant to run once.
    return hasattr(tf, "inside_function") and not tf.executing_eagerly() and tf.inside_function()


def refuse(owner: str, remedy: str = _LOG_OUTSIDE) -> None:
    """For a call that only Python can make."""
    if is_traced():
        raise RuntimeError(
            f"{owner} is plain Python, so inside tf.function it would run only once, at tracing. "
            f"{remedy}"
        )
