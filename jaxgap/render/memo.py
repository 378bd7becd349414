"""Lets the frames of a batch share what they have in common, such as a fixed camera's scenery."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.core.runtime import on_cpu


class Memo[Result](NamedTuple):
    """A function's last result, and the bits of the inputs that gave it."""

    key: jax.Array
    result: Result


def _key(inputs: object) -> jax.Array:
    """It starts with a one, so that no key is that of a blank memo."""
    leaves = (leaf.astype(jnp.float32).view(jnp.int32).ravel() for leaf in jax.tree.leaves(inputs))
    return jnp.concatenate([jnp.ones(1, jnp.int32), *leaves])


def blank[Fixed, Inputs, Result](
    fn: Callable[[Fixed, Inputs], Result], fixed: Fixed, inputs: Inputs
) -> Memo[Result]:
    shapes = Memo(jax.eval_shape(_key, inputs), jax.eval_shape(fn, fixed, inputs))
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)


def recall[Fixed, Inputs, Result](
    memo: Memo[Result], fn: Callable[[Fixed, Inputs], Result], fixed: Fixed, inputs: Inputs
) -> Memo[Result]:
    """The memo of `fn(fixed, inputs)`, which is not called if `memo` has these `inputs`."""
    key = _key(inputs)
    if not on_cpu():
        return Memo(key, fn(fixed, inputs))
    known = (key == memo.key).all()
    return Memo(key, jax.lax.cond(known, lambda: memo.result, lambda: fn(fixed, inputs)))


def in_turn[Fixed, Inputs, Result, Memos](
    step: Callable[[Fixed, Inputs, Memos], tuple[Result, Memos]],
    fixed: Fixed,
    inputs: Inputs,
    memos: Memos,
) -> Result:
    """Calls `step`. On CPU its `vmap` is a loop, which hands the memos from each call to the next.

    One frame's samples then stay in cache, and its bits do not depend on the batch. Memos are not
    handed on where `fixed` differs between the calls.
    """
    if not on_cpu():
        return step(fixed, inputs, memos)[0]
    traced, _ = jax.closure_convert(step, fixed, inputs, memos)  # Or the loop traces it again.
    stepped = jax.custom_batching.custom_vmap(traced)

    @stepped.def_vmap
    def looped(size: int, batched: list[object], *arguments: object) -> tuple[object, object]:
        (leaves, structure), mapped = jax.tree.flatten(arguments), jax.tree.leaves(batched)
        shared = not any(jax.tree.leaves(batched[::2]))

        def one(memos: object, rows: dict[int, jax.Array]) -> tuple[object, object]:
            row = [rows.get(i, leaf) for i, leaf in enumerate(leaves)]
            fixed, inputs, own = jax.tree.unflatten(structure, row)
            result, newer = stepped(fixed, inputs, memos if shared else own)
            return newer if shared else memos, result

        rows = {i: leaf for i, leaf in enumerate(leaves) if mapped[i]}
        memos, results = jax.lax.scan(one, arguments[2], rows)
        return (results, memos), (jax.tree.map(lambda _: True, results), batched[2])

    return stepped(fixed, inputs, memos)[0]
