"""Settings and pieces that several of the survey's methods use."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents.method import Batch, Context, Layer, sized
from jaxgap.nets.parts import Head

NO_MAXIMA = {"reward": 0.0, "error": 0.0}
_DECAY = 2e-5  # Per frame.


def sac_ae_networks(preset: Layer, **own: Any) -> dict[str, Any]:
    """The four convolutions and 50 features that SAC-AE's descendants publish, and `own`."""
    networks = sized(preset, {"encoder": "drqv2", "feature_size": 50} | own)
    return networks | {"auxiliary_every": 1}


def windows(preset: Layer, full: tuple[int, int], small: tuple[int, int]) -> dict[str, Any]:
    """How many windows, and of what length. `small` is for a batch of 64, and scales with it."""
    names = "sequence_batch_size", "sequence_length"
    scaled = max(small[0] * preset["batch_size"] // 64, 2), small[1]
    return sized(preset, *(dict(zip(names, x, strict=True)) for x in (full, scaled)))


def stage(preset: Layer, share: float) -> dict[str, Any]:
    """A first stage of this share of the preset's frames."""
    return {"stage_frames": round(share * preset["frames"])}


def pretraining(preset: Layer) -> dict[str, Any]:
    """A quarter of the budget on uniform actions, then DrQ's heads above the frozen result."""
    own = {"augmentation": "shift", "detach_encoder": True, "auxiliary_learning_rate": 3e-4}
    return sac_ae_networks(preset) | stage(preset, 0.25) | own


def code_size(context: Context) -> int:
    """Of a pretraining method's own code: 256 at the published width."""
    return max(context.settings.hidden_size // 4, 2)


def head(context: Context, name: str, *inputs: jax.Array, size: int = 0) -> jax.Array:
    """A `Head` half as wide as the agent's MLPs, by default with as many outputs as a code."""
    s = context.settings
    module = Head(max(s.hidden_size // 2, 2), size or s.feature_size, context.networks.dtype)
    return context.part(name, module, *inputs)


def with_curiosity(error: jax.Array, batch: Batch, context: Context) -> tuple[jax.Array, Any]:
    """Adds a fading bonus, which at its largest `error` is a share of the largest reward."""
    seen = {"reward": batch.reward.max(), "error": error.max()}
    maxima = jax.tree.map(jnp.maximum, context.memory, seen)
    weight = context.settings.intrinsic_weight * jnp.exp(-_DECAY * context.frames)
    bonus = weight * maxima["reward"] * error / jnp.maximum(maxima["error"], 1e-12)
    return batch.reward + bonus, maxima
