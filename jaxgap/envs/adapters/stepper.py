"""What the adapters share: the observation, and a batch of episodes that is stepped in place."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import first_stack
from jaxgap.core.runtime import cache_programs_on_disk, raw_key
from jaxgap.core.settings import check_range
from jaxgap.envs import Env, State, batched, make


@dataclasses.dataclass(frozen=True)
class View:
    """An environment, and what of it a trainer observes."""

    env: Env
    observes: str
    frame_stack: int

    @classmethod
    def of(cls, env: Env | str, observes: str, frame_stack: int | None) -> Self:
        """By default three frames of pixels are stacked, or one of a vector."""
        if not isinstance(made := make(env) if isinstance(env, str) else env, Env):
            raise JaxgapError("A game has an engine of its own. Adapters take pure environments.")
        if observes not in (kinds := ("pixels", "state", "sensors")):
            raise unknown("kind of observation", observes, kinds)
        images = observes == "pixels" and made.image_size is not None
        count = (3 if images else 1) if frame_stack is None else frame_stack
        check_range("frame_stack", count, 1, 16)
        return cls(jax.device_put(made), observes, count)

    def first(self, state: State) -> jax.Array:
        return first_stack(self.env.observe(state, self.observes), self.frame_stack)

    @property
    def spec(self) -> jax.ShapeDtypeStruct:
        env = self.env
        return jax.eval_shape(lambda: self.first(env.init(env.sample_init(jax.random.key(0)))))


class Outcome(NamedTuple):
    """A simulation that breaks is cut short with no reward, at its last sound observation."""

    obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


@batched.over_batch
def _begin(env: Env, key: jax.Array) -> State:
    return env.init(env.sample_init(jax.random.wrap_key_data(key)))


@batched.over_batch
def _noise(env: Env, key: jax.Array, t: jax.Array) -> Any:
    return env.sample_step(jax.random.wrap_key_data(key), t)


class Stepper:
    """`count` episodes. Each has the ξ of `env.sample_noise(key)`, for a key drawn from `rng`."""

    def __init__(self, view: View, count: int, rng: np.random.Generator):
        cache_programs_on_disk()
        self._view, self._rng = view, rng
        self.keys = self._draw(count)
        self.states = _begin(view.env, self.keys)
        self.obs = np.concatenate([self._observe()] * view.frame_stack, -1)
        self.ended = np.zeros(count, bool)

    def step(self, actions: Any) -> Outcome:
        """An episode that has ended ignores its action, and starts anew."""
        env, restart = self._view.env, self.ended
        if np.shape(actions) != (shape := (len(restart), env.action_size)):
            raise JaxgapError(
                f"The actions of {shape[0]} environments have shape {shape}, not "
                f"{np.shape(actions)}."
            )
        noise = _noise(env, self.keys, self.states.t)
        self.states, reward, _ = batched.step(env, self.states, np.float32(actions), noise)  # type: ignore[arg-type]
        if restart.any():
            self.keys[restart] = self._draw(int(restart.sum()))
            fresh = _begin(env, self.keys)
            self.states = jax.tree.map(lambda *x: _where(restart, *x), fresh, self.states)
        frame, broken = self._observe(), ~np.isfinite(np.asarray(reward)) & ~restart
        pushed = np.concatenate([self.obs[..., frame.shape[-1] :], frame], -1)
        first = np.concatenate([frame] * self._view.frame_stack, -1)
        self.obs = _where(restart, first, _where(broken, self.obs, pushed))
        terminated = np.asarray(self.states.terminated) & ~broken
        truncated = np.asarray(self.states.truncated) | broken
        self.ended = terminated | truncated
        earned = np.where(restart | broken, 0.0, np.asarray(reward, np.float64))
        return Outcome(self.obs.copy(), earned, terminated, truncated)

    def step_one(self, action: ArrayLike) -> Outcome:
        """`step`, for a batch of one."""
        if np.shape(action) != (shape := (self._view.env.action_size,)):
            raise JaxgapError(f"An action has shape {shape}, not {np.shape(action)}.")
        return self.step(np.asarray(action)[None])

    def _draw(self, count: int) -> np.ndarray:
        shape = raw_key(jax.random.key(0)).shape
        return self._rng.integers(2**32, size=(count, *shape), dtype=np.uint32)

    def _observe(self) -> np.ndarray:
        return np.asarray(batched.frames(self._view.env, self._view.observes, self.states))


def _where(rows: np.ndarray, chosen: Any, others: Any) -> np.ndarray:
    return np.where(rows.reshape(-1, *[1] * (np.ndim(chosen) - 1)), chosen, others)
