"""Chooses the Stats that a logger's settings ask for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tf_metrics._core import checks
from tf_metrics.stats._base import CLASSES, StatsBase

# The value of each of `_NAMES`, with None for one that was left out.
Settings = tuple[Any, ...]
_NAMES = ("reduce", "window", "ema_coeff", "percentiles", "with_throughput")


def in_order(settings: Mapping[str, object]) -> Settings:
    if unknown := sorted(settings.keys() - set(_NAMES)):
        raise TypeError(checks.expected("MetricsLogger", f"settings among {_NAMES}", unknown))
    return tuple(settings.get(name) for name in _NAMES)


def choose(
    existing: StatsBase | None,
    settings: Settings,
    default: str,
    lookup: Mapping[str, type[StatsBase]],
    is_root: bool,
) -> StatsBase:
    """Returns `existing` if it agrees with `settings`, or a new Stats if there is none."""
    given = {k: v for k, v in zip(_NAMES, settings, strict=True) if v is not None}
    if existing is None:
        default = "ema" if "ema_coeff" in given else "mean" if "window" in given else default
    name = given.pop("reduce", default if existing is None else existing._kind)
    cls = lookup.get(name) or CLASSES.get(name)
    if cls is None:
        raise ValueError(f"expected `reduce` among {[*CLASSES, *lookup]}, got {name!r}.")
    try:
        wanted = cls(is_root=is_root, **{k: v for k, v in given.items() if v is not False})
    except TypeError:
        raise ValueError(f"reduce={name!r} does not take the settings {given}.") from None
    if existing is None:
        return wanted
    held, asked = ({k: each._settings().get(k) for k in given} for each in (existing, wanted))
    if existing._kind != wanted._kind or held != asked:
        raise ValueError(
            f"it is logged as {existing._kind!r} with {held}, and now as {name!r} with {given}."
        )
    return existing
