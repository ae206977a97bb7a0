"""Evaluation on Gymnasium's environments, without a bias toward short episodes."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tf_metrics import _extras, _results, py_metrics
from tf_metrics._core import checks
from tf_metrics.metric_utils._compute import start_evaluation
from tf_metrics.metric_utils._group import results_of


def evaluate(
    env: Any,
    policy: Callable[[Any], Any],
    num_episodes: int,
    metrics: Iterable[Any] | None = None,
    *,
    seed: int | None = None,
) -> collections.OrderedDict[str, Any]:
    """Resets `env` and `metrics`, plays `num_episodes`, and returns the results by name.

    >>> import gymnasium
    >>> env = gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=5)
    >>> float(evaluate(env, lambda observation: np.zeros(2, int), 4)["AverageEpisodeLength"])
    5.0

    Each lane plays a share of the episodes that is fixed beforehand, and is not counted after that.
    A terminal shows a progress bar. This needs the `gym` extra.

    Args:
        env: A Gymnasium `Env`, or a `VectorEnv` in any autoreset mode. Its episodes must end.
        policy: Returns the action for an observation, both batched for a `VectorEnv`.
        num_episodes: How many episodes count, in all lanes together.
        metrics: By default, the average return and length. The window of a Python metric is
            enlarged to hold every episode. That of an in-graph one cannot be, which is warned of.
        seed: For `env.reset`.
    """
    from tf_metrics import gym_wrappers

    count = checks.integer("evaluate", "num_episodes", num_episodes)
    if not callable(policy):
        raise TypeError(checks.expected("evaluate", "a function as the policy", policy))
    if metrics is None:
        metrics = [py_metrics.AverageReturnMetric(), py_metrics.AverageEpisodeLengthMetric()]
    listed = _results.members(metrics)
    observed = gym_wrappers.observe(env, listed)
    _check_reportable(listed)
    for metric in listed:
        if hasattr(metric, "_widen"):
            metric._widen(count)
    start_evaluation(listed, count)

    def act(observation: Any) -> Any:
        return checks.on_host(policy(observation))

    play = _play_lanes if hasattr(observed, "_retired") else _play_one
    bars = _extras.require("tqdm", "gym")
    with bars.tqdm(total=count, desc="Evaluating", unit="episode", disable=None) as bar:
        for ended in play(observed, act, count, seed):
            bar.update(ended)
    return results_of(listed)


def _check_reportable(metrics: list[Any]) -> None:
    """Says before the episodes are played what would spoil their results."""
    names = set()
    for metric in metrics:
        if not all(hasattr(metric, each) for each in ("name", "reset", "result")):
            wanted = "metrics with a name, reset and result"
            raise TypeError(checks.expected("evaluate", wanted, metric))
        if metric.name in names:
            raise ValueError(f"evaluate: two metrics are named {metric.name!r}. Give one a name=.")
        names.add(metric.name)


def _play_one(env: Any, act: Callable[[Any], Any], count: int, seed: int | None) -> Iterator[int]:
    for episode in range(count):
        observation, _ = env.reset(seed=None if episode else seed)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(act(observation))
        yield 1


def _play_lanes(env: Any, act: Callable[[Any], Any], count: int, seed: int | None) -> Iterator[int]:
    share, rest = divmod(count, env.num_envs)
    owed = share + (np.arange(env.num_envs) < rest)
    observation, _ = env.reset(seed=seed)
    while owed.any():
        env._retired = owed == 0
        counted = ~(env._retired | env._paused)
        observation, _, terminated, truncated, _ = env.step(act(observation))
        ended = np.logical_or(checks.on_host(terminated), checks.on_host(truncated))
        owed -= ended & counted
        if env._mode.name == "DISABLED" and ended.any():
            observation, _ = env.reset(options={"reset_mask": ended.copy()})
        yield int(np.count_nonzero(ended & counted))
