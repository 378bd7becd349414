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
        size, expected = self.networks.state_size, (self.image_size, self.image_size, 3)
        expected = (size * self.frame_stack,) if size else (*expected[:2], 3 * self.frame_stack)  # type: ignore[assignment]
        if obs.shape != expected:
            raise JaxgapError(f"The policy observes stacks of shape {expected}, not {obs.shape}.")
        x = self.networks.convolve(self.params, obs[None] * (1 if size else 1 / 255))[0][0]
        if level != "conv":
            x = self.narrow(x)
        return (
            x.astype(jnp.float32)
            if level in ("conv", "neck")
            else self.networks.act(self.params, x, "project")
        )

    def narrow(self, convolved: jax.Array) -> jax.Array:
        return self.networks.narrow(self.params, convolved)

    def head(self, features: jax.Array) -> jax.Array:
        return jnp.tanh(self.networks.act(self.params, features, "head")[0])

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        features = self.features(obs)
        if not self.stochastic or noise is None:
            return carry, self.head(features)
        mean, log_std = self.networks.act(self.params, features, "head")
        if log_std is None:
            return carry, perturb(mean, self.params["noise_scale"] * noise)
        return carry, squash(mean, log_std, noise)[0]

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        nets = self.networks
        if (
            self.stochastic
            or nets.neck
            or nets.adapter
            or not isinstance(nets.encoder, ConvEncoder)
        ):
            return {}
        shape = nets.input_size, nets.input_size, 3 * self.frame_stack
        return certify.actor_constants(
            nets.encoder, self.params, shape, nets.actor.action_size, radius
        )
