"""SVEA (Hansen et al., 2021): the critic also fits a strongly augmented view to the same target.

The actor and the target never see the strong augmentation.
"""

from jaxgap.agents.method import Method, split_views
from jaxgap.agents.sac import Sac

CONV, OVERLAY = (
    Method(Sac, split_views, settings={"augmentation": "shift", "strong_augmentation": strong})
    for strong in ("random_conv", "overlay")
)
