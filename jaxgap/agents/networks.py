"""The networks of an agent, as functions of its named parameters."""

import dataclasses
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.augment import to_float
from jaxgap.augment.geometric import centered
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import compute_dtype, once, stream
from jaxgap.core.settings import Settings
from jaxgap.nets.bins import Bins
from jaxgap.nets.encoders import Hook, join_frames, rescaled, split_frames
from jaxgap.nets.heads import Actor, Projection, TwinCritic
from jaxgap.nets.parts import guided_relu

Params = dict[str, Any]


def _with(module: Any, **options: Any) -> Any:
    """A copy of `module` with those of `options` that it has."""
    return module.clone(**{name: value for name, value in options.items() if hasattr(module, name)})


@dataclasses.dataclass(frozen=True)
class Networks:
    """Parameters are `encoder`, `actor`, `critic`, and sometimes `neck`, `statistics`, `adapter`.

    The neck is a linear layer and LayerNorm that actor and critic share above the encoder. The
    statistics are the encoder's `batch_stats`. With a `state_size`, the inputs are vectors.
    """

    encoder: nn.Module
    neck: Any
    actor: Any
    critic: Any
    input_size: int
    action_size: int
    dtype: Any
    adapter: nn.Module | None = None
    state_size: int = 0
    channels: int = 3
    rescale: bool = False

    @classmethod
    def create(
        cls, settings: Settings, action_size: int, precision: str, adapter: Any, **options: Any
    ) -> Self:
        """`options` are those of `heads`."""
        s, dtype = settings, compute_dtype(precision)
        encoder = registry.find("encoder", s.encoder).load()(dtype=dtype)
        if s.feature_layer + s.feature_span - 1 > (depth := getattr(encoder, "depth", 0)):
            raise JaxgapError(
                f"With encoder={s.encoder}, feature_layer is at most {depth}, and feature_span "
                "must end there too."
            )
        heads = cls.heads(s, action_size, dtype, **options)
        sizes, front = (s.input_size, action_size), adapter and adapter(s, dtype)
        return cls(encoder, *heads, *sizes, dtype, front, s.state_size, s.channels, s.rescale_maps)

    @classmethod
    def heads(
        cls, settings: Settings, action_size: int, dtype: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        """The neck, the actor and the critic."""
        s, sizes = settings, (settings.feature_size, settings.hidden_size)
        neck = Projection(s.neck_size, dtype, squash=False) if s.neck_size else None
        actor = Actor(*sizes, action_size, dtype=dtype, normed=s.layer_norm, **options)
        bins = Bins(s.critic_bins, s.lowest_value, s.highest_value) if s.critic_bins else None
        return neck, actor, TwinCritic(*sizes, dtype, normed=s.layer_norm, bins=bins)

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
        if self.state_size:
            return jnp.zeros((1, self.state_size * frame_stack))
        return jnp.zeros((1, self.input_size, self.input_size, self.channels * frame_stack))

    def init(self, key: jax.Array, frame_stack: int) -> Params:
        keys, images = jax.random.split(key, 4), self.blank(frame_stack)
        variables = self.encoder.init(keys[0], images)
        params = {"encoder": variables.get("params", {})}
        if "batch_stats" in variables:
            params["statistics"] = variables["batch_stats"]
        if self.adapter is not None:
            params["adapter"] = self.adapter.init(stream(key, "adapter"), images[..., :3])["params"]
        features = self.convolve(params, images)[0]
        if self.neck is not None:
            features, params["neck"] = self.init_neck(keys[3], features)
        if self.actor is not None:
            params["actor"] = self.actor.init(keys[1], features)["params"]
        if self.critic is not None:
            actions = [jnp.zeros((1, self.action_size))] * isinstance(self.critic, TwinCritic)
            params["critic"] = self.critic.init(keys[2], features, *actions)["params"]
        return params

    def init_neck(self, key: jax.Array, convolved: jax.Array) -> tuple[Any, Params]:
        assert self.neck is not None
        features, variables = self.neck.init_with_output(key, convolved)
        return features, dict(variables["params"])

    def maps(self, params: Params, images: jax.Array, hook: Hook | None = None) -> Any:
        """The encoder's output and its refreshed statistics. Images are cut or padded to fit."""
        variables = {
            "params": params.get("encoder", {}),
            "batch_stats": params.get("statistics", {}),
        }
        size, inner = self.input_size, {"hook": hook} if hook and hook.layer else {}
        inputs: Any = images if self.state_size else to_float(centered(images, size, size))
        if self.adapter is not None:
            adapted: Any = self.adapter.apply({"params": params["adapter"]}, split_frames(inputs))
            inputs = once(join_frames(adapted, len(images)))
        maps, changed = self.encoder.apply(variables, inputs, mutable="batch_stats", **inner)  # type: ignore[arg-type]
        maps = hook(0, maps) if hook and not inner else maps
        return rescaled(maps) if self.rescale else maps, changed["batch_stats"]

    def convolve(
        self, params: Params, images: jax.Array, hook: Hook | None = None
    ) -> tuple[jax.Array, Any]:
        """`maps`, flattened."""
        maps, statistics = self.maps(params, images, hook)
        return maps.reshape(len(images), -1), statistics

    def narrow(self, params: Params, convolved: jax.Array) -> Any:
        return (
            convolved
            if self.neck is None
            else self.neck.apply({"params": params["neck"]}, convolved)
        )

    def encode(self, params: Params, images: jax.Array, hook: Hook | None = None) -> jax.Array:
        """The features that actor and critic share."""
        return self.narrow(params, self.convolve(params, images, hook)[0])

    def act(self, params: Params, x: jax.Array, method: str = "__call__") -> Any:
        return self.actor.apply({"params": params["actor"]}, x, method=method)

    def q(self, params: Params, features: jax.Array, action: jax.Array) -> Any:
        return self.judge(params, features, action)

    def judge(self, params: Params, *inputs: Any, method: str = "__call__") -> Any:
        return self.critic.apply({"params": params["critic"]}, *inputs, method=method)

    def critic_code(self, params: Params, images: jax.Array) -> Any:
        """The critic's projection of a batch of images."""
        return self.judge(params, self.encode(params, images), method="project")
