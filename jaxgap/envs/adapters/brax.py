"""Brax's `Env`."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.policy import push_frame
from jaxgap.core.runtime import raw_key, stream
from jaxgap.envs import Env, State
from jaxgap.envs.adapters.stepper import View

with contextlib.redirect_stdout(None):  # MJX prints that its optional Warp is absent.
    from brax import envs

_PIXELS = "pixels/view_0"  # Brax's vision networks look for this prefix.


class Episode(NamedTuple):
    """The `pipeline_state`: jaxgap's state, the raw key of the episode's ξ, and the observation."""

    state: State
    key: jax.Array
    stack: jax.Array


class Environment(envs.Env):
    """As in Brax's own, the time limit is the trainer's `episode_length`; see `episode_steps`."""

    def __init__(self, view: View):
        self._view, self._seen, self.episode_steps = view, view.spec, view.env.episode_steps
        self._env = view.env.replace(episode_steps=np.iinfo(np.int32).max)

    @property
    def observation_size(self) -> Any:
        shape = self._seen.shape
        return {_PIXELS: shape} if self._seen.dtype == np.uint8 else shape[0]

    @property
    def action_size(self) -> int:
        return self._env.action_size

    @property
    def backend(self) -> str:
        return "jaxgap"

    def reset(self, rng: jax.Array) -> envs.State:
        episode = self._begin(rng)
        return envs.State(episode, self._obs(episode), jnp.float32(0), jnp.float32(0), {}, {})

    def step(self, state: envs.State, action: jax.Array) -> envs.State:
        now: Any = state.pipeline_state
        noise = self._env.sample_step(jax.random.wrap_key_data(now.key), now.state.t)
        moved, reward = self._env.step(now.state, action, noise)
        stack = push_frame(now.stack, self._env.observe(moved, self._view.observes))
        broken = jnp.isnan(reward)
        after = Episode(moved, now.key, jnp.where(broken, now.stack, stack))
        return state.replace(
            pipeline_state=after,
            obs=self._obs(after),
            reward=jnp.where(broken, 0.0, reward),
            done=jnp.float32(moved.terminated),
            info=state.info | self._next_start(state.info, now),
        )

    def _begin(self, key: jax.Array) -> Episode:
        state = self._env.init(self._env.sample_init(key))
        return Episode(state, raw_key(key), self._view.first(state))

    def _obs(self, episode: Episode) -> Any:
        stack = episode.stack
        return {_PIXELS: stack / jnp.float32(255)} if stack.dtype == np.uint8 else stack

    def _next_start(self, info: dict[str, Any], now: Episode) -> dict[str, Any]:
        """Brax's auto-reset returns to one stored start. Each episode replaces it with a new one.

        Under `vmap` a conditional would draw at every step; a loop runs only when one needs it.
        """
        if "first_pipeline_state" not in info:
            return {}
        key = stream(jax.random.wrap_key_data(now.key), "next")
        stored = now.state.t == 0, info["first_pipeline_state"]
        _, first = jax.lax.while_loop(lambda c: c[0], lambda c: (~c[0], self._begin(key)), stored)
        return {"first_pipeline_state": first, "first_obs": self._obs(first)}


def _replicated(tree: Any, devices: Any) -> Any:
    """A copy per device, which `pmap` then places."""
    return jax.tree.map(lambda x: jnp.stack([x] * len(devices)), tree)


def to_brax(
    env: Env | str, observes: str = "pixels", frame_stack: int | None = None
) -> Environment:
    """A `brax.envs.Env`. Pixels come as floats in [0, 1], under the key `pixels/view_0`.

    Brax's trainers call `jax.device_put_replicated`, which JAX has dropped, so this restores it.
    """
    if not hasattr(jax, "device_put_replicated"):
        jax.device_put_replicated = _replicated  # type: ignore[assignment]
    return Environment(View.of(env, observes, frame_stack))
