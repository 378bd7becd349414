"""What a method is made of: a learner, a rule for views, and default settings."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from jaxgap.core import registry
from jaxgap.core.settings import Settings

Augmentation = Callable[[jax.Array, jax.Array], jax.Array]


class Batch(NamedTuple):
    """Transitions over up to `n_step` steps.

    Attributes:
      obs: uint8 (batch, H, W, 3 * frames).
      action: (batch, actions).
      reward: the discounted sum of the rewards between `obs` and `next_obs`.
      discount: the factor on the value of `next_obs`; zero only after a true termination.
      next_obs: like `obs`.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_obs: jax.Array


class View(NamedTuple):
    """Images, uint8 or float in [0, 1], and the weight of their term in a loss."""

    images: jax.Array
    weight: float = 1.0


class Views(NamedTuple):
    """The views of `obs` for the critic's and the actor's losses, and of `next_obs` for targets."""

    critic: tuple[View, ...]
    actor: tuple[View, ...]
    target: tuple[View, ...]


def augmentation(name: str, settings: Settings) -> Augmentation:
    """A registered augmentation, with each setting `NAME_ARGUMENT` bound to its argument."""
    fn = registry.find("augmentation", name).load()
    keys = {argument: f"{name}_{argument}" for argument in inspect.signature(fn).parameters}
    bound = {
        argument: getattr(settings, key) for argument, key in keys.items() if hasattr(settings, key)
    }
    return functools.partial(fn, **bound)


def weak_views(key: jax.Array, batch: Batch, settings: Settings) -> Views:
    """One view of each observation, under the setting `augmentation`."""
    augment = augmentation(settings.augmentation, settings)
    now, later = jax.random.split(key)
    seen = (View(augment(now, batch.obs)),)
    return Views(critic=seen, actor=seen, target=(View(augment(later, batch.next_obs)),))


@dataclasses.dataclass(frozen=True)
class Method:
    """A registered agent.

    Attributes:
      learner: the learner's class; None for an agent that trains nothing.
      views: `(key, batch, settings) -> Views`.
      settings: the method's default settings, or a function from the preset's to them.
    """

    learner: Any
    views: Callable[[jax.Array, Batch, Settings], Views] = weak_views
    settings: Mapping[str, Any] | Callable[[Mapping[str, Any]], Mapping[str, Any]] = (
        dataclasses.field(default_factory=dict, hash=False)
    )

    def defaults(self, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.settings(preset) if callable(self.settings) else self.settings
