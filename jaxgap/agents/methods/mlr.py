"""MLR (Yu et al., 2022): RAD that infers each step's code from a clip with half of it masked."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import (
    CODE,
    Auxiliary,
    Batch,
    Context,
    Layer,
    Method,
    Views,
    published,
    sized,
)
from jaxgap.agents.methods import spr
from jaxgap.agents.methods.shared import windows
from jaxgap.agents.sac import Sac
from jaxgap.core.runtime import once
from jaxgap.nets.parts import masked_mean
from jaxgap.nets.sequences import Transformer, positions


def cube_mask(key: jax.Array, shape: tuple[int, ...], depth: int, across: int = 10) -> jax.Array:
    """(windows, steps, H, W): true in half of each window's space-time cubes."""
    count, steps, side = shape[:3]
    grid = count, math.ceil(steps / depth), across, across
    cubes = np.arange(math.prod(grid[1:])) % 2 == 0
    mask = jax.random.permutation(key, np.tile(cubes, (count, 1)), 1, independent=True).reshape(
        grid
    )
    cube = np.arange(side) * across // side
    return once(once(mask[:, :, cube][..., cube])[:, np.arange(steps) // depth])


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    w, s, keys = batch.windows, context.settings, jax.random.split(key, 3)
    mask = cube_mask(keys[0], w.obs.shape, s.cube_depth, 7 if s.discrete else 10)
    masked = jnp.where(mask[..., None], 0, w.obs)
    codes = context.code(context.weak(keys[1], masked))
    actions = context.part("action", nn.Dense(s.feature_size), w.action)
    # Each action follows the step that it was taken from, and shares its position.
    place = positions(s.sequence_length, s.feature_size)
    tokens = jnp.concatenate([codes + place, actions + place[:-1]], axis=1)
    valid = jnp.concatenate([w.valid, w.valid[:, 1:]], axis=1)
    inferred = context.part("transformer", Transformer(2), tokens, valid)[:, : s.sequence_length]
    targets = context.averaged.code(context.weak(keys[2], w.obs))
    return masked_mean(spr.distance(context, inferred, targets), w.valid)


def settings(preset: Layer) -> Layer:
    own = windows(preset, (128, 16), (8, 8)) | sized(preset, {}, {"cube_depth": 4})
    return dict(spr.settings(preset)) | own


def task_settings(preset: Layer, task: str) -> Layer:
    return (
        {"cube_depth": 4} if published(preset) and task.startswith(("cartpole", "reacher")) else {}
    )


def on_rainbow(preset: Layer) -> Layer:
    own = windows(preset, (32, 16), (8, 8)) | sized(
        preset, {"feature_size": 128}, {"cube_depth": 4}
    )
    return spr.on_rainbow(preset) | own | {"auxiliary_weight": 1.0, "auxiliary_tau": 0.05}


METHOD = Method(
    Sac,
    auxiliary=Auxiliary.of(loss, CODE, averaged=True),
    settings=settings,
    task_settings=task_settings,
).on(Dqn, on_rainbow, requires={"rescale_maps": False})
