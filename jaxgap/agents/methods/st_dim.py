"""ST-DIM (Anand et al., 2019): an encoder whose whole and parts match the next step's parts."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods.shared import code_size, pretraining, windows
from jaxgap.agents.sac import Sac
from jaxgap.nets.parts import Bilinear, info_nce


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """Both terms are means over the positions of the last map."""
    obs = batch.windows.obs
    now, then = (context.networks.maps(context.params, obs[:, i])[0] for i in (0, 1))
    now, then = (x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32) for x in (now, then))
    whole = context.part("whole", nn.Dense(code_size(context)), now.reshape(len(now), -1))
    return sum(  # type: ignore[return-value]
        info_nce(context.part(name, Bilinear(), queries, then.swapaxes(0, 1)))
        for name, queries in (("global", whole), ("local", now.swapaxes(0, 1)))
    )


def settings(preset: Layer) -> Layer:
    return pretraining(preset) | windows(preset, (64, 2), (64, 2))


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, ("encoder",)), settings=settings)
