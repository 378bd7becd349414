"""Times the ray caster beside dm_control and MuJoCo Warp, turn by turn in one process.

`steps` and `warp` need OpenGL (OSMesa or MUJOCO_GL=egl), and `warp` also the `peers` extra.
To leave AVX-512 unused, set XLA_FLAGS=--xla_cpu_max_isa=AVX2.
"""

import functools
import os
import sys

import jax
import numpy as np
from absl import app, flags

import jaxgap
from experiments import peer, warp_renderer
from experiments.common import print_table
from jaxgap.core.runtime import cache_programs_on_disk, reuse_freed_memory
from jaxgap.core.timing import clock
from jaxgap.envs import batched
from jaxgap.envs.state import State
from jaxgap.study import workloads
from jaxgap.study.bench import machine

_PARTS = flags.DEFINE_list("parts", ["steps", "warp"], "What to time, of steps, warp and frames.")
_TASK = flags.DEFINE_string("task", "walker-walk", "The task of `steps` and `warp`.")
_ENVIRONMENTS = flags.DEFINE_integer("environments", 64, "Stepped or drawn together.")
_SECONDS = flags.DEFINE_float("seconds", 5.0, "The least time spent on each table.")
_SHIFTS = "clean", "synth_video_hard"
_SIZES = 48, 64, 84
_STEPS = 10


def _starts(env: jaxgap.Env) -> State:
    keys = jax.random.split(jax.random.key(0), _ENVIRONMENTS.value)
    return batched.init(env, batched.sample_noise(env, keys, np.full(len(keys), -1)).init)


def _actions(env: jaxgap.Env, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(-1, 1, (_ENVIRONMENTS.value, env.action_size)).astype(np.float32)


def _states(env: jaxgap.Env) -> State:
    """A few uniform actions into their episodes."""
    states, rng = _starts(env), np.random.default_rng(0)
    for _ in range(_STEPS):
        states, _, _ = batched.step(env, states, _actions(env, rng), None)
    return states


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _pixel_step(env: jaxgap.Env, state: State, action: jax.Array) -> tuple[State, jax.Array]:
    state, _ = env.step(state, action)
    return state, env.render(state)


def _plain_steps(env: jaxgap.Env) -> workloads.Workload:
    """`workloads.steps` as a user writes it, under `jax.jit` with no compiler options."""
    states = starts = _starts(env)
    rng = np.random.default_rng(0)

    def run() -> None:
        nonlocal states
        if np.asarray(states.t)[0] + _STEPS > env.episode_steps:
            states = starts
        for _ in range(_STEPS):
            states, frames = _pixel_step(env, states, _actions(env, rng))
        frames.block_until_ready()

    return workloads.Workload(run, _STEPS * _ENVIRONMENTS.value, "")


def steps() -> None:
    env, real, rng = jaxgap.make(_TASK.value), peer.load(_TASK.value), np.random.default_rng(0)

    def theirs() -> None:
        for _ in range(_STEPS):
            action = rng.uniform(-1, 1, env.action_size)
            for _ in range(env.action_repeat):
                real.step(action)
            real.physics.render(env.image_size, env.image_size, 0)

    ours = {}
    for name in _SHIFTS:
        ours[f"{name}, as in training"] = workloads.steps(env.with_shift(name), _ENVIRONMENTS.value)
        ours[f"{name}, under a plain `jax.jit`"] = _plain_steps(env.with_shift(name))
    *took, other = clock([*(work.run for work in ours.values()), theirs], _SECONDS.value, 5)
    rates = [work.units / own.median for work, own in zip(ours.values(), took, strict=True)]
    base = _STEPS / other.median
    print_table(
        ["Pixel steps a second", "jaxgap", "dm_control, clean", "Ratio"],
        [
            [name, f"{rate:,.0f}", f"{base:.1f}", f"{rate / base:.1f}"]
            for name, rate in zip(ours, rates, strict=True)
        ],
    )


def warp() -> None:
    if not warp_renderer.AVAILABLE:
        print("MuJoCo Warp is not timed. Run pip install 'mujoco-mjx[warp]'.\n")
        return
    env = jaxgap.make(_TASK.value)
    states, model, size = _states(env), env.world.model, env.image_size
    plain = jax.jit(jax.vmap(jaxgap.Env.render, (None, 0)))
    draws = {
        "jaxgap, as in training": lambda: np.asarray(batched.render(env, states)),
        "jaxgap, under a plain `jax.jit`": lambda: np.asarray(plain(env, states)),
    }
    for name, mode in warp_renderer.MODES.items():
        draws[f"MuJoCo Warp: {name}"] = warp_renderer.drawing(model, states.qpos, size, mode)
    took, physics, opengl = (
        clock(list(draws.values()), _SECONDS.value),
        peer.load(env.task).physics,
        [],
    )
    for qpos in np.asarray(states.qpos):
        physics.data.qpos[:] = qpos
        physics.forward()
        opengl.append(physics.render(size, size, 0))
    print_table(
        [f"A frame of {size} pixels", "ms", "PSNR against OpenGL"],
        [
            [name, f"{1e3 * own.median / len(opengl):.2f}", f"{peer.psnr(draw(), opengl):.1f}"]
            for (name, draw), own in zip(draws.items(), took, strict=True)
        ],
    )


def frames() -> None:
    def draw(env: jaxgap.Env, states: State) -> None:
        batched.render(env, states).block_until_ready()

    rows = []
    for task in peer.DOMAINS[:4]:
        works, states = [], _states(jaxgap.make(task))
        for name in _SHIFTS:
            envs = (jaxgap.make(task, size).with_shift(name) for size in _SIZES)
            works += [functools.partial(draw, jax.device_put(env), states) for env in envs]
        took = clock(works, _SECONDS.value / 4)
        rows.append([task, *(f"{1e3 * t.median / _ENVIRONMENTS.value:.3f}" for t in took)])
    print_table(["A frame, ms", *(f"{name}, {size}" for name in _SHIFTS for size in _SIZES)], rows)


def main(argv: list[str]) -> None:
    parts = {part.__name__: part for part in (steps, warp, frames)}
    if unknown := set(_PARTS.value) - set(parts):
        sys.exit(f"Unknown part {unknown.pop()!r}. Choose from: {', '.join(parts)}.")
    cache_programs_on_disk()
    reuse_freed_memory()
    print(f"{_TASK.value} on {machine()}", os.environ.get("XLA_FLAGS", ""), end="\n\n")
    for part in _PARTS.value:
        parts[part]()


if __name__ == "__main__":
    app.run(main)
