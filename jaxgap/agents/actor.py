"""The policy that an encoder and an actor define."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxgap.agents.networks import Networks, Params
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy, static
from jaxgap.nets import certify
from jaxgap.nets.encoders import ConvEncoder

_LIMIT = 1 - 1e-6


def squash(mean: jax.Array, log_std: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A tanh-Gaussian action and its log-density, from standard normal `noise`."""
    action = jnp.tanh(mean + jnp.exp(log_std) * noise)
    gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    return action, (gaussian - jnp.log(jnp.maximum(1 - action**2, 0.0) + 1e-6)).sum(-1)


def perturb(mean: jax.Array, change: jax.Array) -> jax.Array:
    """tanh(mean) + change, clamped just inside ±1 with a straight-through gradient."""
    action = jnp.tanh(mean) + change
    return (
        action
        - jax.lax.stop_gradient(action)
        + jax.lax.stop_gradient(jnp.clip(action, -_LIMIT, _LIMIT))
    )


class ActorPolicy(Policy):
    """It takes the mean action, unless `stochastic` is set."""

    params: Params
    networks: Networks = struct.field(pytree_node=False)
    stochastic: bool = static(False)

    @property
    def levels(self) -> tuple[str, ...]:
        return (
            ("conv", "projection") if self.networks.neck is None else ("conv", "neck", "projection")
        )

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        """`conv` is the encoder's output; `projection` is the actor's vector after its tanh."""
        if level not in (None, *self.levels):
            raise unknown("level", str(level), self.levels)
        nets, side = self.networks, self.image_size
        shape = (nets.state_size,) if nets.state_size else (side, side, nets.channels)
        if obs.shape != (expected := (*shape[:-1], shape[-1] * self.frame_stack)):  # type: ignore[operator]
            raise JaxgapError(f"The policy observes stacks of shape {expected}, not {obs.shape}.")
        x = self.convolve(obs * (1 if nets.state_size else 1 / 255))
        x = x if level == "conv" else self.narrow(x)
        return (x if level in ("conv", "neck") else self.project(x)).astype(jnp.float32).ravel()

    def convolve(self, image: jax.Array) -> jax.Array:
        return self.networks.convolve(self.params, image[None])[0][0]

    def project(self, x: jax.Array) -> jax.Array:
        return self.networks.act(self.params, x, "project")

    def narrow(self, convolved: jax.Array) -> jax.Array:
        return self.networks.narrow(self.params, convolved)

    def head(self, features: jax.Array) -> jax.Array:
        return jnp.tanh(self.networks.act(self.params, features, "head")[0])

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        carry, features = self.perceive(carry, obs)
        action = self.choose(features, noise)
        return self.remember(carry, action), action

    def perceive(self, carry: Any, obs: jax.Array) -> tuple[Any, jax.Array]:
        """The carry once it has seen `obs`, and the last level's features."""
        return carry, self.features(obs)

    def choose(self, features: jax.Array, noise: jax.Array | None) -> jax.Array:
        if not self.stochastic or noise is None:
            return self.head(features)
        mean, log_std = self.networks.act(self.params, features, "head")
        if log_std is None:
            return perturb(mean, self.params["noise_scale"] * noise)
        return squash(mean, log_std, noise)[0]

    def remember(self, carry: Any, action: jax.Array) -> Any:
        return carry

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        nets = self.networks
        if (
            self.stochastic
            or nets.neck
            or nets.adapter
            or nets.rescale
            or nets.actor is None
            or not isinstance(nets.encoder, ConvEncoder)
        ):
            return {}
        shape = nets.input_size, nets.input_size, nets.channels * self.frame_stack
        return certify.actor_constants(nets.encoder, self.params, shape, nets.action_size, radius)
