"""VAI (Wang et al., 2021): RAD that only ever sees the foreground, by a mask learned beforehand."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgap.agents.method import Adapter, Auxiliary, Batch, Context, Layer, Method, Views, sized
from jaxgap.agents.methods.shared import stage
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.core.settings import cropped
from jaxgap.nets.keypoints import Transporter
from jaxgap.nets.pictures import Down, Up


class Masker(nn.Module):
    """Frames to their foreground."""

    channels: int
    dtype: Any

    @nn.compact
    def estimate(self, frames: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Features, and each pixel's chance of being foreground."""
        features = nn.relu(Down(self.channels, self.channels, self.dtype, name="down")(frames))
        return features, nn.sigmoid(
            Up(self.channels, 1, frames.shape[1], self.dtype, name="up")(features)
        )

    def __call__(self, frames: jax.Array) -> jax.Array:
        return jnp.where(self.estimate(frames)[1] > 0.5, frames, 0)


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The keypoint model rebuilds each frame from another's; the masker learns its foreground."""
    s = context.settings
    masker: Any = context.networks.adapter
    frames = to_float(views.critic[0].images[..., -3:])
    model = Transporter(s.decoder_channels, dtype=context.networks.dtype)
    rebuilt, effect = context.part("transporter", model, jnp.roll(frames, 1, axis=0), frames)
    mask = jnp.abs(effect).max(-1, keepdims=True) > s.mask_threshold
    (features, chance), (wanted, _) = (
        masker.apply({"params": context.params["adapter"]}, x, method="estimate")
        for x in (context.strong(key, frames), mask * frames)
    )
    errors = rebuilt - frames, chance - mask, features - wanted
    return (errors[0] ** 2).mean() + (errors[1] ** 2).mean() + 0.5 * (errors[2] ** 2).mean()


def settings(preset: Layer) -> Layer:
    own = {
        "strong_augmentation": "overlay@0.5+gaussian_noise@0.5+cutout_color@0.5",
        "auxiliary_every": 1,
    }
    channels = {"decoder_channels": min(max(preset["hidden_size"] // 16, 4), 32)}
    brief = stage(preset, 0.25) | {"auxiliary_learning_rate": 3e-3}
    return cropped(preset) | sized(preset, {"stage_frames": 20_000}, brief) | own | channels


METHOD = Method(
    Sac,
    auxiliary=Auxiliary.of(loss, ("adapter",)),
    settings=settings,
    adapter=Adapter(lambda settings, dtype: Masker(settings.decoder_channels, dtype)),
)
