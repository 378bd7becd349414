"""How much of the state a linear map can read from an encoder's output."""

from typing import Any

import jax
import numpy as np

from jaxgap.core.policy import UniformPolicy
from jaxgap.envs import Env, batched
from jaxgap.measure import play

_EPISODES, _STEPS = 100, 40
_PENALTIES = np.logspace(-4, 2, 13)


def observations(env: Env, frame_stack: int) -> tuple[np.ndarray, np.ndarray]:
    """Stacks and their sensors, (episodes, steps, ...), from episodes that no training has seen."""
    env = env.replace(episode_steps=min(_STEPS, env.episode_steps))
    noise, _ = next(play.noise_batches(env, play.evaluation_keys(0, _EPISODES), _EPISODES))
    states = play.play(env, UniformPolicy(), noise).states
    frames = [np.asarray(batched.render(env, state)) for state in states]
    stacks = [
        np.concatenate([frames[i] for i in play.stack_steps(t, frame_stack)], -1)
        for t in range(len(frames))
    ]
    return np.stack(stacks, 1), np.stack([jax.vmap(env.world.sensors)(s) for s in states], 1)


def explained(features: np.ndarray, targets: np.ndarray) -> float:
    """The mean R² of a ridge regression. Episodes are split 60/20/20 to fit, tune and test it."""
    cuts = [len(features) * 3 // 5, len(features) * 4 // 5]
    x, y = (
        [part.reshape(-1, part.shape[-1]).astype(np.float64) for part in np.split(array, cuts)]
        for array in (features, targets)
    )
    x, y = ([part - parts[0].mean(0) for part in parts] for parts in (x, y))
    left, singular, right = np.linalg.svd(x[0], full_matrices=False)

    def score(penalty: float, part: int) -> float:
        gains = singular / (singular**2 + penalty * (singular**2).mean() + 1e-30)
        errors = x[part] @ right.T @ (gains[:, None] * (left.T @ y[0])) - y[part]
        return float(np.mean(1 - (errors**2).mean(0) / y[part].var(0)))

    return score(max(_PENALTIES, key=lambda penalty: score(penalty, 1)), 2)


def probe(policy: Any, stacks: np.ndarray, sensors: np.ndarray) -> float:
    encode = jax.jit(jax.vmap(lambda obs: policy.features(obs, "conv")))
    return explained(np.stack([encode(episode) for episode in stacks]), sensors)
