"""SPR (Schwarzer et al., 2021) for continuous control: RAD that predicts its own future codes."""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods.shared import head, sac_ae_networks, windows
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import cosine_distance, masked_mean


def unroll(context: Context, model: str, code: jax.Array, actions: jax.Array) -> jax.Array:
    """The codes (..., steps, size) after each of the `actions` (..., steps, actions)."""
    codes = []
    for action in jnp.moveaxis(actions, -2, 0):
        codes.append(code := jnp.tanh(head(context, model, code, action)))
    return jnp.stack(codes, axis=-2)


def distance(context: Context, predicted: jax.Array, targets: jax.Array) -> jax.Array:
    """Between the predictor's view of the projected codes, and the averaged projector's."""
    online = head(context, "predictor", head(context, "projector", predicted))
    return cosine_distance(online, head(context.averaged, "projector", targets))


def prediction(key: jax.Array, batch: Batch, context: Context) -> tuple[jax.Array, ...]:
    """The loss, the code of each window's first step, and that step's view."""
    w, keys = batch.windows, jax.random.split(key)
    code = context.code(first := context.weak(keys[0], w.obs[:, 0]))
    targets = context.averaged.code(context.weak(keys[1], w.obs[:, 1:]))
    errors = distance(context, unroll(context, "dynamics", code, w.action), targets)
    return masked_mean(errors, w.valid[:, 1:]), code, first


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    return prediction(key, batch, context)[0]


def settings(preset: Layer) -> Layer:
    own = {"augmentation": "crop+intensity", "auxiliary_tau": 0.05, "auxiliary_learning_rate": 5e-4}
    return cropped(preset) | sac_ae_networks(preset) | windows(preset, (128, 7), (24, 4)) | own


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=settings)
