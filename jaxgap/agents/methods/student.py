"""Students of one teacher, which differ in the strong augmentation of their frames."""

from jaxgap.agents.imitation import Imitation, student_views
from jaxgap.agents.method import Method

PLAIN, OVERLAY, SWAP = (
    Method(Imitation, student_views, settings={"strong_augmentation": strong})
    for strong in ("identity", "overlay@0.8", "swap_background")
)
