"""How closely this machine's GPU agrees with its CPU.

The same frames, actions and rewards are computed here and in a second process that sees no GPU.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

import jaxgap
from experiments.common import print_table
from jaxgap.envs import batched
from jaxgap.measure import play
from jaxgap.study.bench import machine

_TASKS = flags.DEFINE_list(
    "tasks", ["walker-walk", "cartpole-swingup", "ball_in_cup-catch", "finger-spin"], "The tasks."
)
_POLICY = flags.DEFINE_string("policy", "drq-walker", "A stored policy that observes pixels.")
_SAVE = flags.DEFINE_string("save", None, "Only write this device's arrays, to this file.")
_SHIFTS = "clean", "synth_color_hard", "synth_video_hard"
_EPISODES = 8


def _task_arrays(task: str) -> dict[str, np.ndarray]:
    """Rewards and frames after one random action from each episode's start."""
    clean, rng = jaxgap.make(task), np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (_EPISODES, clean.action_size)).astype(np.float32)
    found = {}
    for shift in _SHIFTS:
        env = clean.with_shift(shift)
        noise, _ = next(play.noise_batches(env, play.evaluation_keys(0, _EPISODES), _EPISODES))
        env = env.holding(noise)
        start = batched.init(env, noise.init)
        states, rewards, _ = batched.step(env, start, actions, noise.steps[:, 0])
        found[f"{task}, frames under {shift}"] = np.asarray(batched.render(env, states))
    return found | {f"{task}, rewards": np.asarray(rewards)}


def _policy_arrays(name: str) -> dict[str, np.ndarray]:
    """A policy's actions on random images, which are the same on every device."""
    policy, rng = jaxgap.load_policy(name), np.random.default_rng(0)
    env = jaxgap.make(policy.task, policy.image_size)
    noise, _ = next(play.noise_batches(env, play.evaluation_keys(0, _EPISODES), _EPISODES))
    shape = _EPISODES, policy.image_size, policy.image_size, 3 * policy.frame_stack
    images = rng.integers(0, 256, shape, np.uint8)
    carry = play.begin(policy, noise.policy_key)
    _, actions, _ = play.act(policy, carry, images, noise.steps.policy[:, 0])
    return {f"{name}, actions": np.asarray(actions)}


def arrays() -> dict[str, np.ndarray]:
    found = _policy_arrays(_POLICY.value)
    for task in _TASKS.value:
        found |= _task_arrays(task)
    return found


def difference(ours: np.ndarray, theirs: np.ndarray) -> tuple[str, str]:
    """The largest difference, and for frames the share of values more than one level apart."""
    apart = np.abs(ours.astype(np.float64) - theirs)
    return f"{apart.max():.2g}", f"{(apart > 1).mean():.3%}" if ours.dtype == np.uint8 else ""


def main(argv: list[str]) -> None:
    if _SAVE.value:
        np.savez(_SAVE.value, allow_pickle=False, **arrays())
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "cpu.npz")
        command = [sys.executable, "-m", "experiments.agreement", *sys.argv[1:], f"--save={path}"]
        with subprocess.Popen(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}):
            ours = arrays()
        with np.load(path) as theirs:
            rows = [(name, *difference(array, theirs[name])) for name, array in ours.items()]
    print(machine())
    print_table(("Against the CPU", "Largest difference", "Over one level"), rows)


if __name__ == "__main__":
    app.run(main)
