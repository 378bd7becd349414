"""One Adam step on some of the parameters. Several losses may train the same ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from flax import traverse_util

from jaxgap.agents.networks import Params


def flat(params: Params) -> dict[str, jax.Array]:
    return traverse_util.flatten_dict(params, sep=".")


def replaced(params: Params, changes: dict[str, jax.Array]) -> Params:
    """`params`, with the arrays that `changes` names by dotted path."""
    return dict(
        traverse_util.path_aware_map(
            lambda path, x: changes.get(".".join(map(str, path)), x), params
        )
    )


def adam(rate: float, weight_decay: float) -> optax.GradientTransformation:
    """Adam, or AdamW if there is a `weight_decay`."""
    return optax.adamw(rate, weight_decay=weight_decay) if weight_decay else optax.adam(rate)


class Descent(NamedTuple):
    """An optimiser, and the dotted paths of the parameters that it may move."""

    optimizer: optax.GradientTransformation
    trains: tuple[str, ...]

    def moved(self, params: Params) -> dict[str, jax.Array]:
        prefixes = tuple(f"{path}." for path in self.trains)
        return {path: x for path, x in flat(params).items() if f"{path}.".startswith(prefixes)}

    def without(self, path: str) -> "Descent":
        return self._replace(trains=tuple(own for own in self.trains if own != path))

    def init(self, params: Params) -> Any:
        return self.optimizer.init(self.moved(params))

    def step(
        self, loss: Callable[[Params], Any], params: Params, memory: Any
    ) -> tuple[Params, Any, Any]:
        """Returns the parameters, the optimiser's memory, and the second result of `loss`."""
        moved = self.moved(params)
        grads, extras = jax.grad(lambda own: loss(replaced(params, own)), has_aux=True)(moved)
        updates, memory = self.optimizer.update(grads, memory, moved)
        return (
            replaced(params, jax.tree.map(lambda x, change: x + change, moved, updates)),
            memory,
            extras,
        )
