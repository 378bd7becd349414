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
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    valid: jax.Array


class Batch(NamedTuple):
    """Transitions over up to `n_step` steps.

    Attributes:
      obs: uint8 (batch, H, W, 3 * frames).
      action: (batch, actions).
      reward: the discounted sum of the rewards between `obs` and `next_obs`.
      discount: the factor on the value of `next_obs`; zero only after a true termination.
      next_obs: like `obs`.
      extra_obs: `auxiliary_batch_size` further observations, drawn independently.
      outside: the pool of overlay images. By default the agent's own becomes a constant.
      sequences: `sequence_batch_size` windows of `sequence_length` steps, drawn independently.
      data: what the method's `data` prepared; see `agent.supplies()`.
      priority: (batch,), if the method keeps priorities.
      score: the mean reward per frame of the latest experience, for a selector.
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

    @property
    def windows(self) -> Windows:
        if self.sequences is None:
            raise JaxgapError(
                "This method learns from sequences. Set sequence_batch_size, and in a batch of "
                "your own, `sequences`."
            )
        return self.sequences

    def part(self, rows: slice) -> "Batch":
        """Some of the transitions."""
        return self.with_transitions(*(x[rows] for x in self[:5]))

    def with_transitions(self, *fields: Any) -> "Batch":
        """The same with another `obs`, `action`, `reward`, `discount` and `next_obs`."""
        return self._make([*fields, *self[len(fields) :]])


def each_step(fn: Callable[[jax.Array], jax.Array], steps: jax.Array) -> jax.Array:
    """Applies a function of a batch to (windows, length, ...)."""
    result = fn(jnp.reshape(steps, (-1, *steps.shape[2:])))
    return result.reshape(*steps.shape[:2], *result.shape[1:])
