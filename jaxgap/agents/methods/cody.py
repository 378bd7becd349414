"""CoDy (You et al., 2022): DrQ with latent dynamics that agree across views and with the future."""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods.shared import head, sac_ae_networks, windows
from jaxgap.agents.sac import Sac
from jaxgap.nets.parts import Bilinear, info_nce

_ACTION_SIZE, _TEMPORAL, _PREDICTION = 16, 100.0, 1000.0


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    pairs, keys = batch.windows, jax.random.split(key, 3)

    def step(who: Context, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A view's code beside the action's, and the code predicted from them."""
        action = head(who, "action", pairs.action[:, 0], size=_ACTION_SIZE)
        joined = jnp.hstack([who.code(who.weak(key, pairs.obs[:, 0])), action])
        return joined, head(who, "dynamics", joined)

    (joined, predicted), (_, other) = step(context, keys[0]), step(context.averaged, keys[1])
    following = context.averaged.code(context.weak(keys[2], pairs.obs[:, 1]))
    return (
        info_nce(context.part("views", Bilinear(), predicted, other))
        + _TEMPORAL * info_nce(context.part("future", Bilinear(), joined, following))
        + _PREDICTION * ((predicted - following) ** 2).mean()
    )


def settings(preset: Layer) -> Layer:
    own = sac_ae_networks(preset, batch_size=256) | windows(preset, (256, 2), (64, 2))
    return own | {"augmentation": "shift"}


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=settings)
