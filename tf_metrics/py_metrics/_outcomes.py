"""Metrics of what an environment tells beside the reward: its info, and how episodes end."""

from __future__ import annotations

import reprlib
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_metrics._core import checks, infos, paths, results, steps
from tf_metrics._tf import bridge
from tf_metrics.py_metrics._episodes import EpisodeMetric
from tf_metrics.py_metrics._windowed import Statistic

# In a task that never ends, a key that this many steps have not had is taken to be misspelled.
_PATIENCE = 1000


class _Step(NamedTuple):
    """A step for the episode tracker, which then sums something other than the reward."""

    step_type: Any
    next_step_type: Any
    reward: Any


class _Outcome(EpisodeMetric):
    _summed = True
    _dtype = np.float64
    _empty_result = np.nan

    def _feed_directly(self, observe: Any) -> None:
        """The tracker is not to see the reward, so there is no shortcut to it."""


class TruncationRate(_Outcome):
    """The share of the latest episodes that a time limit cut, or NaN until one has ended.

    An episode was cut if its last step has a discount other than 0. From Gymnasium, that is one
    which is truncated and not terminated. It takes the arguments of `AverageReturnMetric`.
    """

    _kind = "truncations"
    _is_lean = True

    def __init__(
        self,
        name: str = "TruncationRate",
        buffer_size: float = 100,
        batch_size: int | None = None,
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, buffer_size, batch_size, prefix)

    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""
        self._tracker.observe(self._cuts(trajectory))

    def _rollout(self, trajectory: Any, time_major: bool) -> None:
        self._tracker.observe_rollout(self._cuts(trajectory), time_major)

    def _cuts(self, trajectory: Any) -> _Step:
        then = np.asarray(trajectory.next_step_type)
        discount = checks.numeric(self._owner, "a numeric discount", trajectory.discount)
        if discount.shape != then.shape:
            raise ValueError(
                f"{self._owner}: expected a discount of shape {then.shape}, got {discount.shape}."
            )
        return _Step(trajectory.step_type, then, (then == steps.NP_LAST) & (discount != 0))


class _Progress:
    """What an InfoMetric changes at each step. `tf.Module` makes every assignment slow."""

    __slots__ = ("found", "misses", "types")

    def __init__(self) -> None:
        self.types: tuple[np.ndarray, np.ndarray] | None = None  # Of a step that awaits its info.
        self.found, self.misses = False, 0


