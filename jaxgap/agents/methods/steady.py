"""Steady: SimGRL that also descends the two factors of the bound which a policy controls.

To first order, a shift costs the sum over steps of ∇ₐQ · Δa, and Δa is at most the policy's
Lipschitz constant times the change in its features.
"""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import (
    FEATURES,
    Auxiliary,
    Batch,
    Context,
    Layer,
    Method,
    Views,
    split_views,
)
from jaxgap.agents.methods import simgrl
from jaxgap.agents.sac import Sac

_NUDGE = 0.1  # Of each entry of the actor's projection, which lies in [-1, 1].


def sensitivity(context: Context, features: jax.Array, action: jax.Array) -> jax.Array:
    """|∇ₐQ| to the power `sensitivity_power`, scaled to a mean of one over the batch."""
    slopes = jax.grad(lambda a: context.networks.q(context.params, features, a).min(0).sum())
    sizes = (jnp.linalg.norm(slopes(action), axis=-1) + 1e-8) ** context.settings.sensitivity_power
    return sizes / sizes.mean()


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    nets, params, settings = context.networks, context.params, context.settings

    def head(projected: jax.Array) -> jax.Array:
        return jnp.tanh(nets.act(params, projected, "head")[0])

    weak, strong = views.critic[0].images, views.critic[settings.critic_views].images
    features = jax.lax.stop_gradient(context.encode(weak))
    projected = jax.lax.stop_gradient(nets.act(params, features, "project"))
    action = head(projected)
    weight, aim = jax.lax.stop_gradient((sensitivity(context, features, action), action))
    changed = context.encode(strong)
    changed = changed if settings.penalise_encoder else jax.lax.stop_gradient(changed)
    deviation = head(nets.act(params, changed, "project")) - aim
    # Its mean square estimates that of the head's Jacobian, which bounds the largest slope.
    slope = (head(projected + _NUDGE * jax.random.normal(key, projected.shape)) - action) / _NUDGE
    penalty = settings.lipschitz_weight * (slope**2).sum(-1)
    return (weight * (deviation**2).sum(-1) + penalty).mean()


def settings(preset: Layer) -> Layer:
    return {**simgrl.settings(preset), "penalise_encoder": False}


METHOD = Method(Sac, split_views, Auxiliary.of(loss, (*FEATURES, "actor")), settings)
