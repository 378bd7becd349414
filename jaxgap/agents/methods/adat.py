"""ADAT (Kim et al., 2022): Rainbow whose codes are alike where the same action was taken."""

import jax

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.methods.dqn import contrastive
from jaxgap.nets.parts import Bilinear


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    keys = context.averaged.code(context.weak(key, batch.obs))
    logits = context.part("similarity", Bilinear(), context.code(views.critic[0].images), keys)
    positive = batch.action @ batch.action.T
    return -((positive * jax.nn.log_softmax(logits)).sum(1) / positive.sum(1)).mean()


METHOD = Method(Dqn, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=contrastive)
