"""RandFM (Lee et al., 2020): PPO behind a random filter, matching its features to plain ones."""

import jax

from jaxgap.agents.method import Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.ppo import Ppo


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    plain = context.encode(batch.obs if batch.extra_obs is None else batch.extra_obs)
    return ((context.encode(views.critic[0].images) - jax.lax.stop_gradient(plain)) ** 2).mean()


METHOD = Method(
    Ppo,
    auxiliary=Auxiliary.of(loss),
    settings={"acting_augmentation": "linear_conv@0.9", "auxiliary_weight": 0.002},
)
