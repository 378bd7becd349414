"""Jacobians at visited states, and their largest singular values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxgap.core import threads
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy
from jaxgap.core.runtime import program
from jaxgap.envs import Env, Noise, State
from jaxgap.envs.state import StepNoise
from jaxgap.measure.play import View, pixel_scale, stack_steps
from jaxgap.theory import Linearization

_POWER_STEPS = 20


def representation(policy: Policy, obs: jax.Array, noise: jax.Array) -> jax.Array:
    """φ: the last level of features. A policy without any is its own encoder."""
    return policy.features(obs) if policy.levels else action(policy, obs, noise)


def action(policy: Policy, obs: jax.Array, noise: jax.Array) -> jax.Array:
    return policy.step((), obs, noise)[1]


def as_floats(obs: Any) -> np.ndarray:
    return np.asarray(obs, np.result_type(obs, np.float32))


@program
def _step_jacobians(env: Env, state: State, taken: jax.Array, noise: StepNoise) -> jax.Array:
    """The next state vector and the reward, in the state vector and the action."""

    def step(inputs: jax.Array) -> jax.Array:
        vector, control = jnp.split(inputs, [len(state.vector)])
        following, reward = env.step(state.with_vector(vector), control, noise)
        return jnp.append(following.vector, reward)

    return jax.jacfwd(step)(jnp.concatenate([state.vector, taken]))


@functools.partial(program, static_argnums=2)
def _frame_jacobian(env: Env, state: State, observes: str) -> jax.Array:
    """An image in `qpos`, or a vector in the whole state, with those on the first axis."""
    if observes != "pixels":
        return jax.jacfwd(lambda x: env.observe(state.with_vector(x), observes))(state.vector).T
    slopes = jax.jacfwd(lambda qpos: env.render_smooth(state.replace(qpos=qpos)))(state.qpos)
    return jnp.moveaxis(slopes, -1, 0)


@program
def _policy_jacobians(
    policy: Policy, obs: jax.Array, noise: jax.Array, slopes: Sequence[jax.Array]
) -> Any:
    """φ and the action in each frame's state, (frames, state, outputs); the action in φ."""
    blank = [jnp.zeros_like(slope) for slope in slopes]
    tangents = [
        jnp.concatenate([*blank[:j], slope, *blank[j + 1 :]], -1) for j, slope in enumerate(slopes)
    ]

    def along(tangent: jax.Array) -> Any:
        return jax.jvp(
            lambda o: (representation(policy, o, noise), action(policy, o, noise)),
            (obs,),
            (tangent,),
        )[1]

    head = jax.jacrev(policy.head)(policy.features(obs)) if policy.levels else jnp.ones((1, 1))
    return *jax.vmap(jax.vmap(along))(jnp.stack(tangents)), head


def _norm(matrix: Any) -> float:
    matrix = np.asarray(matrix, np.float64).reshape(len(matrix), -1)
    return float(np.sqrt(max(np.linalg.eigvalsh(matrix @ matrix.T)[-1], 0.0)))


class Linearized(NamedTuple):
    """Jacobians at some steps of one episode, and each step's Jacobian norms by constant."""

    path: Linearization
    norms: dict[str, list[float]]


