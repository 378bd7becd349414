"""CPC (van den Oord et al., 2018): an encoder from whose past a GRU picks out each future."""

import flax.linen as nn
import jax

from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods.shared import code_size, pretraining, windows
from jaxgap.agents.sac import Sac
from jaxgap.nets.parts import Bilinear, info_nce
from jaxgap.nets.sequences import Gru


def summaries(context: Context, obs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each step's latent, and the summary of the latents up to it; (steps, windows, size)."""
    size = code_size(context)
    latents = context.part("latent", nn.Dense(size), context.encode(obs).astype("float32"))
    return latents.swapaxes(0, 1), context.part("gru", Gru(size), latents).swapaxes(0, 1)


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """A sum over every fourth offset. The negatives are the other windows at the same step."""
    latents, past = summaries(context, batch.windows.obs)
    return sum(  # type: ignore[return-value]
        info_nce(
            context.part(f"offset{k}", Bilinear(), past[:-k], latents[k:]),
            batch.windows.valid.T[k:],
        )
        for k in range(1, len(latents), 4)
    )


def settings(preset: Layer) -> Layer:
    return pretraining(preset) | windows(preset, (16, 100), (24, 6))


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss), settings=settings)
