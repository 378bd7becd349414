"""SPR (Schwarzer et al., 2021): an agent that predicts its own future latents.

With continuous actions a latent is the critic's code. With discrete ones it is the encoder's maps,
flattened, and the projector is the Q-network's first layer.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Views, sized
from jaxgap.agents.methods.dqn import rainbow
from jaxgap.agents.methods.shared import head, sac_ae_networks, windows
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.dqn import MapDynamics
from jaxgap.nets.parts import cosine_distance, masked_mean

MAPS = {"neck_size": 0, "rescale_maps": True}


def _on_maps(context: Context) -> bool:
    return context.settings.discrete and context.settings.rescale_maps


def latent(context: Context, images: jax.Array) -> jax.Array:
    return context.encode(images) if _on_maps(context) else context.code(images)


def _move(context: Context, model: str, x: jax.Array, action: jax.Array) -> jax.Array:
    if not _on_maps(context):
        return jnp.tanh(head(context, model, x, action))
    nets, blank = context.networks, context.networks.blank(context.settings.frame_stack)
    shape = jax.eval_shape(nets.maps, context.params, blank)[0].shape[1:]
    inputs = x.reshape(-1, *shape), action.reshape(-1, action.shape[-1])
    return context.part(model, MapDynamics(nets.dtype), *inputs).reshape(x.shape)


def unroll(context: Context, model: str, x: jax.Array, actions: jax.Array) -> jax.Array:
    """The latents (..., steps, size) after each of the `actions` (..., steps, actions)."""
    latents = []
    for action in jnp.moveaxis(actions, -2, 0):
        latents.append(x := _move(context, model, x, action))
    return jnp.stack(latents, axis=-2)


def project(context: Context, x: jax.Array) -> jax.Array:
    if _on_maps(context):
        return context.networks.judge(context.params, x, method="hidden")
    return head(context, "projector", x)


def distance(context: Context, predicted: jax.Array, targets: jax.Array) -> jax.Array:
    """Between the predictor's view of the projected latents, and the averaged projector's."""
    x = project(context, predicted)
    if _on_maps(context):
        x = context.part("predictor", nn.Dense(x.shape[-1], dtype=context.networks.dtype), x)
    else:
        x = head(context, "predictor", x)
    return cosine_distance(x.astype(jnp.float32), project(context.averaged, targets))


class Prediction(NamedTuple):
    """The loss, the latent and the view of each window's first step, and the later latents."""

    loss: jax.Array
    latent: jax.Array
    view: jax.Array
    targets: jax.Array


def prediction(key: jax.Array, batch: Batch, context: Context) -> Prediction:
    w, keys = batch.windows, jax.random.split(key)
    start = latent(context, first := context.weak(keys[0], w.obs[:, 0]))
    targets = latent(context.averaged, context.weak(keys[1], w.obs[:, 1:]))
    errors = distance(context, unroll(context, "dynamics", start, w.action), targets)
    return Prediction(masked_mean(errors, w.valid[:, 1:]), start, first, targets)


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    return prediction(key, batch, context).loss


def settings(preset: Layer) -> Layer:
    own = {"augmentation": "crop+intensity", "auxiliary_tau": 0.05, "auxiliary_learning_rate": 5e-4}
    return cropped(preset) | sac_ae_networks(preset) | windows(preset, (128, 7), (24, 4)) | own


def on_rainbow(preset: Layer) -> dict[str, Any]:
    full = {"encoder": "nature", "n_step": 10, "updates_per_step": 2, "warmup_steps": 2000}
    own = {"augmentation": "shift+intensity", "noisy": 0.5, "target_every": 1}
    own |= {"auxiliary_weight": 5.0, "auxiliary_tau": 1.0}
    return rainbow(preset) | sized(preset, full) | windows(preset, (32, 6), (16, 4)) | own


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=settings).on(
    Dqn, on_rainbow, auxiliary=Auxiliary.of(loss, averaged=True), requires=MAPS
)
