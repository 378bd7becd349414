"""Efficient DQN (Kostrikov et al., 2021) and data-efficient Rainbow (van Hasselt et al., 2019)."""

from typing import Any

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import Layer, Method, sized

_RAINBOW = {"atoms": 51, "noisy": 0.1, "prioritized": True, "epsilon": 0.0, "noise_steps": 1}
_PUBLISHED = {"encoder": "der", "hidden_size": 256, "n_step": 20, "target_every": 2000}


def rainbow(preset: Layer) -> dict[str, Any]:
    period = 4 if preset["preset"] == "smoke" else 200
    return _RAINBOW | sized(preset, _PUBLISHED, {"target_every": period})


def contrastive(preset: Layer) -> dict[str, Any]:
    """CURL's Rainbow: shifted frames, and keys from a slow average."""
    own = sized(preset, {"feature_size": 128, "auxiliary_tau": 0.001})
    return rainbow(preset) | own | {"augmentation": "shift"}


METHOD = Method(Dqn)
RAINBOW = Method(Dqn, settings=rainbow)
