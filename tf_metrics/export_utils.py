"""Logs metrics with the step that they belong to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from absl import logging

from tf_metrics._core.types import Metric

__all__ = ["export_metrics"]


class _LossInfo(Protocol):
    @property
    def loss(self) -> object: ...


def export_metrics(
    step: object, metrics: Iterable[Metric], loss_info: _LossInfo | None = None
) -> None:
    """Logs `[step=N] name = value.` at absl's info level, for each metric and `loss_info.loss`."""
    values = [(metric.name, metric.result()) for metric in metrics]
    if loss_info is not None:
        values.append(("loss", loss_info.loss))
    for name, value in values:
        logging.info("%s", f"[step={step}] {name} = {value}.")
