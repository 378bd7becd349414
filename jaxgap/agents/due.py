"""Which parts of an update run at a step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.method import Method, Stage
from jaxgap.core.runtime import on_cpu
from jaxgap.core.settings import Settings


class Due(NamedTuple):
    """Python booleans if the step is a Python number, so that a program holds only its parts."""

    critic: Any
    actor: Any
    auxiliary: Any
    selector: Any
    first_stage: Any


def due(settings: Settings, method: Method, step: Any) -> Due:
    s, first, now = settings, False, Stage(learner=True, auxiliary=True)
    if s.stage_frames:
        first = s.agent_step(step) * s.action_repeat < s.stage_frames
        later = s.agent_step(step) * s.action_repeat >= s.stage_frames
        now = Stage(*(first & a | later & b for a, b in zip(*method.stages, strict=True)))
    return Due(
        now.learner,
        now.learner & (s.actor_every == 1 or step % s.actor_every == 0),
        method.auxiliary is not None
        and now.auxiliary & (s.auxiliary_every == 1 or step % s.auxiliary_every == 0),
        # The burst of updates after the warm-up shares one step, and has no new score.
        s.selects and now.learner & (step % s.selector_every == 0) & (step > s.warmup_steps),
        first,
    )


def when(flag: Any, move: Callable[[Any], tuple[Any, Any]], state: Any) -> tuple[Any, Any]:
    """`move(state)`, a state and metrics, if `flag` holds.

    Otherwise the state stays. Its metrics are then absent, or NaN if the flag is traced.
    """
    if isinstance(flag, bool):
        return move(state) if flag else (state, {})

    def skipped(metrics: Any) -> tuple[Any, Any]:
        return state, jax.tree.map(lambda x: jnp.full(x.shape, jnp.nan, x.dtype), metrics)

    if on_cpu():  # Inside a conditional, a convolution's gradient takes tens of times as long.
        moved = move(state)
        return jax.tree.map(lambda a, b: jnp.where(flag, a, b), moved, skipped(moved[1]))
    return jax.lax.cond(flag, move, lambda _: skipped(jax.eval_shape(move, state)[1]), state)
