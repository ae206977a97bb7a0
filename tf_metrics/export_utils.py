"""Logs metrics with the step that they belong to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from absl import logging

__all__ = ["export_metrics"]


def export_metrics(step: Any, metrics: Iterable[Any], loss_info: Any = None) -> None:
    """Logs `[step=N] name = value.` at absl's info level, for each metric and `loss_info.loss`."""
    values = [(metric.name, metric.result()) for metric in metrics]
    if loss_info is not None:
        values.append(("loss", loss_info.loss))
    for name, value in values:
        logging.info("%s", f"[step={step}] {name} = {value}.")
