"""How closely jaxgap follows dm_control: the tables and the picture of docs/fidelity.md."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from absl import app, flags
from PIL import Image

import jaxgap
from experiments import peer
from jaxgap.core import pickles
from jaxgap.render import Effects
from jaxgap.report.images import side_by_side
from jaxgap.shifts.videos import chroma_key


def stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


class StepErrors(NamedTuple):
    """Per state: the largest error in the next state or the reward, and what the step involved."""

    error: np.ndarray
    reward: np.ndarray
    contacts: np.ndarray


def step_errors(task: str, physics: str, count: int = 300) -> StepErrors:
    env = jaxgap.make(task, action_repeat=1, physics=physics)
    states, actions, expected, contacts = [], [], [], []
    for reference, action in peer.visit(task, count):
        states.append(env.from_dm_control(reference.physics))
        actions.append(action)
        reward = reference.step(action).reward
        expected.append(np.append(reference.physics.get_state(), reward))
        contacts.append(reference.physics.data.ncon)
    after, rewards = jax.jit(jax.vmap(env.step))(stacked(states), np.array(actions))
    errors = np.abs(np.column_stack([after.vector, rewards]) - expected).max(axis=1)
    return StepErrors(errors, np.array(expected)[:, -1], np.array(contacts))


def jacobian_errors(task: str, count: int = 100) -> np.ndarray:
    """Per state, the relative error of one control step's Jacobian against MJX's own tangents.

    While friction holds finger's spinner still, MJX's tangents are wrong. There the reference is a
    central difference over a step a hundred times longer.
    """
    env, other = (jaxgap.make(task, action_repeat=1, physics=p) for p in ("native", "mjx"))
    visited = [(env.from_dm_control(e.physics), 0.99 * a) for e, a in peer.visit(task, count)]
    states, actions = stacked(visited)

    def jacobian(env: Any, state: Any, action: jax.Array) -> jax.Array:
        def step(inputs: jax.Array) -> jax.Array:
            size = len(state.vector)
            return env.step(state.with_vector(inputs[:size]), inputs[size:])[0].vector

        return jax.jacfwd(step)(jax.numpy.concatenate([state.vector, action]))

    ours, reference = (
        np.array(jax.jit(jax.vmap(jacobian, (None, 0, 0)))(e, states, actions))
        for e in (env, other)
    )
    if task.startswith("finger"):
        inputs = np.column_stack([states.vector, actions]).astype(np.float64)
        engine = env.world.engine
        stuck = np.abs(engine.simulate(inputs, {})[:, 5]) < 0.1
        reference[stuck] = engine.jacobian(inputs, {}, step=1e-6)[stuck, :6]
    return np.linalg.norm(ours - reference, axis=(1, 2)) / np.linalg.norm(reference, axis=(1, 2))


class Pictures(NamedTuple):
    states: Any
    opengl: np.ndarray
    supersampled: np.ndarray
    bodies: np.ndarray


def opengl_pictures(task: str, size: int, count: int = 20) -> Pictures:
    env, rows = jaxgap.make(task, size), []
    for reference, _ in peer.visit(task, count, stride=12):
        physics = reference.physics
        large = physics.render(4 * size, 4 * size, 0).reshape(size, 4, size, 4, 3).mean((1, 3))
        shots = physics.render(size, size, 0), large, peer.body_mask(physics, size)
        rows.append(Pictures(env.from_dm_control(physics), *shots))
    return stacked(rows)


def draw(task: str, size: int, states: Any, **switches: bool) -> np.ndarray:
    env = jaxgap.make(task, size, effects=Effects(**switches))
    return np.asarray(jax.jit(jax.vmap(jaxgap.Env.render, (None, 0)))(env, states))


def _states(env: jaxgap.Env, count: int) -> list[Any]:
    visited = enumerate(peer.visit(env.task, count, stride=12))
    return [
        env.from_dm_control(reference.physics, jax.random.key(i)) for i, (reference, _) in visited
    ]


def keying_scores(task: str, shift: str, count: int = 8) -> tuple[float, float]:
    """The share of mask pixels that agree with OpenGL's, and the kept pixels' overlap (IoU)."""
    env = jaxgap.make(task).with_shift(shift)
    green = dict.fromkeys(("rgb1", "rgb2", "markrgb"), (0.2, 0.8, 0.2))
    edits = {"skybox": green} | ({"grid": green} if shift.endswith("hard") else {})
    states = _states(env, count)
    theirs = np.array(
        [peer.keyed(peer.recolored(env.world.task.spec(), s, 84, **edits)) for s in states]
    )
    ours = np.array([chroma_key(env.world.draw(state, env.look(state))) for state in states])
    return np.mean(ours == theirs), (~ours & ~theirs).sum() / (~ours | ~theirs).sum()


def color_score(task: str, shift: str, assets: str | Path, count: int = 8) -> float:
    """PSNR under one of DMC-GB's colour sets, whose data folder is `assets`."""
    env = jaxgap.make(task).with_shift(shift, assets)
    entries = pickles.load(Path(assets) / f"{shift}.pt")
    ours, theirs = [], []
    for state in _states(env, count):
        entry = entries[int(env.shift.draws(state.shift)[0])]
        edits = {
            "grid": {"rgb1": entry["grid_rgb1"], "rgb2": entry["grid_rgb2"]},
            "skybox": {"rgb1": entry["skybox_rgb"]},
            "self": {"rgba": [*entry["self_rgb"], 1]},
        }
        ours.append(env.render(state))
        theirs.append(peer.recolored(env.world.task.spec(), state, 84, **edits))
    return peer.psnr(ours, np.array(theirs))


