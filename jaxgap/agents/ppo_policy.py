"""PPO's networks, and the policies that they define."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap import augment
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.networks import Networks
from jaxgap.agents.recurrent import RecurrentNetworks, RecurrentPolicy
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy, static
from jaxgap.core.runtime import key_from, stream
from jaxgap.core.settings import Settings
from jaxgap.nets.distributions import Categorical
from jaxgap.nets.encoders import Hook
from jaxgap.nets.ppo import Chooser, Hidden, Value


class PpoNetworks(Networks):
    @classmethod
    def heads(
        cls, settings: Settings, action_size: int, dtype: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        if not settings.neck_size:
            raise JaxgapError("neck_size is the width of PPO's hidden layer; it cannot be 0.")
        return Hidden(settings.neck_size, dtype), Chooser(action_size, settings.discrete), Value()


class RecurrentPpoNetworks(RecurrentNetworks, PpoNetworks):
    pass


def through_lens(recipe: str, seed: int, draw: Any, images: jax.Array) -> jax.Array:
    """A batch as floats under draw number `draw` of an augmentation, the same for all."""
    key, change = stream(jax.random.key(seed), "lens"), augment.parse(recipe)
    key = jax.random.fold_in(key, draw)
    return jax.vmap(lambda image: change(key, image[None])[0])(augment.to_float(images))


class PpoPolicy(ActorPolicy):
    """It samples discrete actions, and takes the mean of continuous ones.

    Attributes:
      lens: the `acting_augmentation`, and the run's seed.
      draws: how many draws of it the policy averages. Its features hold them side by side.
      hook: a change to the feature maps, for this step of training.
    """

    lens: tuple[str, int] = static(("identity", 0))
    draws: int = static(1)
    hook: Any = None

    @property
    def levels(self) -> tuple[str, ...]:
        return "conv", "neck"

    def convolve(self, image: jax.Array) -> jax.Array:
        numbers = [self.params["draw"]] if "draw" in self.params else range(self.draws)
        images = jnp.concatenate([through_lens(*self.lens, n, image[None]) for n in numbers])
        return self.networks.convolve(self.params, images, self.hook)[0]

    def project(self, x: jax.Array) -> jax.Array:
        return x

    def head(self, features: jax.Array) -> jax.Array:
        """The mean action, which for discrete ones is each one's probability."""
        return self.networks.act(self.params, features.reshape(self.draws, -1)).mean.mean(0)

    def choose(self, features: jax.Array, noise: jax.Array | None) -> jax.Array:
        mean = self.head(features)
        return Categorical(jnp.log(mean)).sample(noise) if self.networks.actor.discrete else mean

    def probabilities(self, obs: jax.Array) -> jax.Array | None:
        return self.head(self.features(obs)) if self.networks.actor.discrete else None


class RecurrentPpoPolicy(RecurrentPolicy, PpoPolicy):
    pass


class Recording(Policy):
    """Samples from `inner`. Its notes are the log-probability, the value and any memory.

    `feature` is the `feature_augmentation`, `feature_layer` and `feature_span`.
    """

    inner: PpoPolicy
    feature: tuple[str, int, int] = static(("identity", 0, 1))

    def init(self, key: jax.Array) -> Any:
        return self.inner.init(key), jnp.zeros(2)

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        assert noise is not None
        (recipe, layer, span), nets, params = self.feature, self.inner.networks, self.inner.params
        hook = Hook(layer, augment.parse(recipe), key_from(noise), span)
        memory, features = self.inner.replace(hook=hook).perceive(carry[0], obs)
        choices = nets.act(params, features)
        action = choices.sample(noise)
        numbers = jnp.stack([choices.log_prob(action), nets.judge(params, features)])
        return (self.inner.remember(memory, action), numbers), action

    def notes(self, carry: Any) -> jax.Array:
        memory, numbers = carry
        return jnp.concatenate([numbers, *memory[:1]], axis=-1)
