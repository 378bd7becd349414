"""SODA (Hansen and Wang, 2021): RAD, with a strongly augmented crop predicting a plain one."""

from typing import Any

import jax

from jaxgap.agents.method import Auxiliary, Batch, Context, Layer, Method, Views
from jaxgap.agents.networks import Params
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped
from jaxgap.nets.parts import NormedMlp, unit


def _mlp(context: Context) -> NormedMlp:
    return NormedMlp(context.settings.feature_size, context.networks.dtype)


def init(key: jax.Array, context: Context) -> Params:
    nets, (first, second) = context.networks, jax.random.split(key)
    features = nets.encode(context.params, nets.blank(context.settings.frame_stack))
    code, projector = _mlp(context).init_with_output(first, features)
    return {
        "projector": projector["params"],
        "predictor": _mlp(context).init(second, code)["params"],
    }


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    def through(name: str, params: Params, x: jax.Array) -> Any:
        return _mlp(context).apply({"params": params["auxiliary"][name]}, x)

    def code(params: Params, images: jax.Array) -> jax.Array:
        return through("projector", params, context.networks.encode(params, images))

    obs, keys = batch.obs if batch.extra_obs is None else batch.extra_obs, jax.random.split(key, 3)
    plain, strong = context.weak(keys[0], obs), context.strong(keys[1], context.weak(keys[2], obs))
    predicted = through("predictor", context.params, code(context.params, strong))
    return ((unit(predicted) - unit(code(context.target, plain))) ** 2).mean()


def _method(strong: str) -> Method:
    def settings(preset: Layer) -> Layer:
        own = {"auxiliary_batch_size": 2 * preset["batch_size"], "auxiliary_learning_rate": 3e-4}
        return cropped(preset) | own | {"strong_augmentation": strong}

    return Method(Sac, auxiliary=Auxiliary(init, loss, averaged=True), settings=settings)


OVERLAY, CONV = _method("overlay"), _method("random_conv")
