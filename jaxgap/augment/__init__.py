"""Augmentations: pure functions `(key, images) -> images`, usable without the rest of jaxgap.

Images are (batch, height, width, 3 * frames): uint8 in [0, 255], or float in [0, 1]. The result
has the same dtype. Each sample gets its own draw, which all frames of its stack share.
"""

from jaxgap.augment.backgrounds import swap_background
from jaxgap.augment.compose import chain, choice, parse, probability
from jaxgap.augment.erasing import cutout, cutout_color, window
from jaxgap.augment.features import clop, latent_interpolation, latent_noise, mixstyle
from jaxgap.augment.geometric import (
    center_crop,
    crop,
    flip,
    identity,
    rotate,
    rotate90,
    shift,
    translate,
)
from jaxgap.augment.outside import cutmix, moving_overlay, overlay, procedural_images, sada_mix
from jaxgap.augment.photometric import (
    color_jitter,
    gaussian_noise,
    grayscale,
    impulse_noise,
    intensity,
    linear_conv,
    random_conv,
)
from jaxgap.augment.pixels import to_float
from jaxgap.augment.transitions import Mixture, mixreg

__all__ = [
    "Mixture",
    "center_crop",
    "chain",
    "choice",
    "clop",
    "color_jitter",
    "crop",
    "cutmix",
    "cutout",
    "cutout_color",
    "flip",
    "gaussian_noise",
    "grayscale",
    "identity",
    "impulse_noise",
    "intensity",
    "latent_interpolation",
    "latent_noise",
    "linear_conv",
    "mixreg",
    "mixstyle",
    "moving_overlay",
    "overlay",
    "parse",
    "probability",
    "procedural_images",
    "random_conv",
    "rotate",
    "rotate90",
    "sada_mix",
    "shift",
    "swap_background",
    "to_float",
    "translate",
    "window",
]
