"""An environment's functions over a batch, as separate compiled programs.

Shifted twins run the very same programs for physics, drawing and acting; a shift compiles only
its own small hooks. Programs without host callbacks can also be cached on disk.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxgap.core.policy import Policy
from jaxgap.core.runtime import program
from jaxgap.envs.env import Env
from jaxgap.envs.shift import Shifts
from jaxgap.envs.state import InitNoise, Noise, State, StepNoise
from jaxgap.envs.world import World


def over_batch(fn: Callable[..., Any], shared: int = 1) -> Callable[..., Any]:
    """Compiles `fn`, mapped over every argument but the first `shared`."""

    def mapped(*arguments: Any) -> Any:
        return jax.vmap(functools.partial(fn, *arguments[:shared]))(*arguments[shared:])

    mapped.__name__ = fn.__name__
    return program(mapped)


def _draw(world: World, state: State, look: Any) -> jax.Array:
    return world.draw(state, look)


_sample_noise, _init = over_batch(Env.sample_noise), over_batch(Env.init)
_step = over_batch(Env.step_with_inputs)
_look = over_batch(Env.look)
_finish = over_batch(Env.finish)
_draw_all = over_batch(_draw)
_vectors = program(
    lambda env, observes, states: jax.vmap(lambda state: env.observe(state, observes))(states),
    static_argnums=1,
)


def _only(env: Env, *hooks: str) -> Env:
    """Drops a shift that has none of `hooks`, so that the clean program serves."""
    return env if any(map(env.shift.overrides, hooks)) else env.replace(shift=Shifts())


def sample_noise(env: Env, keys: ArrayLike, episodes: ArrayLike) -> Noise:
    return _sample_noise(_only(env), keys, episodes)


def init(env: Env, noise: InitNoise) -> State:
    return _init(_only(env, "initial_state"), noise)


def step(
    env: Env, states: State, actions: jax.Array, noise: StepNoise
) -> tuple[State, jax.Array, jax.Array]:
    return _step(_only(env, "model", "reward"), states, actions, noise)


def look(env: Env, states: State) -> Any:
    return _look(_only(env, "appearance"), states)


def render(env: Env, states: State, looks: Any = None) -> jax.Array:
    """Draws each state. `looks` replaces the appearances that the shift would give."""
    frames = _draw_all(env.world, states, look(env, states) if looks is None else looks)
    return _finish(env, states, frames) if env.shift.overrides("pixels") else frames


def frames(env: Env, observes: str, states: State) -> jax.Array:
    """`Env.observe` of each state."""
    return render(env, states) if observes == "pixels" else _vectors(_only(env), observes, states)


def observe(env: Env, policy: Policy, states: State) -> jax.Array:
    """The newest frame of what `policy` observes."""
    return frames(env, policy.observes, states)
