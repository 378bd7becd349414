"""Algorithm 1 of Lyu et al. as one pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.policy import Policy, first_stack, push_frame
from jaxgap.envs import Env, Game, Noise, State
from jaxgap.envs.state import StepNoise


class Episode(NamedTuple):
    """One episode of T + 1 agent steps.

    Attributes:
      states: s_0 to s_{T+1}, stacked on the first axis.
      actions: (T + 1, actions).
      rewards: (T + 1,); zero after termination.
      frames: with `keep_frames`, the newest frame that the policy saw at each step.
    """

    states: State
    actions: jax.Array
    rewards: jax.Array
    frames: jax.Array | None

    @property
    def total_reward(self) -> jax.Array:
        """The undiscounted return."""
        return self.rewards.sum(-1)

    def discounted_return(self, gamma: float = 0.99) -> jax.Array:
        return (self.rewards * gamma ** jnp.arange(self.rewards.shape[-1])).sum(-1)


def rollout(env: Env, policy: Policy, noise: Noise, keep_frames: bool = False) -> Episode:
    """Runs `policy` in `env` under `noise`. It works under `jit` and `vmap`."""
    if isinstance(env, Game):
        raise env.refusal("an episode is not a function of its noise")
    env.check(policy)

    def observe(state: State) -> jax.Array:
        return env.observe(state, policy.observes)

    def step(before: tuple[State, Any, jax.Array], draw: StepNoise) -> tuple[Any, Any]:
        state, carry, stack = before
        frame = observe(state)
        stack = jnp.where(
            state.t == 0, first_stack(frame, policy.frame_stack), push_frame(stack, frame)
        )
        carry, action = policy.step(carry, stack, draw.policy)
        following, reward = env.step(state, action, draw)
        return (following, carry, stack), (state, action, reward, frame if keep_frames else None)

    start = env.init(noise.init)
    shape = jax.eval_shape(lambda: first_stack(observe(start), policy.frame_stack))
    first = (
        start,
        policy.init(jax.random.wrap_key_data(noise.policy_key)),
        jnp.zeros(shape.shape, shape.dtype),
    )
    (last, _, _), (states, actions, rewards, frames) = jax.lax.scan(step, first, noise.steps)
    states = jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), states, last)
    return Episode(states, actions, rewards, frames)
