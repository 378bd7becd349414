"""A pendulum whose motor is too weak to lift it in one swing."""

import functools
import math

from jaxgap.envs.probes import Probe
from jaxgap.envs.task import Task, at_random, suite_spec

_UPRIGHT = math.cos(math.radians(8))

SWINGUP = Task(
    spec=functools.partial(suite_spec, "pendulum"),
    start=at_random,
    probes=(Probe("xmat", "pole", 8),),
    reward=lambda inputs: 1.0 * (inputs[0] >= _UPRIGHT),
    clearance=lambda inputs: inputs[..., 0] - _UPRIGHT,
)
