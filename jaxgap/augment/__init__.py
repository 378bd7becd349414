"""Augmentations: pure functions `(key, images) -> images`, usable without the rest of jaxgap.

Images are (batch, height, width, 3 * frames): uint8 in [0, 255], or float in [0, 1]. The result
has the same dtype. Each sample gets its own draw, which all frames of its stack share.
"""

from jaxgap.augment.geometric import center_crop, crop, identity, rotate, shift
from jaxgap.augment.outside import moving_overlay, overlay, procedural_images, sada_mix
from jaxgap.augment.photometric import random_conv
from jaxgap.augment.pixels import to_float

__all__ = [
    "center_crop",
    "crop",
    "identity",
    "moving_overlay",
    "overlay",
    "procedural_images",
    "random_conv",
    "rotate",
    "sada_mix",
    "shift",
    "to_float",
]
