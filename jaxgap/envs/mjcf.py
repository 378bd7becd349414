"""A task from an MJCF file and a reward function."""

import inspect
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.envs import scenery
from jaxgap.envs.probes import Probe, span
from jaxgap.envs.task import Start, Task, quietly

Starter = Callable[[mujoco.MjModel, np.random.Generator], Start]


def jittered(scale: float, normal_speeds: bool = False) -> Starter:
    """Starts within ±`scale` of the model's first keyframe or default pose, and of rest."""

    def start(model: mujoco.MjModel, rng: np.random.Generator) -> Start:
        pose = model.key_qpos[0] if model.nkey else model.qpos0
        qpos = pose + rng.uniform(-scale, scale, model.nq)
        mujoco.mj_normalizeQuat(model, qpos)
        draw = rng.normal(size=model.nv) if normal_speeds else rng.uniform(-1, 1, model.nv)
        return qpos, scale * draw, {}

    return start


def _probes(model: mujoco.MjModel, text: str) -> list[Probe]:
    field, _, name = text.removeprefix("before:").partition(":")
    count = len(span(model, field, name))
    return [Probe(field, name, i, text.startswith("before:")) for i in range(count)]


def _by_name(
    function: Callable[..., Any], role: str, places: Mapping[str, slice], dtype: Any
) -> Callable[[jax.Array], jax.Array]:
    """`function` of the flat probe values. It gets those of `places` that it names."""
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if name not in places and parameter.default is parameter.empty:
            raise unknown(f"argument of {role}", name, places)

    def flat(inputs: jax.Array) -> jax.Array:
        given = {name: inputs[place] for name, place in places.items() if name in parameters}
        if (value := jnp.asarray(function(**given))).size != 1:
            raise JaxgapError(f"{role} must give one number, not an array of shape {value.shape}.")
        return value.reshape(()).astype(dtype or inputs.dtype)

    try:
        jax.eval_shape(flat, jnp.zeros(max((place.stop for place in places.values()), default=0)))
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError):
        raise JaxgapError(
            f"JAX cannot trace {role}. Write it in jax.numpy, with jnp.where in place of if."
        ) from None
    return flat


@quietly()
def described(
    spec: Callable[[], mujoco.MjSpec],
    reads: Mapping[str, str],
    reward: Callable[..., Any],
    ends: Callable[..., Any] | None = None,
    **options: Any,
) -> Task:
    """A `Task` whose `reward` and `ends` take what they read by name."""
    model, probes, places = spec().compile(), list[Probe](), {}
    if not model.nu or not reads:
        raise JaxgapError("A task needs at least one actuator, and a reward that reads something.")
    for name, text in reads.items():
        own = _probes(model, text)
        places[name] = slice(len(probes), len(probes) + len(own))
        probes += own
    defaults: dict[str, Any] = {"start": jittered(0.01), "action_repeat": 1}
    defaults["reward_range"] = -math.inf, math.inf
    return Task(
        spec=spec,
        probes=tuple(probes),
        reward=_by_name(reward, "reward", places, None),
        ends=ends and _by_name(ends, "ends", places, bool),
        **defaults | options,
    )


def mjcf_task(
    file: str | Path,
    reads: Mapping[str, str],
    reward: Callable[..., Any],
    ends: Callable[..., Any] | None = None,
    **options: Any,
) -> Task:
    """A task to register, from an MJCF file.

    Args:
      file: the model. A sky, floor texture, body colour or camera that it lacks is added.
      reads: for each argument of `reward` and `ends`, what it is: `FIELD` or `FIELD:NAME` of
        `MjData`, such as `site_xpos:tip`. With `before:` in front, it is read before the frame.
      reward: one frame's reward, in `jax.numpy`.
      ends: whether the episode terminates with this frame.
      **options: further fields of `Task`, such as `start`, `substeps` and `reward_range`.
    """
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise JaxgapError(f"{file} does not exist. Give the path of an MJCF file.")

    def spec() -> mujoco.MjSpec:
        try:
            (found := mujoco.MjSpec.from_file(str(path))).copy().compile()
        except ValueError as error:
            raise JaxgapError(
                f"MuJoCo cannot load {file}: {' '.join(str(error).split())}"
            ) from None
        return scenery.furnish(found)

    return described(spec, reads, reward, ends, **options)
