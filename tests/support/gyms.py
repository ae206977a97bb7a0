"""Gymnasium environments whose episodes are known."""

import functools

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

MODES = list(AutoresetMode)


class Scripted(gymnasium.Env):
    """Episodes of `length` steps. `info(episode, time)` is its info, at a reset too."""

    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=3, reward=1.0, info=lambda episode, time: {}, cut=False):
        self.length, self.reward, self.info, self.cut = length, reward, info, cut
        self.episode = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.episode = 0, self.episode + 1
        return np.zeros(1, np.float32), self.info(self.episode, 0)

    def step(self, action):
        self.time += 1
        ended = self.time == self.length
        flags = ended and not self.cut, ended and self.cut
        return np.float32([self.time]), self.reward, *flags, self.info(self.episode, self.time)


def vector(mode, *lanes, **options):
    """Each lane is the arguments of `Scripted`."""
    makers = [functools.partial(Scripted, **lane) for lane in lanes]
    return SyncVectorEnv(makers, autoreset_mode=mode, **options)


def play(env, mode, calls):
    """Steps a vector environment, and resets its lanes where it does not do that itself."""
    env.reset(seed=0)
    for _ in range(calls):
        _, _, terminated, truncated, _ = env.step(np.zeros(env.num_envs, int))
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            env.reset(options={"reset_mask": terminated | truncated})


def values(metric):
    return [value for value, _ in metric.history.values()]
