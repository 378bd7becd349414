"""RAD (Laskin et al., 2020): random crops of a larger render in training, its centre in acting."""

from collections.abc import Mapping
from typing import Any

from jaxgap.agents.method import Method
from jaxgap.agents.sac import Sac


def cropped(preset: Mapping[str, Any]) -> dict[str, Any]:
    """Renders 100 pixels for every 84 that the preset's networks take."""
    size = preset["image_size"]
    return {"augmentation": "crop", "crop_size": size, "image_size": round(size * 100 / 84)}


METHOD = Method(Sac, settings=cropped)
