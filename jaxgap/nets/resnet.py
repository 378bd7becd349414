"""ResNet-18 through its second stage, and PIE-G's encoder on top of it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.errors import JaxgapError
from jaxgap.nets.encoders import split_frames


class ResNetTrunk(nn.Module):
    """RGB images to the 128 maps of `layer2`. Layers have the names that timm gives them."""

    use_running_average: bool = False
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def unit(
            x: jax.Array, conv: str, norm: str, channels: int, size: int, stride: int
        ) -> jax.Array:
            x = nn.Conv(
                channels,
                (size, size),
                stride,
                size // 2,
                use_bias=False,
                dtype=self.dtype,
                name=conv,
            )(x)
            return nn.BatchNorm(
                self.use_running_average, momentum=0.9, dtype=self.dtype, name=norm
            )(x)

        x = nn.max_pool(
            nn.relu(unit(x, "conv1", "bn1", 64, 7, 2)), (3, 3), (2, 2), ((1, 1), (1, 1))
        )
        for block, channels, stride in (
            ("1.0", 64, 1),
            ("1.1", 64, 1),
            ("2.0", 128, 2),
            ("2.1", 128, 1),
        ):
            at = f"layer{block}"
            y = nn.relu(unit(x, f"{at}.conv1", f"{at}.bn1", channels, 3, stride))
            y = unit(y, f"{at}.conv2", f"{at}.bn2", channels, 3, 1)
            if stride > 1:
                x = unit(x, f"{at}.downsample.0", f"{at}.downsample.1", channels, 1, stride)
            x = nn.relu(x + y)
        return x


class PiegEncoder(nn.Module):
    """Each frame passes alone, as x - 0.5; the output joins the later maps and their changes."""

    use_running_average: bool = False
    dtype: Any = jnp.float32
    hub_weights: ClassVar[str] = "timm/resnet18.tv_in1k"

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        if images.shape[-1] < 6:
            raise JaxgapError(
                "The encoder resnet18 compares frames, so frame_stack must be at least 2."
            )
        trunk = ResNetTrunk(self.use_running_average, self.dtype, name="trunk")
        maps = trunk(split_frames(images - 0.5))
        maps = maps.reshape(len(images), -1, *maps.shape[1:])
        joined = jnp.concatenate([maps[:, 1:], maps[:, 1:] - maps[:, :-1]], axis=1)
        return jnp.moveaxis(joined, 1, 3).reshape(len(images), *maps.shape[2:4], -1)

    @staticmethod
    def renamed(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """timm's or torchvision's tensors, under the names and layouts that jaxgap stores."""
        found = {}
        for name, array in arrays.items():
            layer, _, kind = name.rpartition(".")
            if layer.startswith(("conv1", "bn1", "layer1", "layer2")) and kind in _KINDS:
                group, own = ("encoder", "kernel") if array.ndim == 4 else _KINDS[kind]
                found[f"{group}/trunk/{layer}/{own}"] = (
                    array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
                )
        return found


_KINDS = {
    "weight": ("encoder", "scale"),
    "bias": ("encoder", "bias"),
    "running_mean": ("statistics", "mean"),
    "running_var": ("statistics", "var"),
}
