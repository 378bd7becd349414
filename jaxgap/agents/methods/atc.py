"""ATC (Stooke et al., 2021): an encoder trained only to tell a later step from others' steps."""

import flax.linen as nn
import jax

from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods.shared import code_size, head, sac_ae_networks, windows
from jaxgap.agents.sac import Sac
from jaxgap.nets.parts import Bilinear, info_nce


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The pair is each window's first and last step. One that an episode's end cuts is dropped."""
    w, size, keys = batch.windows, code_size(context), jax.random.split(key)

    def code(who: Context, key: jax.Array, obs: jax.Array) -> jax.Array:
        linear = nn.Dense(size, dtype=who.networks.dtype)
        return who.part("compressor", linear, who.encode(who.weak(key, obs))).astype("float32")

    now, later = code(context, keys[0], w.obs[:, 0]), code(context.averaged, keys[1], w.obs[:, -1])
    predicted = now + head(context, "predictor", now, size=size)
    return info_nce(context.part("similarity", Bilinear(), predicted, later), w.valid[:, -1])


def settings(preset: Layer) -> Layer:
    own = {"augmentation": "shift", "detach_encoder": True, "auxiliary_tau": 0.01}
    return sac_ae_networks(preset) | windows(preset, (512, 2), (64, 2)) | own


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, averaged=True), settings=settings)
