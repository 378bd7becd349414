"""UCB-RAD (Raileanu et al., 2021): RAD, with a bandit that picks each period's augmentation."""

from jaxgap.agents.method import Layer, Method
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped


def settings(preset: Layer) -> Layer:
    candidates = preset["candidates"].replace("shift", "crop")
    return cropped(preset) | {"augmentation": "selected", "candidates": candidates}


METHOD = Method(Sac, settings=settings)
