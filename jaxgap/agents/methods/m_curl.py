"""M-CURL (Zhu et al., 2022): RAD that must tell which step of a clip was hidden from it."""

import jax
import jax.numpy as jnp

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Views, sized
from jaxgap.agents.methods.dqn import contrastive
from jaxgap.agents.methods.shared import sac_ae_networks, windows
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import masked_mean, surprise
from jaxgap.nets.sequences import Transformer, positions

_SELECTED, _ZEROED, _REPLACED = 0.25, 0.8, 0.1


def corrupt(key: jax.Array, obs: jax.Array, others: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Windows with some steps zeroed or replaced by `others`, and which steps were selected."""
    draw_key, other_key = jax.random.split(key)
    draw = jax.random.uniform(draw_key, (*obs.shape[:2], 1, 1, 1)) / _SELECTED
    other = jnp.asarray(others)[jax.random.randint(other_key, obs.shape[:2], 0, len(others))]
    changed = jnp.where(draw < _ZEROED, 0, jnp.where(draw < _ZEROED + _REPLACED, other, obs))
    return changed, draw[..., 0, 0, 0] < 1


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    w, s, keys = batch.windows, context.settings, jax.random.split(key, 3)
    changed, selected = corrupt(keys[0], w.obs, batch.obs)
    tokens = context.code(context.weak(keys[1], changed))
    tokens += positions(s.sequence_length, s.feature_size)
    queries = context.part("transformer", Transformer(1), tokens, w.valid)
    targets = context.averaged.code(context.weak(keys[2], w.obs))
    return masked_mean(surprise(queries @ targets.swapaxes(1, 2), w.valid), selected & w.valid)


def settings(preset: Layer) -> Layer:
    own = sized(preset, {"auxiliary_warmup": 6000}, {"auxiliary_warmup": 500})
    own |= windows(preset, (64, 20), (8, 8)) | {
        "target_encoder": True,
        "auxiliary_learning_rate": 3e-4,
    }
    return cropped(preset) | sac_ae_networks(preset) | own


def on_rainbow(preset: Layer) -> Layer:
    return contrastive(preset) | windows(preset, (32, 16), (8, 8))


LOSS = Auxiliary.of(loss, CODE)
METHOD = Method(Sac, auxiliary=LOSS, settings=settings).on(
    Dqn, on_rainbow, auxiliary=LOSS.with_average
)
