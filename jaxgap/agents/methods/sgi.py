"""SGI (Schwarzer et al., 2021): SPR, first pretrained with goals and inverse dynamics too."""

import jax
import jax.numpy as jnp
import optax

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Stage, Views, sized
from jaxgap.agents.methods import spr
from jaxgap.agents.methods.shared import head, stage
from jaxgap.nets.parts import cosine_distance, unit

_NOISE, _SWAPPED, _GAIN, _SHARPNESS = 0.5, 0.2, 10.0, 5.0


def goals(key: jax.Array, latents: jax.Array) -> jax.Array:
    """Later latents, blended with noise; a fifth of them are another window's."""
    keys, count = jax.random.split(key, 4), len(latents)
    share = jax.random.uniform(keys[0], (count, 1), maxval=_NOISE)
    noisy = (1 - share) * unit(latents) + share * unit(jax.random.normal(keys[1], latents.shape))
    swapped = jax.random.uniform(keys[2], (count, 1)) < _SWAPPED
    return jnp.where(swapped, jax.random.permutation(keys[3], noisy), noisy)


def progress(now: jax.Array, then: jax.Array, goal: jax.Array) -> jax.Array:
    """The reward for a step towards `goal`."""
    before, after = (jnp.exp(-_SHARPNESS * cosine_distance(x, goal)) for x in (now, then))
    return _GAIN * (after - before)


def pretraining(key: jax.Array, batch: Batch, context: Context, seen: spr.Prediction) -> jax.Array:
    """Inverse dynamics, and one-step Q-learning towards a goal. Neither reads a reward."""
    w, slow, keys, size = (
        batch.windows,
        context.averaged,
        jax.random.split(key),
        batch.action.shape[1],
    )
    assert w.goal is not None
    action, then = w.action[:, 0], seen.targets[:, 0]
    ends = spr.project(context, seen.latent), spr.project(slow, then)
    inverse = optax.softmax_cross_entropy(head(context, "inverse", *ends, size=size), action)
    goal = goals(keys[0], slow.encode(context.weak(keys[1], w.goal)))

    def values(own: Context, latent: jax.Array) -> jax.Array:
        return head(own, "goal", spr.project(own, latent), spr.project(own, goal), size=size)

    reward = progress(slow.encode(seen.view), then, goal)
    target = reward + w.discount[:, 0] * values(slow, then).max(-1)
    return (
        inverse + optax.huber_loss((values(context, seen.latent) * action).sum(-1), target)
    ).mean()


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    view_key, own_key = jax.random.split(key)
    seen = spr.prediction(view_key, batch, context)
    if context.first_stage is False and not context.create:
        return seen.loss
    return seen.loss + context.first_stage * pretraining(own_key, batch, context, seen)


def settings(preset: Layer) -> Layer:
    own = {"goal_steps": 50, "auxiliary_tau": 0.01, "finetune_layer": 0.3}
    own |= sized(preset, {"finetune_encoder": 0.01}, {"finetune_encoder": 0.3})
    return spr.on_rainbow(preset) | stage(preset, 0.25) | own


METHOD = Method(
    Dqn,
    auxiliary=Auxiliary.of(loss, averaged=True),
    settings=settings,
    stages=(Stage(learner=False, auxiliary=True), Stage(learner=True, auxiliary=True)),
    requires=spr.MAPS,
)