def linearize(
    env: Env, policy: Policy, run: View, noise: Noise, episode: int, steps: Sequence[int]
) -> Linearized:
    """Differentiates the clean closed loop at `steps` of a run whose frames `env` drew.

    The stacked state is newest first.
    """

    @functools.lru_cache(maxsize=32)
    def state_at(t: int) -> State:
        return jax.tree.map(lambda x: np.asarray(x)[episode], run.states[t])

    @functools.lru_cache(maxsize=32)
    def slopes_at(t: int) -> Any:
        return _frame_jacobian(env, state_at(t), policy.observes)

    size = run.before.shape[-1]
    scale, matrices, norms = pixel_scale(run.frames[0]), [], []
    for t in steps:
        threads.stop_if_abandoned()
        draw = noise.steps[episode, t]
        taken = run.actions[t, episode].astype(state_at(t).qpos.dtype)
        jacobian = np.asarray(_step_jacobians(env, state_at(t), taken, draw), np.float64)
        dynamics, reward = jacobian[:size], jacobian[size:]
        found = {
            "L_t1": dynamics[:, :size],
            "L_t2": dynamics[:, size:],
            "L_r1": reward[:, :size],
            "L_r2": reward[:, size:],
        }
        found["L_render"] = np.asarray(slopes_at(t)) / scale
        k = policy.frame_stack
        obs, slopes = as_floats(run.stack(t, k)[episode]), [slopes_at(i) for i in stack_steps(t, k)]
        in_state, feedback, found["L_pi1"] = jax.device_get(
            _policy_jacobians(policy, obs, draw.policy, slopes)
        )
        found |= {f"L_phi_{age}": block for age, block in enumerate(in_state[::-1])}
        found["L_phi"] = in_state.reshape(-1, in_state.shape[-1])
        # The action in the stacked state. Frames do not show qvel, so those columns are zero.
        gain = (
            np.pad(feedback[::-1], ((0, 0), (0, size - feedback.shape[1]), (0, 0)))
            .reshape(k * size, -1)
            .T
        )
        closed = jacobian[:, size:] @ gain
        closed[:, :size] += jacobian[:, :size]
        A = np.vstack([closed[:size], np.eye((k - 1) * size, k * size)])
        B = np.pad(dynamics[:, size:], ((0, (k - 1) * size), (0, 0)))
        matrices.append((A, B, closed[size], reward[0, size:]))
        norms.append({name: _norm(matrix) for name, matrix in found.items()})
    table = {name: [point[name] for point in norms] for name in norms[0]}
    frames = {np.asarray(run.frames[t])[episode].tobytes() for t in steps}
    if not max(table["L_render"]) and len(frames) > 1:
        raise JaxgapError(
            "The frames change, yet their Jacobian is zero. Give the world `pixel_steps`."
        )
    return Linearized(Linearization(*map(np.array, zip(*matrices, strict=True))), table)


@functools.partial(program, static_argnums=(0, 1))
def _power_step(
    fn: Any, in_parameters: bool, policy: Any, obs: jax.Array, noise: jax.Array, u: jax.Array
) -> Any:
    """J J^T u, normalised, and a lower estimate of |J|. J is never formed."""

    def of(x: Any) -> jax.Array:
        return fn(policy.replace(params=x), obs, noise) if in_parameters else fn(policy, x, noise)

    _, forward = jax.linearize(of, point := policy.params if in_parameters else obs)
    (v,) = jax.linear_transpose(forward, point)(u)
    w = forward(optax.tree.scale(1 / (optax.tree.norm(v) + 1e-30), v))
    norm = jnp.linalg.norm(w)
    return w / (norm + 1e-30), norm


def spectral_norm(
    fn: Callable[..., jax.Array], policy: Policy, obs: Any, noise: Any, in_parameters: bool = False
) -> float:
    """The norm of the Jacobian of `fn(policy, obs, noise)` in `obs` or `policy.params`."""
    obs = as_floats(obs)
    shape = jax.eval_shape(fn, policy, obs, noise)
    u = np.random.default_rng(0).normal(size=shape.shape).astype(shape.dtype)
    for _ in range(_POWER_STEPS):
        u, norm = _power_step(fn, in_parameters, policy, obs, noise, u)
    return float(norm)


@program
def _sensitivity(policy: Policy, obs: jax.Array, noise: jax.Array) -> jax.Array:
    return 255 * jnp.sqrt((jax.jacrev(action, 1)(policy, obs, noise) ** 2).sum((0, -1)))


def sensitivity_map(policy: Policy, obs: Any, noise: Any) -> np.ndarray:
    """Per pixel, the norm of the action's Jacobian in that pixel's values, taken in [0, 1]."""
    return np.asarray(_sensitivity(policy, as_floats(obs), noise))