def _shift_table() -> None:
    print(
        "| Task | Easy video: agree | Kept IoU | Hard video: agree | Kept IoU | color_easy | "
        "color_hard |"
    )
    print("|---" * 7 + "|")
    for task in peer.DOMAINS:
        videos = [keying_scores(task, f"synth_video_{level}") for level in ("easy", "hard")]
        cells = [f"{agreement:.1%} | {overlap:.2f}" for agreement, overlap in videos]
        for shift in ("color_easy", "color_hard"):
            cells.append(f"{color_score(task, shift, _ASSETS.value):.1f}" if _ASSETS.value else "")
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


def _physics_table() -> None:
    print(
        "| Task | With contacts | With reward | C engine, largest | MJX, within 1e-2 "
        "|\n|---|---|---|---|---|"
    )
    for task in _TASKS.value or (*peer.TASKS, *peer.MORE_TASKS):
        native, mjx = (step_errors(task, physics) for physics in ("native", "mjx"))
        counts = f"{np.count_nonzero(native.contacts)} | {np.count_nonzero(native.reward)}"
        print(
            f"| {task} | {counts} | {native.error.max():.0e} | {np.mean(mjx.error <= 1e-2):.1%} |",
            flush=True,
        )


def _jacobian_table() -> None:
    print("| Task | Within 1% | Median error |\n|---|---|---|")
    for task in peer.DOMAINS:
        errors = jacobian_errors(task)
        print(f"| {task} | {np.mean(errors < 0.01):.0%} | {np.median(errors):.0e} |", flush=True)


def _pixel_table() -> None:
    print(
        "| Task | 32 px | 84 px | 200 px | Bodies | Bodies, supersampled OpenGL | No shadows | No "
        "reflection | No tendons |"
    )
    print("|---" * 9 + "|")
    columns = []
    for task in _TASKS.value or (*peer.DOMAINS, "reacher-hard", *peer.MORE_SCENES):
        shots = {size: opengl_pictures(task, size) for size in (32, 84, 200)}
        ours = {size: draw(task, size, shot.states) for size, shot in shots.items()}
        states, opengl, supersampled, bodies = shots[84]
        scores = [peer.psnr(ours[size], shot.opengl) for size, shot in shots.items()]
        scores += [peer.psnr(frames[bodies], opengl[bodies]) for frames in (ours[84], supersampled)]
        scores += [
            peer.psnr(draw(task, 84, states, **{off: False}), opengl)
            for off in ("shadows", "reflection", "tendons")
            if task in peer.TASKS
        ]
        print(f"| {task} | {' | '.join(f'{score:.1f}' for score in scores)} |", flush=True)
        error = np.clip(128 + 4 * (ours[84][2].astype(int) - opengl[2]), 0, 255).astype(np.uint8)
        columns.append(np.concatenate([opengl[2], ours[84][2], error]))
    if _PICTURE.value:
        Image.fromarray(side_by_side(columns[:6]).repeat(2, 0).repeat(2, 1)).save(_PICTURE.value)


_TABLES = {
    "physics": _physics_table,
    "jacobians": _jacobian_table,
    "pixels": _pixel_table,
    "shifts": _shift_table,
}
_ASSETS = flags.DEFINE_string("assets", None, "DMC-GB's data folder, for the colour columns.")
_WANTED = flags.DEFINE_list("tables", list(_TABLES), "Which tables to print.")
_TASKS = flags.DEFINE_list(
    "tasks", None, "The rows of the physics and pixel tables; by default all."
)
_PICTURE = flags.DEFINE_string(
    "picture", None, "A PNG file for OpenGL above jaxgap above their difference."
)


def main(argv: list[str]) -> None:
    for name in _WANTED.value:
        _TABLES[name]()
        print()


if __name__ == "__main__":
    app.run(main)
