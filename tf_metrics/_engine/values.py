"""The value functions of the built-in metrics. They read neither observations nor actions."""

from __future__ import annotations

import numpy as np

from tf_metrics._core import checks
from tf_metrics._core.types import Flags, Nest, Step, StepFunction
from tf_metrics._engine.rules import LAST

#: The fields that they do read.
FIELDS = ("step_type", "next_step_type", "reward", "discount")
HINT = "Keep the leading axes: reduce with axis=-1, and index with [..., i]."


def reward(step: Step) -> Nest:
    return step.reward


def one(step: Step) -> float:
    return 1.0


def was_cut(step: Step) -> Flags:
    """Marks the steps that end an episode with a discount other than 0."""
    last = np.asarray(step.next_step_type) == LAST
    discount = checks.numeric("TruncationRate", "a numeric discount", step.discount)
    if discount.shape != last.shape:
        raise ValueError(
            f"TruncationRate: expected a discount of shape {last.shape}, got {discount.shape}."
        )
    return last & (discount != 0)


def check_constant(owner: str, function: StepFunction, value: object, size: int) -> None:
    """A Python number or text stands for every lane only if it was not computed from them."""
    if size > 1 and type(value) in (bool, int, float, str, bytes):
        try:
            function(None)  # type: ignore[arg-type]
        except Exception:
            raise ValueError(
                f"{owner}: expected one for each of {size} lanes or steps, got the single "
                f"{type(value).__name__} {value!r}. {HINT}"
            ) from None


def is_built_in(function: object) -> bool:
    return function is reward or function is one or function is was_cut


def source(function: StepFunction) -> str | float | StepFunction:
    """The kernel reads a field or a constant itself, where it has no trajectory to call with."""
    return "reward" if function is reward else 1.0 if function is one else function
