"""What a method's functions may read: settings, networks, parameters and augmentations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from jaxgap.agents.batch import each_step
from jaxgap.agents.networks import Params
from jaxgap.augment import compose, to_float
from jaxgap.augment.geometric import centered
from jaxgap.core.runtime import once
from jaxgap.core.settings import Settings


def augmentation(settings: Settings, recipe: str, **known: Any) -> compose.Augmentation:
    """A recipe whose results fit the networks. A setting `NAME_ARGUMENT` gives that argument."""
    function, size = compose.parse(recipe, **vars(settings), **known), settings.input_size
    if settings.state_size:
        return function
    return lambda key, images: centered(function(key, once(images)), size, size)


class Context(NamedTuple):
    """One moment of an update.

    Attributes:
      target: the parameters, with moving averages in place of those that have one.
      outside: the overlay images.
      selected: the augmentation that the selector now favours.
      memory: the running statistics of the method's reward hook.
      frames: how many the run has collected.
      first_stage: whether that is fewer than `stage_frames`.
      bootstrap: the parameters of DQN's target network.
      create: only while parameters are first drawn: makes those of a `part`.
    """

    settings: Settings
    networks: Any
    params: Params
    target: Params
    outside: Any = None
    selected: compose.Augmentation | None = None
    memory: Any = None
    frames: Any = 0
    first_stage: Any = False
    bootstrap: Params | None = None
    create: Callable[..., Params] | None = None

    @property
    def averaged(self) -> "Context":
        """The same with the moving averages as parameters. No gradient reaches them."""
        return self._replace(params=self.target)

    def weak(self, key: jax.Array, images: jax.Array) -> jax.Array:
        """`augmentation`, of a batch or of windows."""
        return self.augmented(self.settings.augmentation, key, images)

    def strong(self, key: jax.Array, images: jax.Array) -> jax.Array:
        """`strong_augmentation`, as floats."""
        return self.augmented(self.settings.strong_augmentation, key, to_float(images))

    def encode(self, images: jax.Array) -> jax.Array:
        """The features that actor and critic share, of a batch or of windows."""
        return _each_image(lambda x: self.networks.encode(self.params, x), images)

    def code(self, images: jax.Array) -> jax.Array:
        """The critic's projection of them."""
        return _each_image(lambda x: self.networks.critic_code(self.params, x), images)

    def part(self, name: str, module: nn.Module, *inputs: Any) -> Any:
        """Applies one of the auxiliary loss's own networks. Its first use draws its parameters."""
        own = self.create(name, module, inputs) if self.create else self.params["auxiliary"][name]
        return module.apply({"params": own}, *inputs)

    def augmented(self, recipe: str, key: jax.Array, images: jax.Array) -> jax.Array:
        """Any recipe, in the images' own dtype."""
        function = augmentation(self.settings, recipe, outside=self.outside, selected=self.selected)
        return _each_image(lambda x: function(key, x), images)


def _each_image(fn: Callable[[jax.Array], jax.Array], images: jax.Array) -> jax.Array:
    return each_step(fn, images) if images.ndim == 5 else fn(images)
