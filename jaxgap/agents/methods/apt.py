"""APT (Liu and Abbeel, 2021): DrQ-v2 rewarded for reaching unusual states, then fine-tuned."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxgap.agents.ddpg import Ddpg
from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Reward, Stage, Views
from jaxgap.agents.methods import drqv2
from jaxgap.agents.methods.shared import head, stage, windows
from jaxgap.nets.heads import Projection

_NEIGHBOURS = 12


def latents(context: Context, images: jax.Array) -> jax.Array:
    trunk = Projection(context.settings.feature_size, context.networks.dtype)
    return context.part("trunk", trunk, context.encode(images))


def novelty(points: jax.Array) -> jax.Array:
    """log(1 + the mean distance to the nearest other points)."""
    apart = jnp.linalg.norm(points[:, None] - points, axis=-1)
    nearest = -jax.lax.top_k(-apart, min(_NEIGHBOURS + 1, len(points)))[0]
    return jnp.log1p(
        nearest.sum(1) / max(nearest.shape[1] - 1, 1)
    )  # The nearest is the point itself.


def reward(key: jax.Array, batch: Batch, views: Views, context: Context) -> tuple[jax.Array, Any]:
    own = novelty(latents(context, views.target[0].images))
    return jnp.where(context.first_stage, own, batch.reward), ()


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The errors of forward and of inverse dynamics."""
    pairs = latents(context, context.weak(key, batch.windows.obs[:, :2]))
    now, then, action = pairs[:, 0], pairs[:, 1], batch.windows.action[:, 0]
    forward = head(context, "forward", now, action) - then
    inverse = jnp.tanh(head(context, "inverse", now, then, size=action.shape[-1])) - action
    return sum(optax.safe_norm(error, 0.0, axis=-1).mean() for error in (forward, inverse))  # type: ignore[return-value]


def settings(preset: Layer) -> Layer:
    own = windows(preset, (256, 2), (64, 2)) | stage(preset, 0.5) | {"auxiliary_every": 1}
    return drqv2.settings(preset) | own | {"auxiliary_learning_rate": 1e-4}


METHOD = Method(
    Ddpg,
    auxiliary=Auxiliary.of(loss),
    settings=settings,
    task_settings=drqv2.task_settings,
    reward=Reward(reward),
    stages=(Stage(learner=True, auxiliary=True), Stage(learner=True, auxiliary=False)),
)
