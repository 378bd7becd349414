import numpy as np

from jaxgap.agents import Batch, Windows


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
