import jax
import numpy as np

from jaxgap.agents import Batch, Windows


def random_state(rng, agent):
    """Random parameters and targets, and zeros for the rest."""

    def drawn(x):
        scale = 1 / np.sqrt(np.prod(x.shape[:-1])) if x.ndim > 1 else 0.5
        return rng.normal(0, scale, x.shape).astype(x.dtype)

    shapes = agent.shapes()
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)._replace(
        params=jax.tree.map(drawn, shapes.params), target=jax.tree.map(drawn, shapes.target)
    )


def random_batch(rng, size):
    """Four transitions with two actions, of which the second is terminal."""
    obs, next_obs = rng.integers(0, 256, (2, 4, size, size, 9), dtype=np.uint8)
    return Batch(
        obs,
        np.float32(rng.uniform(-1, 1, (4, 2))),
        np.float32(rng.random(4)),
        np.float32([0.99, 0, 0.97, 0.99]),
        next_obs,
    )


def random_windows(rng, size, length, frames=3):
    """Four windows. The last meets its episode's end after one step, and holds noise from there."""
    valid = np.ones((4, length), bool)
    valid[-1, 2:] = False
    return Windows(
        rng.integers(0, 256, (4, length, size, size, 3 * frames), dtype=np.uint8),
        np.float32(rng.uniform(-1, 1, (4, length - 1, 2))),
        np.float32(rng.random((4, length - 1))),
        np.full((4, length - 1), 0.99, np.float32),
        valid,
    )


def discrete_batch(rng, length):
    """For toy-catch at 24 pixels: single frames, and actions 0, 1, 2 and 0 of three."""
    batch, w = random_batch(rng, 24), random_windows(rng, 24, length, 1)
    choices = np.eye(3, dtype=np.float32)
    return batch._replace(
        obs=batch.obs[..., :3],
        action=choices[[0, 1, 2, 0]],
        next_obs=batch.next_obs[..., :3],
        sequences=w._replace(
            action=choices[rng.integers(3, size=w.reward.shape)], goal=batch.obs[..., 3:6]
        ),
    )
