"""New augmentations from others."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.augment.geometric import centered, identity
from jaxgap.core import recipes, registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once

Augmentation = Callable[[jax.Array, jax.Array], jax.Array]


def chain(*steps: Augmentation) -> Augmentation:
    """Applies each in turn."""

    def chained(key: jax.Array, images: jax.Array) -> jax.Array:
        for own, step in zip(jax.random.split(key, len(steps)), steps, strict=True):
            images = once(step(own, images))
        return images

    return steps[0] if len(steps) == 1 else chained


def choice(*options: Augmentation, weights: Sequence[float] | None = None) -> Augmentation:
    """Applies one to each sample. Results of unequal size are cut to the smallest."""
    odds = jnp.asarray([1.0] * len(options) if weights is None else weights)
    if odds.shape != (len(options),):
        raise JaxgapError(f"Give one weight for each of the {len(options)} augmentations.")

    def chosen(key: jax.Array, images: jax.Array) -> jax.Array:
        pick_key, *keys = jax.random.split(key, 1 + len(options))
        pick = jax.random.categorical(pick_key, jnp.log(odds), shape=(len(images), 1, 1, 1))
        results = [option(own, images) for own, option in zip(keys, options, strict=True)]
        size = min(result.shape[1:3] for result in results)
        pick, results = once((pick, [centered(result, *size) for result in results]))
        return jax.lax.select_n(jnp.broadcast_to(pick, results[0].shape), *results)

    return options[0] if len(options) == 1 else chosen


def probability(augmentation: Augmentation, p: float) -> Augmentation:
    """Applies it to each sample with probability `p`."""
    if not 0 <= p <= 1:
        raise JaxgapError(f"A probability must be between 0 and 1, not {p}.")
    return augmentation if p == 1 else choice(augmentation, identity, weights=(p, 1 - p))


def parameters(name: str) -> dict[str, Any]:
    """What a registered augmentation takes after the key and the images, with the defaults."""
    listed = inspect.signature(registry.find("augmentation", name).load()).parameters
    return {key: parameter.default for key, parameter in list(listed.items())[2:]}


def _bound(step: recipes.Step, known: Mapping[str, Any]) -> Augmentation:
    if step.name == recipes.SELECTED:
        if known.get(step.name) is None or step.value is not None:
            raise JaxgapError("`selected` takes no value, and needs an agent's selector.")
        return probability(known[step.name], step.probability)
    own, bound = parameters(step.name), {}
    if "outside" in own:
        del own["outside"]
        bound["outside"] = known.get("outside")
        if bound["outside"] is None:
            raise JaxgapError(f"{step.name} needs outside=, such as procedural_images(126).")
    bound |= {key: known[name] for key in own if (name := f"{step.name}_{key}") in known}
    if step.value is not None:
        if not own:
            raise JaxgapError(f"{step.name} takes no value. Leave out :{step.value:g}.")
        key, default = next(iter(own.items()))
        kind = int if isinstance(default, int) else float
        bound[key] = values.number(f"The {key} of {step.name}", step.value, kind)
    function = registry.find("augmentation", step.name).load()
    return probability(functools.partial(function, **bound), step.probability)


def parse(recipe: str, **known: Any) -> Augmentation:
    """The augmentation that a text such as `shift:8+cutout|overlay@0.5` describes.

    `known` may hold `outside`, and arguments as `NAME_ARGUMENT`, such as `shift_pad`.
    """
    links = recipes.parse(recipe)
    return chain(*(choice(*(_bound(step, known) for step in link)) for link in links))
