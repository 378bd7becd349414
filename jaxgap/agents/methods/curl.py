"""CURL (Srinivas et al., 2020): RAD, with two crops of one observation told from the others."""

import jax

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.methods.dqn import contrastive
from jaxgap.agents.networks import Params
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import info_nce


def init(key: jax.Array, context: Context) -> Params:
    return {"W": jax.random.uniform(key, (context.settings.feature_size,) * 2)}


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The query is the critic's code of its own crop; the key is the target's code of another."""
    queries = context.code(views.critic[0].images)
    keys = context.averaged.code(context.weak(key, batch.obs))
    return info_nce(queries @ context.params["auxiliary"]["W"] @ keys.T)


LOSS = Auxiliary(init, loss, trains=CODE)
METHOD = Method(
    Sac,
    auxiliary=LOSS,
    settings=lambda preset: cropped(preset) | {"auxiliary_every": 1, "target_encoder": True},
).on(Dqn, contrastive, auxiliary=LOSS.with_average)
