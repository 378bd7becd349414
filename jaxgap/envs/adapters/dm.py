"""dm_env's `Environment`."""

from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from jaxgap.envs import Env
from jaxgap.envs.adapters.stepper import Stepper, View


class Environment(dm_env.Environment):
    def __init__(self, view: View, seed: int | None):
        self._view, self._rng = view, np.random.default_rng(seed)
        self._stepper: Stepper | None = None
        self._seen = view.spec

    def reset(self) -> dm_env.TimeStep:
        self._stepper = Stepper(self._view, 1, self._rng)
        return dm_env.restart(self._stepper.obs[0].copy())

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._stepper is None or self._stepper.ended[0]:
            return self.reset()
        obs, reward, terminated, truncated = self._stepper.step_one(action)
        if terminated[0]:
            return dm_env.termination(reward[0], obs[0])
        return (dm_env.truncation if truncated[0] else dm_env.transition)(reward[0], obs[0])

    def observation_spec(self) -> specs.Array:
        return specs.Array(self._seen.shape, self._seen.dtype, self._view.observes)

    def action_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray((self._view.env.action_size,), np.float32, -1, 1, "action")


def to_dm_env(
    env: Env | str,
    observes: str = "pixels",
    frame_stack: int | None = None,
    seed: int | None = None,
) -> Environment:
    """A `dm_env.Environment`. Its discount is 0 on termination, and 1 at the time limit."""
    return Environment(View.of(env, observes, frame_stack), seed)
