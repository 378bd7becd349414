"""A moving average of a policy's weights, which acts better than the latest ones.

It does what a falling learning rate does, without knowing the budget, so a run can be extended.
"""

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxgap.agents.networks import Params

_POLICY = ("encoder", "neck", "actor")
# It covers about the last eighth of the steps, up to this many.
_SHARE, _LONGEST = 1 / 8, 1000


def _of_policy(params: Params) -> Params:
    return {name: params[name] for name in _POLICY if name in params}


def begun(params: Params) -> Params:
    """`params`, with a copy of the policy's under `average`."""
    return params | {"average": jax.tree.map(jnp.copy, _of_policy(params))}


def moved(params: Params, steps: ArrayLike) -> Params:
    """`params`, with any average brought up to date after so many `steps` of the policy."""
    if "average" not in params:
        return params
    rate = 1 / jnp.clip(1 + _SHARE * steps, 1, _LONGEST)
    average = optax.incremental_update(_of_policy(params), params["average"], rate)
    return params | {"average": average}


def in_place(params: Params) -> Params:
    """`params`, with any average in place of the policy's latest weights."""
    return params | params.get("average", {})
