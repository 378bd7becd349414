"""PPO, and the methods that are PPO with one setting."""

from jaxgap.agents.method import Layer, Method, sized
from jaxgap.agents.ppo import Ppo


def mixstyle(preset: Layer) -> Layer:
    """Zhou et al., 2021: after IMPALA's first two stacks, or a small encoder's first layer."""
    own = {"feature_augmentation": "mixstyle", "feature_layer": 1}
    return own | sized(preset, {"feature_span": 2})


def clop(preset: Layer) -> Layer:
    """Bertoin and Rachelson, 2022."""
    return {"feature_augmentation": "clop"}


METHOD = Method(Ppo)
MIXREG = Method(Ppo, settings={"mixreg": 0.2})  # Wang et al., 2020.
MIXSTYLE = Method(Ppo, settings=mixstyle)
CLOP = Method(Ppo, settings=clop)
