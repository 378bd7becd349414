"""SimGRL (Song et al., 2024): SVEA with a moving overlay, and frames that are encoded apart."""

from jaxgap.agents.method import Layer, Method, split_views
from jaxgap.agents.sac import Sac


def settings(preset: Layer) -> Layer:
    encoder = "simgrl-small" if preset["encoder"] == "small" else "simgrl"
    return {"augmentation": "shift", "strong_augmentation": "moving_overlay", "encoder": encoder}


METHOD = Method(Sac, split_views, settings=settings)
