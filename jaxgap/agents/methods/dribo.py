"""DRIBO (Fan and Li, 2022): learning on a recurrent state that keeps only what two views share."""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import (
    Auxiliary,
    Batch,
    Context,
    Layer,
    Method,
    View,
    Views,
    published,
    sized,
)
from jaxgap.agents.methods.shared import sac_ae_networks, windows
from jaxgap.agents.ppo import Ppo
from jaxgap.agents.recurrent import History, RecurrentNetworks
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import Bilinear, info_nce, masked_mean
from jaxgap.nets.sequences import Beliefs

_BALANCE = 0.8  # The prior's share of the gradient of its divergence.


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    w = batch.windows
    history = History(context.weak(key, w.obs), w.action, w.valid, w.start)
    valid = w.valid[:, 1:].ravel()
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
    history = views.critic[0].images
    own = nets.beliefs(context.params, history, key=keys[0])
    other = nets.beliefs(
        context.target, history._replace(images=context.weak(keys[1], w.obs)), key=keys[2]
    )
    states = (x.state.reshape(w.valid.size, -1) for x in (own, other))
    contrast = info_nce(context.part("similarity", Bilinear(), *states), w.valid.ravel())
    progress = jnp.clip((context.frames / context.settings.action_repeat - 10_000) / 50_000, 0, 1)
    return contrast + 1e-4 * 10**progress * masked_mean(divergence(own, other), w.valid)


def settings(preset: Layer) -> Layer:
    own = sized(preset, {"neck_size": 200}, {"neck_size": preset["hidden_size"] // 4})
    own |= windows(preset, (8, 32), (16, 8)) | {"frame_stack": 1, "target_encoder": True}
    return cropped(preset) | sac_ae_networks(preset) | own


def on_ppo(preset: Layer) -> Layer:
    span = 32 if published(preset) else 8
    own = {"sequence_length": span + 1, "sequence_batch_size": preset["batch_size"] // span}
    own |= sized(preset, {"neck_size": 200}, {"neck_size": preset["hidden_size"] // 4})
    return own | {"augmentation": "shift", "auxiliary_weight": 0.1, "auxiliary_tau": 0.05}


LOSS, _NEEDS = Auxiliary.of(loss), {"mixreg": 0.0, "acting_augmentation": "identity"}
METHOD = Method(Sac, views, LOSS, settings, recurrent=True, requires=_NEEDS | {"n_step": 1}).on(
    Ppo, on_ppo, auxiliary=LOSS.with_average, requires=_NEEDS
)
