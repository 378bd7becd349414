import numpy as np

from jaxgap.agents.method import Batch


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
