"""GAN translation (Gamrian and Goldberg, 2019): DrQ, behind a UNIT translator at test time.

The translator learns from unpaired frames of the clean task and of `target_shift`, and never
touches the policy. Having seen that shift, it is not zero-shot.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents import domains
from jaxgap.agents.method import Adapter, Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.networks import Params
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.core.settings import Settings
from jaxgap.nets.pictures import Down, Translator

_REBUILD, _CYCLE, _KL = 10.0, 10.0, 0.1
_DOMAINS = ("clean", "shifted")


def _translator(settings: Settings, dtype: Any) -> Translator:
    return Translator(settings.decoder_channels, settings.input_size, dtype)


def _judge(context: Context) -> Down:
    return Down(context.settings.decoder_channels, 1, context.networks.dtype)


def init(key: jax.Array, context: Context) -> Params:
    keys, blank = jax.random.split(key), context.networks.blank(1)
    return {name: _judge(context).init(keys[i], blank)["params"] for i, name in enumerate(_DOMAINS)}


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The translator's and the judges' losses at once; each holds the other side fixed."""
    s, fixed = context.settings, jax.lax.stop_gradient
    translator, judges = _translator(s, context.networks.dtype), context.params["auxiliary"]

    def through(method: str, *inputs: Any) -> Any:
        return translator.apply({"params": context.params["adapter"]}, *inputs, method=method)

    def misjudged(params: Params, frames: jax.Array, label: float) -> jax.Array:
        verdict: Any = _judge(context).apply({"params": params}, frames)
        return ((verdict - label) ** 2).mean()

    total = jnp.float32(0)
    for own, other in ((0, 1), (1, 0)):
        keys = jax.random.split(jax.random.fold_in(key, own), 3)
        pool = jnp.asarray(batch.data[own])
        real = to_float(pool[jax.random.randint(keys[0], (s.adaptation_batch_size,), 0, len(pool))])
        latent = through("encode", real, own)
        drawn = latent + jax.random.normal(keys[1], latent.shape)
        fake = through("decode", drawn, other)
        again = through("encode", fake, other)
        cycled = through("decode", again + jax.random.normal(keys[2], again.shape), own)
        total += _REBUILD * jnp.abs(through("decode", drawn, own) - real).mean()
        total += _CYCLE * jnp.abs(cycled - real).mean() + _KL * (latent**2 + again**2).mean()
        judge = judges[_DOMAINS[other]]
        total += misjudged(fixed(judge), fake, 1) + misjudged(judge, fixed(fake), 0)
        total += misjudged(judges[_DOMAINS[own]], real, 1)
    return total


def settings(preset: Layer) -> Layer:
    own = {"augmentation": "shift", "target_shift": "synth_color_hard#1", "auxiliary_every": 1}
    return own | {
        "decoder_channels": min(preset["hidden_size"] // 4, 64),
        "adaptation_batch_size": 4,
    }


METHOD = Method(
    Sac,
    auxiliary=Auxiliary(init, loss, ("adapter",)),
    settings=settings,
    adapter=Adapter(_translator, optional=True),
    data=domains.unpaired_frames,
)
