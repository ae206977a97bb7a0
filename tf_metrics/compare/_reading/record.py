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
    found = _object(Path(path)) if path else {}
    status, config = found.get("status"), found.get("config")
    is_ours = status in ("running", "finished", "failed")
    return Record(status if is_ours else None, config if isinstance(config, dict) else {})


def of_run(path: str | None, log: str, is_needed: bool) -> Record:
    """Without a config of its own, it takes that of a `config.json` beside the log.

    A damaged file stops only those who need the config.
    """
    try:
        found = read(path)
        return found._replace(config=found.config or _object(Path(log).with_name("config.json")))
    except ValueError as error:
        if is_needed:
            raise
        alerts.warn(f"{error} Its config is left out.")
        return Record(None, {})


def _object(path: Path) -> Data:
    try:
        found = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({error}).") from None
    return found if isinstance(found, dict) else {}
