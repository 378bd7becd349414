"""Students of one teacher, which differ in the strong augmentation of their frames."""

from jaxgap.agents.imitation import Imitation, student_views
from jaxgap.agents.method import Layer, Method


def _student(strong_augmentation: str, quick_updates_per_step: float) -> Method:
    """A harder augmentation needs more updates on the same frames, which `quick` is short of."""

    def settings(preset: Layer) -> Layer:
        own = {"updates_per_step": quick_updates_per_step} if preset["preset"] == "quick" else {}
        return {"strong_augmentation": strong_augmentation, **own}

    return Method(Imitation, student_views, settings=settings)


PLAIN = _student("identity", 0.15)
OVERLAY = _student("overlay@0.8", 0.25)
SWAP = _student("swap_background", 0.7)
