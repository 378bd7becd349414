"""PAADA (Zhang and Guo, 2021): PPO on rollouts in which half of the steps are adversarial."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.agents.method import Batch, Layer, Method, sized
from jaxgap.agents.networks import Params
from jaxgap.agents.ppo import Ppo
from jaxgap.augment import to_float
from jaxgap.core.runtime import program

_STEP, _PULL, _FLAT = 10.0, 0.01, 5e-6  # For pixels from 0 to 255.


def objective(change: jax.Array, nets: Any, params: Params, batch: Batch) -> tuple[jax.Array, Any]:
    """Summed over the batch, for a `change` to its pixels. Also returns the values."""
    assert batch.targets is not None
    features = nets.encode(params, to_float(batch.obs) + change / 255)
    value, log_prob = (
        nets.judge(params, features),
        nets.act(params, features).log_prob(batch.action),
    )
    return (log_prob * (batch.targets.returns - value)).sum() + _PULL * (change**2).sum(), value


@functools.partial(program, static_argnums=1)
def _descend(change: jax.Array, nets: Any, params: Params, batch: Batch) -> tuple[Any, ...]:
    """The next change, whether any sample still moved, and the values before."""
    slope, value = jax.grad(objective, has_aux=True)(change, nets, params, batch)
    steep = abs(slope).mean((1, 2, 3), keepdims=True) >= _FLAT
    return change - _STEP * steep * slope, steep.any(), value


@functools.partial(program, donate_argnums=0)
def _put(whole: Any, rows: jax.Array, change: jax.Array, value: jax.Array) -> Any:
    obs, values = whole
    return obs.at[rows].add(change / 255), values.at[rows].set(value)


def transform(key: jax.Array, batch: Batch, agent: Any, state: Any, number: int) -> Batch:
    s, old = agent.settings, batch.targets
    if number < s.adversarial_warmup or old is None:
        return batch
    steps = np.asarray(jax.random.permutation(key, s.rollout_steps))[: s.rollout_steps // 2]
    chosen = (steps[:, None] * s.num_envs + np.arange(s.num_envs)).ravel()
    whole = jnp.array(to_float(batch.obs)), jnp.array(old.value)
    for rows in np.split(chosen, range(s.batch_size, len(chosen), s.batch_size)):
        part = batch.part(rows)
        following = jnp.zeros(part.obs.shape)
        for _ in range(s.adversarial_steps + 1):
            change = following
            following, moving, value = _descend(change, agent.networks, state.params, part)
            if not moving:
                break
        whole = _put(whole, rows, change, value)
    obs, value = whole
    return batch._replace(obs=obs, targets=old._replace(value=value, advantage=old.returns - value))


def settings(preset: Layer) -> Layer:
    warmup = 2 if preset["preset"] == "smoke" else 10
    return sized(preset, {}, {"adversarial_steps": 5, "adversarial_warmup": warmup})


METHOD = Method(
    Ppo, settings=settings, transform=transform, requires={"acting_augmentation": "identity"}
)
