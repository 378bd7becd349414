"""What an environment needs from a simulator."""

from typing import Any, NamedTuple

import jax
from flax import struct

from jaxgap.envs.state import Fields, State


class Motion(NamedTuple):
    """One agent step. `reward_inputs` is (frames, inputs): what the reward reads, per frame."""

    qpos: jax.Array
    qvel: jax.Array
    reward_inputs: jax.Array


class World(struct.PyTreeNode):
    """Dynamics, reward and emission. `Env` adds time, noise, termination and shifts."""

    @property
    def action_size(self) -> int:
        raise NotImplementedError

    @property
    def image_size(self) -> int | None:
        """The side of a frame, or None if frames are not images."""
        return None

    @property
    def action_repeat(self) -> int:
        return 1

    @property
    def appearance(self) -> Any:
        """The unshifted look."""
        return ()

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and greatest reward of one frame."""
        return 0.0, 1.0

    def sample_start(self, key: jax.Array) -> tuple[jax.Array, jax.Array, Fields]:
        """Draws `qpos`, `qvel` and the episode's model fields."""
        raise NotImplementedError

    def sample_disturbance(self, key: jax.Array) -> jax.Array:
        """Draws the noise of one transition."""
        raise NotImplementedError

    def move(self, state: State, action: jax.Array, disturbance: jax.Array | None) -> Motion:
        raise NotImplementedError

    def reward(self, inputs: jax.Array) -> jax.Array:
        """The reward of one frame, from its row of `reward_inputs`."""
        raise NotImplementedError

    def draw(self, state: State, appearance: Any) -> jax.Array:
        raise NotImplementedError
