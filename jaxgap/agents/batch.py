"""What a learner is given to learn from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.errors import JaxgapError


class Windows(NamedTuple):
    """Runs of consecutive steps. One that meets the end of its episode repeats its last step.

    Attributes:
      obs: (windows, length, ...).
      action: (windows, length - 1, actions); `action[:, i]` leads from `obs[:, i]` to the next.
      reward: (windows, length - 1).
      discount: (windows, length - 1); zero only after a true termination.
      valid: (windows, length); false for the repeats. The first two steps are always valid.
        PPO's run on into the next episode, whose first step alone is not valid.
      start: a recurrent policy's carry before each window, if it is known.
      goal: an observation up to `goal_steps` after each window's first, in the same episode.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    valid: jax.Array
    start: Any = None
    goal: jax.Array | None = None


class Targets(NamedTuple):
    """For PPO: what the acting policy made of each step, and what came of it."""

    log_prob: jax.Array
    value: jax.Array
    advantage: jax.Array
    returns: jax.Array


class Batch(NamedTuple):
    """Transitions over up to `n_step` steps.

    Attributes:
      obs: uint8 (batch, H, W, channels * frames).
      action: (batch, actions); one-hot if they are discrete.
      reward: the discounted sum of the rewards between `obs` and `next_obs`.
      discount: the factor on the value of `next_obs`; zero only after a true termination.
      next_obs: like `obs`.
      extra_obs: `auxiliary_batch_size` further observations, drawn independently.
      outside: the pool of overlay images. By default the agent's own becomes a constant.
      sequences: `sequence_batch_size` windows of `sequence_length` steps, drawn independently.
      data: what the method's `data` prepared; see `agent.supplies()`.
      priority: (batch,), if the method keeps priorities.
      score: the mean reward per frame of the latest experience, for a selector.
      targets: for PPO.
      notes: (batch, size), what the collector stored with each action, such as a teacher's.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_obs: jax.Array
    extra_obs: jax.Array | None = None
    outside: jax.Array | None = None
    sequences: Windows | None = None
    data: Any = None
    priority: jax.Array | None = None
    score: jax.Array | None = None
    targets: Targets | None = None
    notes: jax.Array | None = None

    @property
    def windows(self) -> Windows:
        if self.sequences is None:
            raise JaxgapError(
                "This method learns from sequences. Set sequence_batch_size, and in a batch of "
                "your own, `sequences`."
            )
        return self.sequences

    def part(self, rows: Any) -> "Batch":
        """Some of the transitions."""
        own = *self[:5], self.targets, self.notes
        *fields, targets, notes = jax.tree.map(lambda x: x[rows], own)
        return self.with_transitions(*fields)._replace(targets=targets, notes=notes)

    def with_transitions(self, *fields: Any) -> "Batch":
        """The same with another `obs`, `action`, `reward`, `discount` and `next_obs`."""
        return self._replace(**dict(zip(self._fields, fields, strict=False)))


def each_step(fn: Callable[[jax.Array], jax.Array], steps: jax.Array) -> jax.Array:
    """Applies a function of a batch to (windows, length, ...)."""
    result = fn(jnp.reshape(steps, (-1, *steps.shape[2:])))
    return result.reshape(*steps.shape[:2], *result.shape[1:])
