"""PlayVirtual (Yu et al., 2021): SPR whose codes must return when random actions are undone."""

import jax
import jax.numpy as jnp

from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.methods import spr
from jaxgap.agents.sac import Sac

_CYCLES, _RAMP_STEPS = 10, 50_000


def cycle(context: Context, code: jax.Array, actions: jax.Array) -> jax.Array:
    """The code after the `actions`, and then the backward model on the same in reverse."""
    ahead = spr.unroll(context, "dynamics", code, actions)[..., -1, :]
    return spr.unroll(context, "backward", ahead, actions[..., ::-1, :])[..., -1, :]


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    view_key, action_key = jax.random.split(key)
    predicted, code, first = spr.prediction(view_key, batch, context)
    actions = jax.random.uniform(action_key, (_CYCLES, *batch.windows.action.shape), minval=-1)
    returned = cycle(context, jnp.broadcast_to(code, (_CYCLES, *code.shape)), actions)
    progress = jnp.minimum(context.frames / context.settings.action_repeat / _RAMP_STEPS, 1)
    errors = spr.distance(context, returned, context.averaged.code(first))
    return predicted + jnp.exp(-5 * (1 - progress) ** 2) * errors.mean()


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=spr.settings)
