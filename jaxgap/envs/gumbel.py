"""A discrete MDP, reparameterized by the Gumbel-max trick (Eq. 4 of Lyu et al.)."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy, static
from jaxgap.envs.shift import Request, Shift
from jaxgap.envs.state import Fields, State
from jaxgap.envs.world import ExactTask, Motion, World


class GumbelWorld(World):
    """s' = argmax(ξ + log p(s, a)). States and frames are one-hot; an action weights the choices.

    Attributes:
      transitions: (states, choices, states) probabilities.
      rewards: (states, choices), in [0, 1].
      start: (states,) probabilities.
    """

    transitions: jax.Array
    rewards: jax.Array
    start: jax.Array

    @property
    def action_size(self) -> int:
        return self.rewards.shape[1]

    @property
    def discrete_states(self) -> int:
        return len(self.start)

    def outcome(self, qpos: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The next state's probabilities and the reward. Negative weights count as zero."""
        weights = jnp.maximum(action, 0.0) + 1e-30
        joint = qpos[:, None] * weights / weights.sum()
        return (joint[..., None] * self.transitions).sum((0, 1)), (joint * self.rewards).sum()

    def pick(self, probabilities: jax.Array, gumbel: jax.Array) -> jax.Array:
        return jax.nn.one_hot(
            jnp.argmax(gumbel + jnp.log(probabilities)), len(self.start), dtype=self.start.dtype
        )

    def sample_start(self, key: jax.Array) -> tuple[jax.Array, jax.Array, Fields]:
        return self.pick(self.start, self.sample_disturbance(key)), self.start[:0], {}

    def sample_disturbance(self, key: jax.Array) -> jax.Array:
        return jax.random.gumbel(key, self.start.shape, self.start.dtype)

    def move(self, state: State, action: jax.Array, disturbance: jax.Array | None) -> Motion:
        if disturbance is None:
            raise JaxgapError("This task's transitions are random. Pass noise.steps[t] to step.")
        probabilities, reward = self.outcome(state.qpos, action)
        return Motion(self.pick(probabilities, disturbance), state.qvel, reward.reshape(1, 1))

    def reward(self, inputs: jax.Array) -> jax.Array:
        return inputs[0]

    def draw(self, state: State, appearance: Any) -> jax.Array:
        return state.qpos


class TablePolicy(Policy, kw_only=True):
    """Row `s` of `params`, (states, choices), is the action in the state that looks like `s`."""

    params: jax.Array
    frame_stack: int = static(1)

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        return carry, self.params[jnp.argmax(obs)]


class Confusion(Shift):
    """Shows a discrete MDP's state `mistaken` as its state 0."""

    mistaken: int = static(0)

    def pixels(self, draw: None, frame: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.where(frame[self.mistaken] > 0, jax.nn.one_hot(0, len(frame)), frame)


def confuse(request: Request) -> Confusion:
    if not request.world.discrete_states:
        raise JaxgapError(
            "The shift confuse needs a task with discrete states, such as gumbel-chain."
        )
    return Confusion(mistaken=request.strength(0, request.world.discrete_states - 1, int))


def _chain() -> GumbelWorld:
    """Choice 1 climbs the chain; at the top, choice 0 holds on slightly better."""
    transitions = [
        [[0.8, 0.2, 0.0], [0.3, 0.6, 0.1]],
        [[0.4, 0.5, 0.1], [0.1, 0.3, 0.6]],
        [[0.0, 0.1, 0.9], [0.0, 0.11, 0.89]],
    ]
    rewards = [[0.0, 0.0], [0.4, 0.4], [1.0, 0.98]]
    return GumbelWorld(*map(jnp.array, (transitions, rewards, [0.6, 0.3, 0.1])))


def chain_policy() -> TablePolicy:
    return TablePolicy(params=jnp.eye(2)[jnp.array([1, 1, 0])], task="gumbel-chain")


CHAIN = ExactTask(_chain, 30, ("confuse:2",))
