"""What a method is made of: a learner, a rule for views, an auxiliary loss and default settings."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from jaxgap.agents.networks import Networks, Params
from jaxgap.augment import to_float
from jaxgap.core import registry
from jaxgap.core.settings import Settings

Layer = Mapping[str, Any]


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
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_obs: jax.Array
    extra_obs: jax.Array | None = None
    outside: jax.Array | None = None


class View(NamedTuple):
    """Images, uint8 or float in [0, 1], and the weight of their term in a loss.

    `anchor` is the position of another view of the same loss. In the critic's, this view's Q-values
    are fitted to that one's, not to the target. In the actor's, the critic sees that one.
    """

    images: jax.Array
    weight: float = 1.0
    anchor: int | None = None


class Views(NamedTuple):
    """The views of `obs` for the critic's and the actor's losses, and of `next_obs` for targets."""

    critic: tuple[View, ...]
    actor: tuple[View, ...]
    target: tuple[View, ...]


def _arguments(name: str) -> list[str]:
    """Those that an augmentation takes after the key and the images."""
    return list(inspect.signature(registry.find("augmentation", name).load()).parameters)[2:]


def uses_outside_images(settings: Settings) -> bool:
    return any(
        "outside" in _arguments(name)
        for name in (settings.augmentation, settings.strong_augmentation)
    )


class Context(NamedTuple):
    """What a view rule or an auxiliary loss may read. `target` has the moving averages."""

    settings: Settings
    networks: Networks
    params: Params
    target: Params
    outside: Any = None

    def weak(self, key: jax.Array, images: jax.Array) -> jax.Array:
        return self._augmentation(self.settings.augmentation)(key, images)

    def strong(self, key: jax.Array, images: jax.Array) -> jax.Array:
        return self._augmentation(self.settings.strong_augmentation)(key, to_float(images))

    def _augmentation(self, name: str) -> Callable[..., jax.Array]:
        """A registered augmentation, with each setting `NAME_ARGUMENT` bound to its argument."""
        known = {"outside": self.outside} | {
            key.removeprefix(f"{name}_"): value
            for key, value in vars(self.settings).items()
            if key.startswith(f"{name}_")
        }
        bound = {argument: known[argument] for argument in _arguments(name) if argument in known}
        return functools.partial(registry.find("augmentation", name).load(), **bound)


def weak_views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """Sums `critic_views` views of each observation, and averages `target_views` of the next."""
    M, K = context.settings.critic_views, context.settings.target_views
    keys = jax.random.split(key, M + K)
    seen = tuple(View(context.weak(own, batch.obs)) for own in keys[:M])
    return Views(
        seen, seen[:1], tuple(View(context.weak(own, batch.next_obs), 1 / K) for own in keys[M:])
    )


def split_views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """Gives half of each critic view's weight to a strong augmentation of it, as SVEA does."""
    weak_key, *keys = jax.random.split(key, 1 + context.settings.critic_views)
    weak = weak_views(weak_key, batch, context)
    strong = (
        View(context.strong(own, view.images)) for own, view in zip(keys, weak.critic, strict=True)
    )
    return weak._replace(
        critic=tuple(view._replace(weight=0.5) for view in (*weak.critic, *strong))
    )


@dataclasses.dataclass(frozen=True)
class Auxiliary:
    """A loss with its own parameters (`params["auxiliary"]`) and its own Adam.

    Attributes:
      init: `(key, context) -> parameters`.
      loss: `(key, batch, views, context) -> scalar`.
      trains: what else it may move, as dotted paths into the parameters.
      averaged: whether `target["auxiliary"]` follows all that it trains, at `auxiliary_tau`.
      at_test_time: whether the agent also has a variant that descends it during each episode.
    """

    init: Callable[[jax.Array, Context], Params]
    loss: Callable[[jax.Array, Batch, Views, Context], jax.Array]
    trains: tuple[str, ...] = ("encoder", "neck")
    averaged: bool = False
    at_test_time: bool = False


@dataclasses.dataclass(frozen=True)
class Method:
    """A registered agent.

    Attributes:
      learner: the learner's class; None for an agent that trains nothing.
      views: `(key, batch, context) -> Views`.
      auxiliary: a further loss, stepped after the others.
      settings: the method's default settings, or a function from the preset's to them.
      task_settings: from the preset's settings and the task's name, its values for that task.
    """

    learner: Any
    views: Callable[[jax.Array, Batch, Context], Views] = weak_views
    auxiliary: Auxiliary | None = None
    settings: Layer | Callable[[Layer], Layer] = dataclasses.field(default_factory=dict, hash=False)
    task_settings: Callable[[Layer, str], Layer] = lambda preset, task: {}

    def defaults(self, preset: Layer) -> Layer:
        return self.settings(preset) if callable(self.settings) else self.settings


def published(preset: Layer) -> bool:
    """Whether a preset asks for each agent's published networks and settings."""
    return preset["preset"] in ("reference", "dmcgb")
