"""A TF-Agents environment whose episodes are known."""

import numpy as np
import tensorflow as tf
from tf_agents.environments import batched_py_environment, py_environment
from tf_agents.specs import array_spec
from tf_agents.trajectories import time_step


class ThreeSteps(py_environment.PyEnvironment):
    def __init__(self, reward):
        super().__init__(handle_auto_reset=True)
        self.reward = reward

    def observation_spec(self):
        return array_spec.ArraySpec((), np.int32)

    def action_spec(self):
        return array_spec.BoundedArraySpec((), np.int32, 0, 1)

    def reward_spec(self):
        return tf.nest.map_structure(array_spec.ArraySpec.from_array, self.reward)

    def _reset(self):
        self.time = 0
        return time_step.restart(np.int32(0), reward_spec=self.reward_spec())

    def _step(self, action):
        self.time += 1
        make = time_step.termination if self.time == 3 else time_step.transition
        return make(np.int32(self.time), self.reward, outer_dims=())


def make_env(reward, lanes):
    if not lanes:
        return ThreeSteps(reward)
    return batched_py_environment.BatchedPyEnvironment(
        [ThreeSteps(reward) for _ in range(lanes)], False
    )
