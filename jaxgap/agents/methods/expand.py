"""EXPAND (Guan et al., 2021): DQN that heeds feedback on actions, whatever is outside its boxes."""

import jax
import jax.numpy as jnp

from jaxgap.agents import annotations
from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import Auxiliary, Batch, Context, Method, Views
from jaxgap.augment import to_float
from jaxgap.augment.photometric import blurred

_MARGIN, _INVARIANCE = 0.05, 0.1
_BLURS = 2 / 84, 5 / 84  # Standard deviations, as shares of the image's side.


def perturbed(key: jax.Array, images: jax.Array, salient: jax.Array) -> jax.Array:
    """Each image with one of the blurs, except where it is `salient`."""
    images = to_float(images)
    weak, strong = (blurred(images, share * images.shape[1]) for share in _BLURS)
    changed = jnp.where(jax.random.bernoulli(key, shape=(len(images), 1, 1, 1)), weak, strong)
    return jnp.where(salient[..., None], images, changed)


def shortfall(q: jax.Array, action: jax.Array, good: jax.Array) -> jax.Array:
    """How far a good action is from leading by the margin, or a bad one from trailing by it."""
    own = jax.nn.one_hot(action, q.shape[-1], dtype=bool)
    lead = (q * own).sum(-1) - q.max(-1, where=~own, initial=-jnp.inf)
    return jax.nn.relu(_MARGIN - jnp.where(good, lead, -lead))


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    row_key, blur_key = jax.random.split(key)
    rows = jax.random.randint(row_key, (len(batch.obs),), 0, len(batch.data.obs))
    notes = jax.tree.map(lambda x: jnp.asarray(x)[rows], batch.data)
    plain, changed = (
        context.networks.values(context.params, context.encode(images))
        for images in (notes.obs, perturbed(blur_key, notes.obs, notes.salient))
    )
    heeded = sum(shortfall(q, notes.action, notes.good).mean() for q in (plain, changed))
    return heeded + _INVARIANCE * ((plain - changed) ** 2).mean()


METHOD = Method(Dqn, auxiliary=Auxiliary(lambda key, context: {}, loss), data=annotations.read)
