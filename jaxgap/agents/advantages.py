"""From a rollout's rewards and values to PPO's targets. Arrays are (steps, environments)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.batch import Targets
from jaxgap.nets.parts import masked_mean

_LARGEST_REWARD = 10.0


class Rollout(NamedTuple):
    """Consecutive steps of each environment.

    Attributes:
      log_prob: of the action taken.
      value: (steps + 1, environments), of the observation before each step and after the last.
      terminated: whether nothing is to be earned after this step.
      valid: false for a step that only resets, after a termination or a time limit.
    """

    log_prob: jax.Array
    value: jax.Array
    reward: jax.Array
    terminated: jax.Array
    valid: jax.Array


class ReturnScale(NamedTuple):
    """Each environment's discounted sum of past rewards, and the moments of all such sums."""

    running: jax.Array
    seen: jax.Array
    mean: jax.Array
    variance: jax.Array

    @classmethod
    def fresh(cls, environments: int) -> "ReturnScale":
        return cls(jnp.zeros(environments), jnp.float32(1e-4), jnp.float32(0), jnp.float32(1))


def scaled(scale: ReturnScale, rollout: Rollout, discount: float) -> tuple[ReturnScale, jax.Array]:
    """Divides each reward by the deviation of those sums so far, and clips it to ±10."""

    def step(old: ReturnScale, now: tuple[jax.Array, ...]) -> tuple[ReturnScale, jax.Array]:
        reward, terminated, valid = now
        sums = discount * old.running + reward
        count = old.seen + valid.sum()
        mean = old.mean + (valid * (sums - old.mean)).sum() / count
        spread = (valid * (sums - old.mean) * (sums - mean)).sum()
        variance = (old.seen * old.variance + spread) / count
        after = ReturnScale(jnp.where(valid & ~terminated, sums, 0), count, mean, variance)
        return after, jnp.clip(
            reward / jnp.sqrt(variance + 1e-8), -_LARGEST_REWARD, _LARGEST_REWARD
        )

    return jax.lax.scan(step, scale, (rollout.reward, rollout.terminated, rollout.valid))


def targets(rollout: Rollout, discount: float, gae_lambda: float) -> Targets:
    """Generalised advantages (Schulman et al., 2016). A time limit keeps the final value."""
    value, factor = rollout.value[:-1], jnp.where(rollout.terminated, 0.0, discount)
    errors = rollout.reward + factor * rollout.value[1:] - value

    def step(later: jax.Array, now: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        error, factor, valid = now
        return (advantage := jnp.where(valid, error + gae_lambda * factor * later, 0)), advantage

    inputs = errors, factor, rollout.valid
    advantage = jax.lax.scan(step, jnp.zeros_like(value[0]), inputs, reverse=True)[1]
    return Targets(rollout.log_prob, value, advantage, value + advantage)


def standardized(advantage: jax.Array, valid: jax.Array) -> jax.Array:
    centred = advantage - masked_mean(advantage, valid)
    return jnp.where(valid, centred / (jnp.sqrt(masked_mean(centred**2, valid)) + 1e-5), 0)
