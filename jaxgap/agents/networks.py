"""The networks of an actor-critic, as functions of its named parameters."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.augment import center_crop, to_float
from jaxgap.core import registry
from jaxgap.core.runtime import compute_dtype
from jaxgap.core.settings import Settings
from jaxgap.nets.heads import Actor, Projection, TwinCritic
from jaxgap.nets.parts import guided_relu

Params = dict[str, Any]


def _with(module: Any, **options: Any) -> Any:
    """A copy of `module` with those of `options` that it has."""
    return module.clone(**{name: value for name, value in options.items() if hasattr(module, name)})


@dataclasses.dataclass(frozen=True)
class Networks:
    """Parameters are `encoder`, `actor`, `critic`, and sometimes `neck` and `statistics`.

    The neck is a linear layer and LayerNorm that actor and critic share above the encoder. The
    statistics are the encoder's `batch_stats`.
    """

    encoder: nn.Module
    neck: Projection | None
    actor: Actor
    critic: TwinCritic
    input_size: int
    dtype: Any

    @classmethod
    def create(cls, settings: Settings, action_size: int, gaussian: bool, precision: str) -> Self:
        dtype, sizes = compute_dtype(precision), (settings.feature_size, settings.hidden_size)
        encoder = registry.find("encoder", settings.encoder).load()(dtype=dtype)
        neck = Projection(settings.neck_size, dtype, squash=False) if settings.neck_size else None
        actor, critic = Actor(*sizes, action_size, gaussian, dtype), TwinCritic(*sizes, dtype)
        return cls(encoder, neck, actor, critic, settings.input_size, dtype)

    def with_running_statistics(self) -> Self:
        """The encoder normalises by its running statistics, not by the batch's own."""
        return dataclasses.replace(self, encoder=_with(self.encoder, use_running_average=True))

    def guided(self) -> Self:
        """The same functions, whose gradients are those of guided backpropagation."""
        encoder, critic = (
            _with(module, activation=guided_relu) for module in (self.encoder, self.critic)
        )
        return dataclasses.replace(self, encoder=encoder, critic=critic)

    def blank(self, frame_stack: int) -> jax.Array:
        return jnp.zeros((1, self.input_size, self.input_size, 3 * frame_stack))

    def init(self, key: jax.Array, frame_stack: int) -> Params:
        keys, images = jax.random.split(key, 4), self.blank(frame_stack)
        variables = self.encoder.init(keys[0], images)
        params = {"encoder": variables.get("params", {})}
        if "batch_stats" in variables:
            params["statistics"] = variables["batch_stats"]
        if self.neck is not None:
            params["neck"] = self.neck.init(keys[3], self.convolve(params, images)[0])["params"]
        features, actions = self.encode(params, images), jnp.zeros((1, self.actor.action_size))
        params["actor"] = self.actor.init(keys[1], features)["params"]
        return params | {"critic": self.critic.init(keys[2], features, actions)["params"]}

    def convolve(self, params: Params, images: jax.Array) -> tuple[jax.Array, Any]:
        """The encoder's flat output and its refreshed statistics. Larger images are cropped."""
        variables = {
            "params": params.get("encoder", {}),
            "batch_stats": params.get("statistics", {}),
        }
        inputs = to_float(center_crop(images, self.input_size))
        maps, changed = self.encoder.apply(variables, inputs, mutable="batch_stats")
        return maps.reshape(len(images), -1), changed["batch_stats"]

    def narrow(self, params: Params, convolved: jax.Array) -> Any:
        return (
            convolved
            if self.neck is None
            else self.neck.apply({"params": params["neck"]}, convolved)
        )

    def encode(self, params: Params, images: jax.Array) -> jax.Array:
        """The features that actor and critic share."""
        return self.narrow(params, self.convolve(params, images)[0])

    def act(self, params: Params, x: jax.Array, method: str = "__call__") -> Any:
        return self.actor.apply({"params": params["actor"]}, x, method=method)

    def q(self, params: Params, features: jax.Array, action: jax.Array) -> Any:
        return self.critic.apply({"params": params["critic"]}, features, action)

    def critic_code(self, params: Params, images: jax.Array) -> Any:
        """The critic's projection of a batch of images."""
        return self.critic.apply(
            {"params": params["critic"]}, self.encode(params, images), method="project"
        )
