"""Clips computed from a seed: a camera panning over a patterned backdrop and nearer objects."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxgap.core.policy import static
from jaxgap.core.runtime import once

_WAVES, _OBJECTS = 8, 10


class SyntheticClips(struct.PyTreeNode):
    """Each array's first axis is the clip. Lengths are in image widths, and time in agent steps."""

    pan: jax.Array  # (2,) per step
    base: jax.Array  # (3,)
    waves: jax.Array  # (waves, 3): two frequencies and a phase
    wave_colors: jax.Array  # (waves, 3)
    boxes: jax.Array  # (objects, 6): centre, half-sizes, parallax, roundness
    box_colors: jax.Array  # (objects, 3)
    size: int = static(84)
    names: tuple[str, ...] = static(())

    @classmethod
    def create(cls, count: int, size: int, seed: int) -> Self:
        rng = np.random.RandomState(seed)  # Its stream never changes, so neither does the set.

        def colors(number: int, brightness: float, tint: float) -> np.ndarray:
            return rng.normal(0, brightness, (count, number, 1)) + rng.normal(
                0, tint, (count, number, 3)
            )

        # Amplitude falls with frequency, as it does in photographs.
        frequency, angle = np.geomspace(0.4, 14, _WAVES), rng.uniform(0, np.pi, (count, _WAVES))
        phase = rng.uniform(size=angle.shape)
        arrays = (
            rng.normal(0, [0.006, 0.0015], (count, 2)),
            0.5 + colors(1, 0.12, 0.08)[:, 0],
            np.stack([frequency * np.cos(angle), frequency * np.sin(angle), phase], axis=-1),
            colors(_WAVES, 0.1, 0.05) / frequency[:, None] ** 0.75,
            rng.uniform([0, 0, 0.02, 0.02, 1.2, 0], [2, 2, 0.3, 0.4, 2.5, 1], (count, _OBJECTS, 6)),
            0.5 + colors(_OBJECTS, 0.22, 0.14),
        )
        names = tuple(f"clip {index}" for index in range(count))
        pan, base, waves, tints, boxes, paints = (jnp.asarray(a, jnp.float32) for a in arrays)
        return cls(pan, base, waves, tints, boxes, paints, size=size, names=names)

    def frame(self, clip: jax.Array, t: jax.Array) -> jax.Array:
        """uint8 (size, size, 3)."""
        own = once(jax.tree.map(lambda table: table[clip], self))
        y, x = (np.indices((self.size,) * 2, np.float32).reshape(2, -1) + 0.5) / self.size
        dx, dy = own.pan * t

        def around(position: jax.Array, period: float) -> jax.Array:
            return position - period * jnp.round(position / period)

        backdrop = own.base[:, None]
        for (fx, fy, phase), color in zip(own.waves, own.wave_colors, strict=True):
            cycle = around(fx * (x + dx) + fy * (y + dy) + phase, 1.0)
            backdrop += color[:, None] * 16 * cycle * (0.5 - jnp.abs(cycle))  # Nearly a sine.
        image = backdrop = once(backdrop)
        for (cx, cy, w, h, parallax, roundness), color in zip(
            own.boxes, own.box_colors, strict=True
        ):
            u, v = around(x + parallax * dx - cx, 2.0) / w, around(y + parallax * dy - cy, 2.0) / h
            inside = jnp.where(roundness > 0.6, u * u + v * v, jnp.maximum(u * u, v * v)) < 1
            image = jnp.where(inside, 0.75 * color[:, None] + 0.25 * backdrop + 0.05 * u, image)
        return once((jnp.clip(image, 0, 1) * 255).astype(jnp.uint8)).T.reshape(
            self.size, self.size, 3
        )