class InfoMetric(_Outcome):
    """A statistic of a value in `info`, as float64, or NaN until there is one.

    >>> from tf_metrics import trajectory
    >>> success = InfoMetric("success", over="end")
    >>> for won in (0, 1, 0, 0):
    ...     success(trajectory.single_step((), (), (), 0.0, 0.0), {"success": won})
    >>> float(success.result())
    0.25

    `gym_wrappers.observe` gives it the step and the info. On a TF-Agents driver, list it in both
    `observers` and `info_observers`. With `over="steps"` the latter alone will do.

    Args:
        key: A key of `info`, or a tuple for a nested one.
        name: By default the key, with its parts joined by "/".
        buffer_size: How many values the window holds, or `np.inf`.
        batch_size: The number of lanes. By default it is taken from the first step.
        prefix: What tags start with.
        over: What the values are. "steps": that of each step. "sum": each episode's total. "end":
            that of each episode's last step.
        statistic: As for `ScalarMetric`.
        missing: A number to stand in where a lane lacks the key, or "skip". By default such steps
            are skipped too, but it is a KeyError if the key has not come by the first episode's
            end, or if `over="end"` and an episode ends without it.
    """

    _kind = "info"
    _is_lean = True
    _reads_info = True

    def __init__(
        self,
        key: Any,
        name: str | None = None,
        buffer_size: float = 100,
        batch_size: int | None = None,
        prefix: str = "Metrics",
        *,
        over: str = "steps",
        statistic: Statistic = "mean",
        missing: float | str | None = None,
    ) -> None:
        path = paths.of_key(key)
        if not path:
            raise ValueError(checks.expected("InfoMetric", "a key", key))
        super().__init__(name or results.join(*path), buffer_size, batch_size, prefix)
        if over not in ("steps", "sum", "end"):
            raise ValueError(checks.expected(self.name, '`over` of "steps", "sum" or "end"', over))
        if isinstance(missing, str) and missing != "skip":
            raise ValueError(checks.expected(self.name, '`missing` of "skip" or a number', missing))
        self._set_statistic(statistic)
        self._path, self._over, self._strict = path, over, missing is None
        self._filler = None if missing in (None, "skip") else checks.number(self.name, missing)

    def __call__(self, *args: Any) -> Any:
        """Forwards to `call`. In traced code, returns an op that does so each time it runs."""
        return bridge.call(self.call, *args) if tf.inside_function() else self.call(*args)

    def call(self, step_or_info: Any, *info: Any) -> None:
        """Takes a step and its info, in one call or in two."""
        progress = self._progress
        if not hasattr(step_or_info, "next_step_type"):
            types, progress.types = progress.types, None
            return self._observe(types, step_or_info)
        now, then = steps.step_types(
            self._owner, step_or_info.step_type, step_or_info.next_step_type
        )
        if info:
            return self._observe((now, then), *info)
        if progress.types is not None:
            raise ValueError(f"{self._owner}: a step came with no info. List it in info_observers.")
        progress.types = now.copy(), then.copy()
        return None

    def call_rollout(self, trajectory: Any, time_major: bool = False) -> Any:
        """Is refused, since a rollout holds no info."""
        raise TypeError(f"{self._owner}: a rollout holds no info. Call it with each step instead.")

    def reset(self) -> None:
        """Forgets the window and the running episodes. The batch size may then change."""
        super().reset()
        self._progress = _Progress()

    def _widen(self, episodes: float) -> None:
        super()._widen(np.inf if self._over == "steps" else episodes)

    def _observe(self, types: tuple[np.ndarray, np.ndarray] | None, info: Any) -> None:
        if types is None:
            if self._over != "steps":
                raise ValueError(
                    f"{self._owner}: over={self._over!r} needs each step before its info. "
                    "List it in observers as well as in info_observers."
                )
            # TF-Agents' environments have no info after a reset.
            live = ended = np.bool_(info is not None)
        else:
            live, ended = types[0] != steps.NP_LAST, steps.ends(*types)
        shape = None if types is None else live.shape
        values, present = infos.read(self._owner, info, self._path, shape)
        if self._strict:
            self._check_presence(info, present, live, ended)
        elif self._filler is not None:
            values, present = np.where(present, values, self._filler), np.True_

        if types and self._over == "sum":
            self._tracker.observe(_Step(*types, np.where(present & live, values, 0.0)))
        else:
            values, counted = np.broadcast_arrays(
                values, present & (ended if self._over == "end" else live)
            )
            self._buffer.history._append(values[counted])

    def _check_presence(self, info: Any, present: Any, live: Any, ended: Any) -> None:
        progress = self._progress
        if self._over == "end":
            failed, when = (ended & ~present).any(), "at the end of an episode"
        elif progress.found or (present & live).any():
            progress.found = True
            return
        else:
            progress.misses += 1
            failed, when = ended.any() or progress.misses >= _PATIENCE, "so far"
        if failed:
            if infos.has_final(info):
                when += " (an ended lane is read from its final_info)"
            raise KeyError(
                f"{self._owner}: info has no key {paths.show(self._path)} {when}. It holds "
                f"{reprlib.repr(info)}. If the key may be absent, pass missing=0 or missing='skip'."
            )

    def _dump(self) -> dict[str, Any]:
        return {**super()._dump(), "found": self._progress.found}

    def _load(self, data: dict[str, Any]) -> None:
        super()._load(data)
        self._progress = _Progress()
        self._progress.found = bool(data["found"])
