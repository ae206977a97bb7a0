"""Reads the `run.json` of a `Run`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from tf_metrics._core import alerts
from tf_metrics._core.types import Data


class Record(NamedTuple):
    """What a run says of itself. `status` is None where it says nothing."""

    status: str | None
    config: Data


def read(path: str | None) -> Record:
    """Other tools have files of that name too, which say nothing.

    Raises:
        ValueError: The file is no JSON.
    """
    try:
        found = json.loads(Path(path).read_bytes()) if path and Path(path).is_file() else None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({getattr(error, 'msg', error)}).") from None
    if not isinstance(found, dict):
        return Record(None, {})
    status, config = found.get("status"), found.get("config")
    is_ours = status in ("running", "finished", "failed")
    return Record(status if is_ours else None, config if isinstance(config, dict) else {})


def config(path: str | None, is_needed: bool) -> Data:
    """A damaged record stops only those who need it."""
    try:
        return read(path).config
    except ValueError as error:
        if is_needed:
            raise
        alerts.warn(f"{error} Its config is left out.")
        return {}
