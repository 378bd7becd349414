"""Reparameterized environments: I(ξ), T(s, a, ξ) and r(s, a) as pure functions."""

from jaxgap.envs.env import Env
from jaxgap.envs.games import Game
from jaxgap.envs.making import AnyEnv, arguments, from_settings, make
from jaxgap.envs.probes import Probe
from jaxgap.envs.shift import Shift
from jaxgap.envs.state import Noise, State
from jaxgap.envs.task import Task

__all__ = [
    "AnyEnv",
    "Env",
    "Game",
    "Noise",
    "Probe",
    "Shift",
    "State",
    "Task",
    "arguments",
    "from_settings",
    "make",
]
