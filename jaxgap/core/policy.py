"""The interface of everything that acts."""

import math
from typing import Any

import jax
from flax import struct

from jaxgap.core.errors import JaxgapError


def static(default: Any) -> Any:
    """A keyword-only field that is part of a pytree's structure and not one of its arrays."""
    return struct.field(pytree_node=False, default=default, kw_only=True)


class TrainingDraws(struct.PyTreeNode):
    """What Theorems 3 to 5 need from training.

    Attributes:
      keys: raw keys (n, 2), from which `Env.sample_noise` gives the training episodes' ξ.
      radius: K, the bound on the parameters' norm that was fixed before training.
    """

    keys: Any
    radius: float = static(0.0)


class Policy(struct.PyTreeNode, kw_only=True):
    """A pytree that states what it observes, and maps observations to actions in [-1, 1].

    Subclasses define `step`, and optionally `init`, or `levels` with `features` and `head`.
    Trained arrays belong in a field named `params`. Where actions are discrete, an action is a
    vector with an entry for each, and the largest is taken.

    Attributes:
      image_size: the side of the frames that it expects; None accepts any.
      action_repeat: the frames per action that it expects; None accepts any.
      frame_stack: how many frames form an observation. They are joined on the last axis, oldest
        first, so three RGB frames are uint8 (H, W, 9).
      observes: `pixels`, `state` for the environment's state vector, or `sensors` for a vector
        that suits learning: angles as sines and cosines, and any goal.
      task: the task that it was trained on, if known.
      training: its training draws, if known.
    """

    image_size: int | None = static(None)
    action_repeat: int | None = static(None)
    frame_stack: int = static(3)
    observes: str = static("pixels")
    task: str | None = static(None)
    training: TrainingDraws | None = struct.field(default=None, kw_only=True)

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of `features`, shallowest first. `head` takes the last."""
        return ()

    @property
    def differentiable(self) -> bool:
        """If so, it also takes an image stack as floats on the same scale, 0 to 255."""
        return True

    @property
    def one_at_a_time(self) -> bool:
        """Whether it keeps memory outside its carry, so that its episodes cannot overlap."""
        return False

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        """Proven Lipschitz constants, among `L_enc`, `L_pi1` and `L_pi2`, with pixels in [0, 1].

        With a `radius` they hold for all parameters up to that norm.
        """
        return {}

    def init(self, key: jax.Array) -> Any:
        """The carry at the start of an episode."""
        return ()

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        """Returns the next carry and an action. `noise` is standard normal, one per actuator."""
        raise NotImplementedError

    def given(self, carry: Any) -> "Policy":
        """The policy whose `features` it has with this carry, if it adapts its own weights."""
        return self

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        """The flat representation of `obs` at `level`, by default the last."""
        raise JaxgapError(f"{type(self).__name__} exposes no features.")

    def head(self, features: jax.Array) -> jax.Array:
        """The action for the last level's features."""
        raise JaxgapError(f"{type(self).__name__} exposes no head.")

    def probabilities(self, obs: jax.Array) -> jax.Array | None:
        """The chance of each discrete action, if it can tell."""
        return None

    def notes(self, carry: Any) -> jax.Array | None:
        """A vector that training stores with the action that it has just taken."""
        return None

    def expect(self, env: Any, same_actions: bool) -> None:
        """Refuses an environment that differs from what it states."""
        if not same_actions:
            raise JaxgapError(f"The policy is for {self.task}, and cannot act in {env.task}.")
        names = ("image_size", "action_repeat") if self.observes == "pixels" else ("action_repeat",)
        for name in names:
            stated, given = getattr(self, name), getattr(env, name)
            if stated is not None and stated != given:
                raise JaxgapError(
                    f"The policy expects {name}={stated}, but the environment has {name}={given}. "
                    f"Use jaxgap.make({env.task!r}, {name}={stated})."
                )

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
