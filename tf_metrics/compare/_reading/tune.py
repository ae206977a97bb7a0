"""Ray Tune's `result.json`, which is lines of JSON."""

from __future__ import annotations

from tf_metrics._core.types import Data
from tf_metrics.compare._reading.jsonl import JsonlFile


class TuneResults(JsonlFile):
    STEPS = "timesteps_total", "num_env_steps_sampled_lifetime", "training_iteration"
    TIME = "timestamp"

    def add(self, step: int, row: Data) -> None:
        if isinstance(config := row.pop("config", None), dict):
            self.config = config
        super().add(step, row)
