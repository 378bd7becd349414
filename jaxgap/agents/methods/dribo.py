"""DRIBO (Fan and Li, 2022): SAC on a recurrent state that keeps only what two views share."""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, View, Views, sized
from jaxgap.agents.methods.shared import sac_ae_networks, windows
from jaxgap.agents.recurrent import History, RecurrentNetworks
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import Bilinear, info_nce, masked_mean
from jaxgap.nets.sequences import Beliefs

_BALANCE = 0.8  # The prior's share of the gradient of its divergence.


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    w = batch.windows
    history, valid = History(context.weak(key, w.obs), w.action), w.valid[:, 1:].ravel()
    seen = (View(history, valid / valid.mean()),)
    return Views(seen, seen, (View(history._replace(later=True)),))


def divergence(own: Beliefs, other: Beliefs) -> jax.Array:
    """The symmetric KL between two views' posteriors, and the balanced KL to the prior."""
    symmetric = (own.posterior.kl(other.posterior) + other.posterior.kl(own.posterior)) / 2
    fixed = jax.lax.stop_gradient(own)
    to_prior = _BALANCE * fixed.posterior.kl(own.prior)
    return symmetric + to_prior + (1 - _BALANCE) * own.posterior.kl(fixed.prior)


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    w, nets, keys = batch.windows, context.networks, jax.random.split(key, 3)
    assert isinstance(nets, RecurrentNetworks)
    own = nets.beliefs(context.params, views.critic[0].images, key=keys[0])
    other = nets.beliefs(
        context.target, History(context.weak(keys[1], w.obs), w.action), key=keys[2]
    )
    states = (x.state.reshape(w.valid.size, -1) for x in (own, other))
    contrast = info_nce(context.part("similarity", Bilinear(), *states), w.valid.ravel())
    progress = jnp.clip((context.frames / context.settings.action_repeat - 10_000) / 50_000, 0, 1)
    return contrast + 1e-4 * 10**progress * masked_mean(divergence(own, other), w.valid)


def settings(preset: Layer) -> Layer:
    own = sized(preset, {"neck_size": 200}, {"neck_size": preset["hidden_size"] // 4})
    own |= windows(preset, (8, 32), (16, 8)) | {"frame_stack": 1, "target_encoder": True}
    return cropped(preset) | sac_ae_networks(preset) | own


METHOD = Method(
    Sac, views, Auxiliary.of(loss), settings, recurrent=True, requires={"n_step": 1, "mixreg": 0.0}
)
