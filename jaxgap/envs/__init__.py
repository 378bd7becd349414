"""Reparameterized environments: I(ξ), T(s, a, ξ) and r(s, a) as pure functions."""

from jaxgap.envs.env import Env, make
from jaxgap.envs.shift import Shift
from jaxgap.envs.state import Noise, State
from jaxgap.envs.task import Probe, Task

__all__ = ["Env", "Noise", "Probe", "Shift", "State", "Task", "make"]
