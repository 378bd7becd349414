"""The networks of an actor-critic, and the policy that its actor defines."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.augment import center_crop, to_float
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy, static
from jaxgap.core.runtime import compute_dtype
from jaxgap.core.settings import Settings
from jaxgap.nets import certify
from jaxgap.nets.encoders import ConvEncoder
from jaxgap.nets.heads import GaussianActor, TwinCritic

Params = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Networks:
    encoder: nn.Module
    actor: GaussianActor
    critic: TwinCritic
    input_size: int

    @classmethod
    def create(
        cls, settings: Settings, action_size: int, precision: str | None = None
    ) -> "Networks":
        dtype = compute_dtype(precision or settings.precision)
        sizes = settings.feature_size, settings.hidden_size
        encoder = registry.find("encoder", settings.encoder).load()(dtype=dtype)
        actor, critic = GaussianActor(*sizes, action_size, dtype), TwinCritic(*sizes, dtype)
        return cls(encoder, actor, critic, settings.input_size)

    def encode(self, params: Params, images: jax.Array) -> jax.Array:
        """Flat conv features of a batch. Images larger than the input are cropped centrally."""
        inputs = to_float(center_crop(images, self.input_size))
        maps: Any = self.encoder.apply({"params": params}, inputs)
        return maps.reshape(len(images), -1)


def squash(mean: jax.Array, log_std: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A tanh-Gaussian action and its log-density, from standard normal `noise`."""
    action = jnp.tanh(mean + jnp.exp(log_std) * noise)
    gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    return action, (gaussian - jnp.log(jnp.maximum(1 - action**2, 0.0) + 1e-6)).sum(-1)


class ActorPolicy(Policy):
    """An encoder and an actor. It takes the mean action, unless `stochastic` is set.

    Attributes:
      params: `encoder` and `actor`.
    """

    params: Params
    networks: Networks = struct.field(pytree_node=False)
    stochastic: bool = static(False)

    @property
    def levels(self) -> tuple[str, ...]:
        return "conv", "projection"

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        """`conv` is the convolutions' output; `projection` is the actor's vector after its tanh."""
        if level not in (None, *self.levels):
            raise unknown("level", str(level), self.levels)
        expected = self.image_size, self.image_size, 3 * self.frame_stack
        if obs.shape != expected:
            raise JaxgapError(f"The policy observes stacks of shape {expected}, not {obs.shape}.")
        conv = self.networks.encode(self.params["encoder"], obs[None] * (1 / 255))[0]
        return conv.astype(jnp.float32) if level == "conv" else self._actor("project", conv)

    def head(self, features: jax.Array) -> jax.Array:
        return jnp.tanh(self._actor("head", features)[0])

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        features = self.features(obs)
        if self.stochastic and noise is not None:
            return carry, squash(*self._actor("head", features), noise)[0]  # type: ignore[call-arg]
        return carry, self.head(features)

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        if self.stochastic or not isinstance(self.networks.encoder, ConvEncoder):
            return {}
        shape = self.networks.input_size, self.networks.input_size, 3 * self.frame_stack
        return certify.actor_constants(self.networks.encoder, self.params, shape, radius)

    def _actor(self, method: str, x: jax.Array) -> Any:
        return self.networks.actor.apply({"params": self.params["actor"]}, x, method=method)
