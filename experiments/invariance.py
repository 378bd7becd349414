"""Optimality invariance (Eq. 8 and Figure 13 of Ma et al.): how Q, V and π move when augmented.

It reads each run's checkpoint, since a saved policy has no critic, and samples the run's replay.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags
from matplotlib.figure import Figure

from experiments import common
from jaxgap import augment
from jaxgap.agents import build
from jaxgap.agents.actor_critic import ActorCritic
from jaxgap.agents.batch import each_step
from jaxgap.agents.context import augmentation
from jaxgap.agents.recurrent import History
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import program
from jaxgap.core.settings import restore
from jaxgap.envs import from_settings
from jaxgap.report.cells import Cell
from jaxgap.training import replay
from jaxgap.training.checkpoints import Checkpoints
from jaxgap.training.trainer import Trainer

_DEFAULT = "identity,shift,cutout,intensity,color_jitter,random_conv,overlay,rotate"
_AUGMENTATIONS = flags.DEFINE_list("augmentations", _DEFAULT, "Names or recipes.")
_SAMPLES = flags.DEFINE_integer("samples", 512, "Windows drawn from each run's replay.", 2)
_PLUGINS = flags.DEFINE_multi_string("plugin", [], "A file of your own registrations.")
METRICS = {
    "q_error": "|Q(τo, a) − Q(o, a)|",
    "v_error": "|V(τo) − V(o)|",
    "action_shift": "|π(τo) − π(o)|",
}


def values(agent: Any, params: Any, obs: jax.Array, actions: jax.Array) -> tuple[jax.Array, ...]:
    """Q, V = Q(o, π(o)) and π at the last transition of each window. Q is the lower head's."""
    nets = agent.networks.with_running_statistics()
    if agent.method.recurrent:
        features = nets.beliefs(params, History(obs, actions)).state[:, -2]
    else:
        features = nets.encode(params, obs[:, -2])
    chosen = jnp.tanh(nets.act(params, features)[0])
    return *(nets.q(params, features, a).min(0) for a in (actions[:, -1], chosen)), chosen


def measure(folder: Path, settings: Any, recipes: list[str], samples: int) -> dict[str, Any]:
    """By recipe, each sample's `METRICS`, its `actions`, and its `plain` ones."""
    env = from_settings(settings)
    agent, checkpoints = build.from_settings(settings, env.action_size), Checkpoints(folder)
    if not isinstance(agent, ActorCritic):
        raise JaxgapError(f"{folder} was not trained by SAC or DDPG, whose Q(o, a) this measures.")
    common.need(range(checkpoints.rows()), f"checkpoint in {folder}")
    state, _ = checkpoints.newest(Trainer(agent, env).start(checkpoints.rows()))
    length = settings.sequence_length if agent.method.recurrent else 2
    keys, pool = (
        jax.random.split(jax.random.key(0)),
        augment.procedural_images(3 * settings.input_size // 2),
    )
    w = replay.sample_sequences(state.replay, keys[0], samples, settings.frame_stack, length, 1.0)

    def under(recipe: str) -> Any:
        def seen(params: Any, w: Any, pool: Any) -> Any:
            change = augmentation(settings, recipe, outside=pool)
            # Every augmentation but a crop starts from what the policy sees.
            obs = (
                w.obs
                if "crop" in recipe.lower()
                else augment.center_crop(w.obs, settings.input_size)
            )
            return values(agent, params, each_step(lambda x: change(keys[1], x), obs), w.action)

        return jax.device_get(program(seen)(state.learner.params, w, pool))

    (q, v, plain), found = under("identity"), {}
    for recipe in recipes:
        q_after, v_after, actions = under(recipe)
        errors = abs(q_after - q), abs(v_after - v), np.linalg.norm(actions - plain, axis=-1)
        found[recipe] = dict(zip(METRICS, errors, strict=True)) | {
            "actions": actions,
            "plain": plain,
        }
    return found


def _scatter(figure: Any, title: str, found: dict[str, Any]) -> None:
    for axes, (recipe, own) in zip(
        np.ravel(figure.subplots(1, len(found), sharex=True, sharey=True)),
        found.items(),
        strict=True,
    ):
        centre = own["plain"].mean(0)
        plane = np.linalg.svd(own["plain"] - centre, full_matrices=False)[2][:2]
        for name, color in (("plain", "0.6"), ("actions", "C1")):
            points = np.pad((own[name] - centre) @ plane.T, ((0, 0), (0, 2 - len(plane))))
            axes.scatter(*points.T, s=2, color=color)
        axes.set_title(recipe, fontsize=9)
    figure.suptitle(
        f"{title}: actions on two principal axes, plain (grey) and augmented", fontsize=10
    )


def draw(task: str, cells: list[Cell]) -> None:
    for plugin in _PLUGINS.value:
        registry.load_plugin(plugin)
    runs = {cell.record["path"]: cell for cell in cells if cell.record["kind"] == "run"}
    recipes, records, first_seeds = _AUGMENTATIONS.value, [], {}
    for path, cell in runs.items():
        if not (settings := restore(cell.record["settings"])).state_size:
            found = measure(Path(path), settings, recipes, _SAMPLES.value)
            first_seeds.setdefault(settings.agent, found)
            records += [
                {
                    "task": task,
                    "agent": settings.agent,
                    "seed": settings.seed,
                    "augmentation": recipe,
                }
                | {metric: float(own[metric].mean()) for metric in METRICS}
                | {"n": _SAMPLES.value}
                for recipe, own in found.items()
            ]
    common.need(records, "run of an agent that sees images")
    figure = Figure((max(10, 1.5 * len(recipes)), 3.5 + 2 * len(first_seeds)), layout="constrained")
    top, *rows = figure.subfigures(
        1 + len(first_seeds), height_ratios=[3.5, *[2] * len(first_seeds)]
    )
    by_agent = common.by(records, lambda record: record["agent"])
    for axes, (metric, label) in zip(top.subplots(1, 3, sharey=True), METRICS.items(), strict=True):
        for index, (agent, own) in enumerate(by_agent.items()):
            means = [np.mean([r[metric] for r in own if r["augmentation"] == x]) for x in recipes]
            height = 0.8 / len(by_agent)
            axes.barh(
                np.arange(len(recipes)) - 0.4 + (index + 0.5) * height, means, height, label=agent
            )
        axes.set_yticks(range(len(recipes)), recipes)
        axes.set(xlabel=f"mean {label}", ylim=(len(recipes) - 0.5, -0.5))
    axes.legend(title=task)
    for row, (agent, found) in zip(rows, first_seeds.items(), strict=True):
        _scatter(row, agent, found)
    common.save(f"invariance-{task}", figure, records)


if __name__ == "__main__":
    common.run(draw)
