"""The settings of a run."""

from jaxgap.core.settings.fields import (
    IMAGE_SIZES,
    MAX_EPISODE_FRAMES,
    MAX_EPISODES,
    MAX_LEVELS,
    SYNTHETIC_SHIFTS,
    Settings,
    check_range,
    completed,
    privileged,
)
from jaxgap.core.settings.layers import (
    LISTS,
    cropped,
    key_of,
    merge,
    parse,
    resolve,
    resolve_again,
    restore,
)

__all__ = [
    "IMAGE_SIZES",
    "LISTS",
    "MAX_EPISODES",
    "MAX_EPISODE_FRAMES",
    "MAX_LEVELS",
    "SYNTHETIC_SHIFTS",
    "Settings",
    "check_range",
    "completed",
    "cropped",
    "key_of",
    "merge",
    "parse",
    "privileged",
    "resolve",
    "resolve_again",
    "restore",
]
