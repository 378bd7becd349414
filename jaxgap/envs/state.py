"""An episode's noise ξ, and the state that it drives."""

from typing import Any, Self

import jax
from flax import struct

Fields = dict[str, jax.Array]


class ShiftNoise(struct.PyTreeNode):
    """The stream from which every shift makes its draws.

    Attributes:
      key: raw key data.
      episode: the episode's position in an evaluation, or -1. Video sets play their clips in turn.
    """

    key: jax.Array
    episode: jax.Array


class InitNoise(struct.PyTreeNode):
    """The argument of I(ξ): an accepted start, and the shift's stream, which the state keeps."""

    qpos: jax.Array
    qvel: jax.Array
    fields: Fields
    shift: ShiftNoise


class StepNoise(struct.PyTreeNode):
    """Standard normal draws for the policy and for the transition. `steps[t]` is ξ_t."""

    policy: jax.Array
    transition: jax.Array

    def __getitem__(self, index: Any) -> Self:
        return jax.tree.map(lambda x: x[index], self)


class Noise(struct.PyTreeNode):
    """All of one episode's randomness. `policy_key` is raw key data for `Policy.init`."""

    init: InitNoise
    steps: StepNoise
    policy_key: jax.Array

    @property
    def shift(self) -> ShiftNoise:
        return self.init.shift


class State(struct.PyTreeNode):
    """A Markov state. Any shifted twin of an environment can step or draw it.

    Attributes:
      qpos: positions, float32.
      qvel: velocities, float32.
      fields: the `MjModel` arrays that this episode overrides, by name.
      shift: the episode's `noise.shift`.
      t: agent steps taken.
      terminated: the task ended, or the simulation broke and left NaN. Absorbing.
      truncated: the time limit is reached. Absorbing.
    """

    qpos: jax.Array
    qvel: jax.Array
    fields: Fields
    shift: ShiftNoise
    t: jax.Array
    terminated: jax.Array
    truncated: jax.Array

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated

    @property
    def vector(self) -> jax.Array:
        """The state vector of the theory: `qpos`, then `qvel`."""
        return jax.numpy.concatenate([self.qpos, self.qvel], axis=-1)

    def with_vector(self, vector: jax.Array) -> Self:
        size = self.qpos.shape[-1]
        return self.replace(qpos=vector[..., :size], qvel=vector[..., size:])
