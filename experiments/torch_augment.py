"""kornia's augmentations, as the peers of jaxgap's: per sample, and alike in all frames of a stack.

Each gets float32 stacks in the layout that suits it. torchvision's draw once for a whole batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import kornia
import kornia.augmentation as K
import numpy as np
import torch
import torch.nn.functional as F

from experiments.torch_agent import DEVICE, random_convolution


def peers(batch: int, pool: np.ndarray) -> dict[str, tuple[int, Callable[[], Any]]]:
    """By jaxgap's name: the side of the input, and a call that augments one batch."""
    stacks, larger = (torch.rand(batch, 9, side, side, device=DEVICE) for side in (84, 100))
    tall = stacks.reshape(batch, 3, 3 * 84, 84)  # A stack as one RGB image, for colour changes.
    images = torch.from_numpy(pool.copy()).to(DEVICE).permute(0, 3, 1, 2)
    resized = K.RandomResizedCrop((84, 84), resample="nearest", cropping_mode="resample")
    erasing = K.RandomErasing(scale=(0.014, 0.12), p=1.0)

    def outside() -> torch.Tensor:
        return resized(images[torch.randint(len(images), (batch,))] / 255).repeat(1, 3, 1, 1)

    def box() -> torch.Tensor:
        return erasing(torch.ones(batch, 1, 84, 84, device=DEVICE)) == 0

    def per_sample(*shape: int) -> torch.Tensor:
        return torch.randn(batch, *shape, device=DEVICE)

    def impulses() -> torch.Tensor:
        draw = torch.rand(batch, 1, 84, 84, device=DEVICE)
        return torch.where(draw < 0.05, (draw < 0.025).float(), stacks)

    def quarter_turns() -> torch.Tensor:
        turns, result = torch.randint(4, (batch,), device=DEVICE), torch.empty_like(stacks)
        for k in range(4):
            result[turns == k] = stacks[turns == k].rot90(k, (2, 3))
        return result

    def on(module: Any, x: torch.Tensor = stacks) -> Callable[[], Any]:
        return functools.partial(module, x)

    translate = K.RandomCrop((91, 91))
    calls = {
        "crop": on(K.RandomCrop((84, 84)), larger),
        "shift": on(K.RandomCrop((84, 84), padding=4, padding_mode="replicate")),
        "translate": lambda: translate(F.pad(stacks, [7] * 4)),
        "flip": on(K.RandomVerticalFlip()),
        "rotate": on(K.RandomAffine(180, padding_mode="border", p=1.0)),
        "rotate90": quarter_turns,
        "window": lambda: stacks * box(),
        "cutout": on(erasing),
        "cutout_color": lambda: torch.where(box(), per_sample(3, 1, 1).repeat(1, 3, 1, 1), stacks),
        "grayscale": lambda: kornia.color.rgb_to_grayscale(tall).repeat(1, 3, 1, 1),
        "color_jitter": on(K.ColorJitter(0.4, 0.4, 0.4, 0.5), tall),
        "intensity": on(K.RandomBrightness((0.9, 1.1))),
        "random_conv": lambda: random_convolution(stacks).sigmoid(),
        "linear_conv": lambda: random_convolution(stacks),
        "gaussian_noise": lambda: (stacks + 0.05 * per_sample(3, 84, 84).repeat(1, 3, 1, 1)).clamp(
            0, 1
        ),
        "impulse_noise": impulses,
        "overlay": lambda: torch.lerp(stacks, outside(), 0.5),
        "cutmix": lambda: torch.where(box(), outside(), stacks),
    }
    return {name: (100 if name == "crop" else 84, call) for name, call in calls.items()}
