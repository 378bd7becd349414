"""What a run holds in memory and on disk, known before it starts."""

import math
from typing import Any, NamedTuple

import jax
import psutil

from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import on_cpu
from jaxgap.training.checkpoints import KEPT
from jaxgap.training.rollouts import trainer_class


class Sizes(NamedTuple):
    """Bytes. `learner` counts weights, targets and optimisers."""

    replay: int = 0
    learner: int = 0
    policy: int = 0

    @property
    def memory(self) -> int:
        return self.replay + self.learner

    @property
    def disk(self) -> int:
        return self.replay + KEPT * self.learner + self.policy


def _bytes(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _replay(agent: Any) -> int:
    settings = agent.settings
    frame = 4 * settings.state_size or settings.channels * settings.image_size**2
    entry = frame + 4 * agent.action_size + 9  # The reward, the step's number and a flag.
    if agent.imitates:  # The teacher's action, and the sensors.
        entry += 4 * (agent.action_size + settings.sensor_size)
    return trainer_class(agent).capacity(settings) * settings.num_envs * entry


def sizes(agent: Any) -> Sizes:
    state = agent.shapes()
    return Sizes(_replay(agent), _bytes(state), _bytes(agent.policy(state.params)))


def check_memory(agent: Any) -> None:
    """Refuses a run whose replay cannot fit on the device."""
    needed = _replay(agent)
    stats = None if on_cpu() else jax.devices()[0].memory_stats()
    available = stats["bytes_limit"] if stats else psutil.virtual_memory().available
    if needed > 0.9 * available:
        raise JaxgapError(
            f"Replay needs {needed:,} bytes ({needed / 2**30:.1f} GiB), and the device has "
            f"{available / 2**30:.1f} GiB free. Lower frames or image_size, or set replay_steps."
        )
