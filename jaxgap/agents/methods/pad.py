"""PAD (Hansen et al., 2021): RAD with inverse dynamics, which it keeps learning at test time."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.agents.method import Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.networks import Params
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.core.settings import cropped
from jaxgap.nets.encoders import ConvEncoder
from jaxgap.nets.heads import Mlp, Projection


class InverseDynamics(nn.Module):
    """From the shared maps of two observations to the action between them."""

    tail: nn.Module | None
    projection: Projection
    mlp: Mlp

    def __call__(self, before: jax.Array, after: jax.Array) -> jax.Array:
        maps = jnp.concatenate([before, after])
        maps = maps if self.tail is None else self.tail(maps)
        codes = self.projection(maps.reshape(len(maps), -1))
        return self.mlp(jnp.concatenate(jnp.split(codes, 2), axis=-1))


def _branch(context: Context, *images: jax.Array) -> tuple[InverseDynamics, list[Any]]:
    """The branch and its inputs. It shares the first 8 convolutions in 11, and has its own rest."""
    nets, settings, tail = context.networks, context.settings, None
    if isinstance(nets.encoder, ConvEncoder):
        head, tail = nets.encoder.split(round(len(nets.encoder.layers) * 8 / 11))
        shared = [head.apply({"params": context.params["encoder"]}, to_float(x)) for x in images]
    else:
        shared = [nets.encode(context.params, x) for x in images]
    mlp = Mlp(settings.hidden_size, nets.action_size, nets.dtype)
    return InverseDynamics(tail, Projection(settings.feature_size, nets.dtype), mlp), shared


def init(key: jax.Array, context: Context) -> Params:
    branch, shared = _branch(context, *[context.networks.blank(context.settings.frame_stack)] * 2)
    return dict(branch.init(key, *shared)["params"])


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    branch, shared = _branch(context, views.critic[0].images, views.target[0].images)
    predicted: Any = branch.apply({"params": context.params["auxiliary"]}, *shared)
    return ((predicted - batch.action) ** 2).mean()


METHOD = Method(
    Sac,
    auxiliary=Auxiliary(init, loss, at_test_time=True),
    settings=lambda preset: cropped(preset) | {"n_step": 1},  # One action joins the two frames.
)
