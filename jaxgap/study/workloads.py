"""The pieces of work that `jaxgap bench` times. Each runs the programs that the commands run."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgap import envs
from jaxgap.agents import build, outside
from jaxgap.agents.context import Context
from jaxgap.core.policy import UniformPolicy
from jaxgap.core.runtime import on_cpu, program
from jaxgap.core.settings import Settings
from jaxgap.envs import Env, Game, batched
from jaxgap.measure import evaluate, games, play
from jaxgap.measure.pairs import Setup
from jaxgap.training.rollouts import trainer_class
from jaxgap.training.trainer import Trainer, TrainState

_STEPS = 10


class Workload(NamedTuple):
    """`run` does some `units` of work, and waits for them. `size` describes one unit."""

    run: Callable[[], Any]
    units: int
    size: str


def _warm_trainer(settings: Settings, brief: bool = False) -> tuple[Trainer, TrainState]:
    """A trainer after a short warm-up, or PPO's first rollout. If `brief`, it stores little."""
    env, count = envs.from_settings(settings), settings.num_envs
    if not (agent := build.from_settings(settings, env.action_size)).on_policy:
        stored = 500 * count if brief else settings.replay_steps
        settings = dataclasses.replace(
            settings, warmup_steps=10 * count, warmup_updates=0, replay_steps=stored
        )
    elif brief:
        size, span = agent.minibatch
        steps = span * size // math.gcd(size, count)
        settings = dataclasses.replace(settings, rollout_steps=max(steps, 2))
    agent = build.for_training(settings, env.action_size)
    if agent.imitates:  # Its labels' values do not change its times.
        agent = dataclasses.replace(agent, teacher=UniformPolicy())
    trainer = trainer_class(agent)(agent, env)
    state = trainer.start()
    for _ in range(settings.rollout_steps if agent.on_policy else 10):
        policy, explore = trainer.acting(state.learner), agent.explores(0)
        state, _ = trainer.stored(
            state, *trainer.collector.advance(state.collector, policy, explore)
        )
    return trainer, state


def _batch(settings: Settings) -> str:
    return f"batch {settings.batch_size}, {settings.image_size} px"


def updates(settings: Settings) -> Workload:
    """Whole cycles of updates, with sampling and augmentation."""
    trainer, state = _warm_trainer(settings, brief=True)
    brisk = not on_cpu() or settings.state_size or trainer.agent.imitates
    count = math.lcm(settings.actor_every, settings.auxiliary_every) * (50 if brisk else 1)
    count = trainer.agent.updates_per_rollout if trainer.agent.on_policy else count

    def run() -> None:
        nonlocal state
        state = trainer.learn(state, state.counters.updates + count)
        jax.block_until_ready(state.learner)

    return Workload(run, count, _batch(settings))


def training(settings: Settings) -> Workload:
    """Frames of training after the warm-up, beside a replay as large as the whole budget's."""
    trainer, state = _warm_trainer(settings)
    rounds = settings.rollout_steps if trainer.agent.on_policy else 2 if on_cpu() else 100

    def run() -> None:
        nonlocal state
        with ThreadPoolExecutor(1) as helper:
            for _ in range(rounds):
                state, _ = trainer.round(state, helper)
        jax.block_until_ready(state)

    replay = sum(x.nbytes for x in jax.tree.leaves(state.replay)) / 1e9
    size = f"{settings.num_envs} environments, lag {settings.policy_lag}, replay {replay:.2f} GB"
    return Workload(run, rounds * settings.num_envs * settings.action_repeat, size)


def steps(env: Env, count: int) -> Workload:
    """Agent steps of `count` environments under uniform actions, each with its frame."""
    noise, _ = next(play.noise_batches(env, play.evaluation_keys(0, count), count))
    env, rng = jax.device_put(env.holding(noise)), np.random.default_rng(0)
    state = start = batched.init(env, noise.init)
    length, t = min(_STEPS, env.episode_steps), 0

    def run() -> None:
        nonlocal state, t
        if t + length > env.episode_steps:
            state, t = start, 0
        for _ in range(length):
            action: Any = rng.uniform(-1, 1, (count, env.action_size)).astype(np.float32)
            state, _, _ = batched.step(env, state, action, noise.steps[:, t])
            frames, t = batched.render(env, state), t + 1
        frames.block_until_ready()

    return Workload(run, length * count, f"{count} environments, {env.image_size} px")


def game_steps(game: Game, count: int) -> Workload:
    """The same for a game: its engine's bare rate, and that of any shift."""
    keys, rng = play.evaluation_keys(0, count), np.random.default_rng(0)
    (engine := game.open(keys)).reset()

    def run() -> None:
        for t in range(_STEPS):
            step = engine.step(game.controls(rng.uniform(-1, 1, (count, game.action_size))))
            frames = game.finish(keys, step.frame, np.full(count, t, np.int32))
        jax.block_until_ready(frames)

    return Workload(run, _STEPS * count, f"{count} environments, {game.image_size} px")


def augmenting(settings: Settings) -> Workload:
    """The `augmentation` of one batch of uint8 stacks."""
    side = settings.image_size
    shape = settings.batch_size, side, side, settings.channels * settings.frame_stack
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    inputs = jax.device_put((jax.random.key(0), images, outside.pool(settings)))
    nothing: Any = None
    augment = program(lambda k, x, pool: Context(settings, nothing, {}, {}, pool).weak(k, x))
    return Workload(lambda: augment(*inputs).block_until_ready(), 1, _batch(settings))


def evaluation(settings: Settings, env: Env, tests: Sequence[Env]) -> Workload:
    """Returns, gaps and deviations of an untrained policy, clean and under each of `tests`."""
    agent = build.for_training(settings, env.action_size)
    setup = Setup(
        agent.policy(program(agent.init)(jax.random.key(0)).params), env, settings.episodes
    )
    shifts = sum(test.shift.name != "clean" for test in tests)
    size = f"{settings.episodes} episodes, clean and {shifts} shifted, {env.image_size} px"
    measure: Any = games.evaluate if isinstance(env, Game) else evaluate.evaluate
    return Workload(lambda: measure(setup, tests), 1, size)
