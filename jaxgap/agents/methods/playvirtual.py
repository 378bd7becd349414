"""PlayVirtual (Yu et al., 2021): SPR whose codes must return when random actions are undone."""

import jax
import jax.numpy as jnp

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import CODE, Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.methods import spr
from jaxgap.agents.methods.shared import windows
from jaxgap.agents.sac import Sac
from jaxgap.nets.distributions import greedy

_CYCLES, _RAMP_STEPS = 10, 50_000


def cycle(context: Context, code: jax.Array, actions: jax.Array) -> jax.Array:
    """The code after the `actions`, and then the backward model on the same in reverse."""
    ahead = spr.unroll(context, "dynamics", code, actions)[..., -1, :]
    return spr.unroll(context, "backward", ahead, actions[..., ::-1, :])[..., -1, :]


def virtual_actions(key: jax.Array, like: jax.Array, discrete: bool) -> jax.Array:
    """Several uniform draws of actions `like` these; if discrete, two for each choice."""
    if not discrete:
        return jax.random.uniform(key, (_CYCLES, *like.shape), minval=-1)
    return greedy(jax.random.uniform(key, (2 * like.shape[-1], *like.shape)))


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    view_key, action_key = jax.random.split(key)
    predicted, code, first, _ = spr.prediction(view_key, batch, context)
    actions = virtual_actions(action_key, batch.windows.action, context.settings.discrete)
    returned = cycle(context, jnp.broadcast_to(code, (len(actions), *code.shape)), actions)
    progress = jnp.minimum(context.frames / context.settings.action_repeat / _RAMP_STEPS, 1)
    errors = spr.distance(context, returned, spr.latent(context.averaged, first))
    return predicted + jnp.exp(-5 * (1 - progress) ** 2) * errors.mean()


def on_rainbow(preset: Layer) -> Layer:
    return spr.on_rainbow(preset) | windows(preset, (32, 10), (8, 3))


METHOD = Method(Sac, auxiliary=Auxiliary.of(loss, CODE, averaged=True), settings=spr.settings).on(
    Dqn, on_rainbow, auxiliary=Auxiliary.of(loss, averaged=True), requires=spr.MAPS
)
