"""The interface of everything that acts."""

import math
from typing import Any

import jax
from flax import struct

from jaxgap.core.errors import JaxgapError


def static(default: Any) -> Any:
    """A keyword-only field that is part of a pytree's structure and not one of its arrays."""
    return struct.field(pytree_node=False, default=default, kw_only=True)


class Policy(struct.PyTreeNode):
    """A pytree that states what it observes, and maps observations to actions in [-1, 1].

    Subclasses define `step`, and optionally `init`, or `levels` with `features` and `head`.

    Attributes:
      image_size: the side of the frames that it expects; None accepts any.
      action_repeat: the frames per action that it expects; None accepts any.
      frame_stack: how many frames form an observation. They are joined on the last axis, oldest
        first, so three RGB frames are uint8 (H, W, 9).
      observes: `pixels`, or `state` for the environment's state vector.
      task: the task that it was trained on, if known.
    """

    image_size: int | None = static(None)
    action_repeat: int | None = static(None)
    frame_stack: int = static(3)
    observes: str = static("pixels")
    task: str | None = static(None)

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of `features`, shallowest first. `head` takes the last."""
        return ()

    def init(self, key: jax.Array) -> Any:
        """The carry at the start of an episode."""
        return ()

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        """Returns the next carry and an action. `noise` is standard normal, one per actuator."""
        raise NotImplementedError

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        """The flat representation of `obs` at `level`, by default the last."""
        raise JaxgapError(f"{type(self).__name__} exposes no features.")

    def head(self, features: jax.Array) -> jax.Array:
        """The action for the last level's features."""
        raise JaxgapError(f"{type(self).__name__} exposes no head.")

    def __call__(self, obs: jax.Array) -> jax.Array:
        """The action of a stateless, deterministic policy."""
        return self.step(self.init(jax.random.key(0)), obs, None)[1]


class UniformPolicy(Policy):
    """Uniform actions, whatever it observes."""

    frame_stack: int = static(1)
    observes: str = static("state")

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        if noise is None:
            raise JaxgapError("The random policy needs noise. Call step(carry, obs, noise).")
        return carry, jax.lax.erf(noise / math.sqrt(2))


def first_stack(frame: jax.Array, count: int) -> jax.Array:
    """The observation at the start of an episode: its first frame, repeated."""
    return jax.numpy.concatenate([frame] * count, axis=-1)


def push_frame(stack: jax.Array, frame: jax.Array) -> jax.Array:
    return jax.numpy.concatenate([stack[..., frame.shape[-1] :], frame], axis=-1)
