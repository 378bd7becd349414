"""What an environment needs from a simulator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct

from jaxgap.core.errors import JaxgapError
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

    @property
    def discrete_states(self) -> int:
        """How many states there are, or 0 if they are continuous."""
        return 0

    @property
    def sparse(self) -> bool:
        """Whether the reward jumps, and so has no Lipschitz constant."""
        return False

    @property
    def terminates(self) -> bool:
        """Whether `ends` can be true."""
        return False

    def ends(self, inputs: jax.Array) -> jax.Array:
        """Whether the episode terminates with a frame, from its row of `reward_inputs`."""
        raise NotImplementedError

    def model_fields(self, names: tuple[str, ...]) -> Fields:
        """The unshifted values of those of `names` that `State.fields` can override."""
        return {}

    def certified_constants(self) -> dict[str, float]:
        """Proven Lipschitz constants, among `L_t1`, `L_t2`, `L_r1`, `L_r2` and `L_render`."""
        return {}

    def reward_change(self, inputs: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Bounds |reward(others) - reward(inputs)| from how far they differ; (..., inputs)."""
        return np.where((inputs != others).any(-1), np.ptp(self.reward_range), 0.0)

    def pixel_steps(self, state: State) -> jax.Array | None:
        """How far each `qpos` must move to move the picture one pixel; None if `draw` is smooth."""
        return None

    def sensors(self, state: State) -> jax.Array:
        """What an agent without a camera needs to know of the state."""
        return state.vector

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


@dataclasses.dataclass(frozen=True)
class ExactTask:
    """A registered task whose world is given outright. It has no images and no action repeat."""

    build: Callable[[], World]
    episode_frames: int
    shifts: tuple[str, ...]

    @property
    def defaults(self) -> Mapping[str, Any]:
        return {"action_repeat": 1, "episode_frames": self.episode_frames, "shifts": self.shifts}

    def world(self, action_repeat: int | None, actuator_noise: float, **_: Any) -> World:
        if action_repeat not in (None, 1) or actuator_noise:
            raise JaxgapError("This task takes neither an action repeat nor actuator noise.")
        return self.build()
