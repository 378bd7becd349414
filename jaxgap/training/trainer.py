"""One round of training: a step of every environment, and the updates that are due."""

import functools
import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.agents import teachers
from jaxgap.agents.batch import Batch
from jaxgap.agents.due import Due
from jaxgap.agents.store import fingerprint
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import program, stream
from jaxgap.core.settings import Settings
from jaxgap.envs import AnyEnv, Game
from jaxgap.training import replay as replays
from jaxgap.training.collector import Collector, CollectorState, Tally
from jaxgap.training.game_collector import GameCollector
from jaxgap.training.replay import Replay, Row
from jaxgap.training.student_collector import StudentCollector


class Counters(NamedTuple):
    agent_steps: int = 0
    updates: int = 0
    episodes: int = 0
    broken: int = 0


class Totals(NamedTuple):
    """Sums and counts of the learner's metrics since they were last logged."""

    sums: dict[str, jax.Array]
    counts: dict[str, jax.Array]


class TrainState(NamedTuple):
    """Everything that changes. Nothing is in flight between two rounds."""

    learner: Any
    totals: Totals
    collector: CollectorState
    replay: Replay
    counters: Counters


def replay_rows(settings: Settings) -> int:
    """The replay's capacity. Without `replay_steps` it holds the whole budget."""
    if settings.replay_steps:
        return settings.replay_steps // settings.num_envs
    rounds = math.ceil(settings.agent_steps / settings.num_envs)
    resets = math.ceil(rounds * settings.action_repeat / settings.episode_frames)
    # The spare rows are for episodes that end early. If they run out, the replay grows.
    return rounds + resets + rounds // 100 + 16


def updates_due(settings: Settings, agent_steps: int) -> int:
    if agent_steps < settings.warmup_steps:
        return 0
    since = agent_steps - settings.warmup_steps
    return settings.warmup_updates + math.floor(since * settings.updates_per_step)


def _collector(agent: Any, env: AnyEnv, key: jax.Array) -> Collector | GameCollector:
    s: Settings = agent.settings
    if isinstance(env, Game):
        return GameCollector(env, key, s.num_envs, s.life_ends_returns)
    if not agent.imitates:
        return Collector(jax.device_put(env), key, s.num_envs)
    teacher = agent.teacher.replace(training=None)
    # A pytree's structure holds its static fields, such as a task's model or a Python policy.
    arrays, structure = jax.tree.flatten((teacher, env))
    return StudentCollector(
        jax.device_put(env),
        key,
        s.num_envs,
        teacher=jax.device_put(teacher),
        teacher_env=teachers.environment(teacher, s),
        teacher_noise=s.teacher_noise,
        student_noise=s.student_noise,
        identity=(structure, fingerprint(arrays), s.seed, s.num_envs, s.teacher_noise),
    )


class Trainer:
    """The compiled programs of one run. Its results depend on the settings alone, not on timing."""

    def __init__(self, agent: Any, env: AnyEnv):
        settings: Settings = agent.settings
        self.agent, self.settings, self._key = agent, settings, jax.random.key(settings.seed)
        self.collector = _collector(agent, env, stream(self._key, "train"))
        self._inputs = stream(self._key, "update"), jax.device_put(agent.supplies())
        self._learn = program(self._update, donate_argnums=(0, 1), static_argnums=6)
        self._count = program(_counted)
        self._add = program(self._added, donate_argnums=0)
        # A copy, because the updates that run beside the collector reuse their buffers.
        self._snapshot = program(lambda p: jax.tree.map(jnp.copy, agent.policy(p, training=True)))
        self._latest: tuple[Any, Any] = None, None

    @property
    def keeps_all(self) -> bool:
        return not self.settings.replay_steps

    @staticmethod
    def capacity(settings: Settings) -> int:
        return replay_rows(settings)

    def start(self, saved_rows: int = 0) -> TrainState:
        """The state before the first round, with room for a checkpoint of `saved_rows` rows."""
        learner = program(self.agent.init)(stream(self._key, "init"))
        collector, row = self.collector.start(self.acting(learner))
        capacity = max(self.capacity(self.settings), saved_rows * self.keeps_all)
        replay = self._add(replays.empty(row, capacity, self.agent.prioritized), row)
        return TrainState(learner, no_totals(), collector, replay, Counters())

    def policy(self, state: TrainState) -> Any:
        return self.agent.policy(jax.tree.map(jnp.copy, state.learner.params))

    def acting(self, learner: Any) -> Any:
        """The policy that collects."""
        if self._latest[0] is not learner:
            self._latest = learner, self._snapshot(learner.params)
        return self._latest[1]

    def round(self, state: TrainState, helper: Executor) -> tuple[TrainState, Tally]:
        """With a lag, `helper` collects with the policy from before this round's updates."""
        explore = self.agent.explores(state.counters.agent_steps)
        advance = functools.partial(self.collector.advance, state.collector, explore=explore)
        due = updates_due(self.settings, state.counters.agent_steps)
        if self.settings.policy_lag:
            collecting = helper.submit(advance, self.acting(state.learner))
            return self.stored(self.learn(state, due), *collecting.result())
        state = self.learn(state, due)
        return self.stored(state, *advance(self.acting(state.learner)))

    def stored(
        self, state: TrainState, collector: CollectorState, row: Row, tally: Tally
    ) -> tuple[TrainState, Tally]:
        """The state with what a step of the collector found."""
        before, replay = state.counters, state.replay
        counters = before._replace(
            agent_steps=before.agent_steps + tally.steps,
            episodes=before.episodes + len(tally.returns),
            broken=before.broken + tally.broken,
        )
        if counters.broken > 10 * self.settings.num_envs + counters.agent_steps // 200:
            raise JaxgapError(
                f"{counters.broken} simulations ended in NaN. Either the task is unstable, or the "
                "networks diverged; then lower learning_rate."
            )
        if self.keeps_all and int(replay.added) == (rows := len(replay.rows.t)):
            left = max(self.settings.agent_steps / counters.agent_steps - 1, 0)
            replay = replays.grown(replay, math.ceil(1.2 * left * rows) + 16)
        replay = self._add(replay, row)
        return state._replace(collector=collector, replay=replay, counters=counters), tally

    def learn(self, state: TrainState, due: int) -> TrainState:
        """Updates until `due` updates have been made in all."""
        s, learner, totals = self.settings, state.learner, state.totals
        replay, priority = state.replay._replace(priority=None), state.replay.priority
        for number in range(state.counters.updates, due):
            # As in DMC-GB, the whole burst after the warm-up counts as one agent step.
            step = s.warmup_steps + max(number + 1 - s.warmup_updates, 0)
            learner, priority, metrics = self._learn(
                learner, priority, replay, self._inputs, number, step, self.agent.due(step)
            )
            totals = self.counted(totals, metrics)
        return state._replace(
            learner=learner,
            totals=totals,
            replay=replay._replace(priority=priority),
            counters=state.counters._replace(updates=due),
        )

    def counted(self, totals: Totals, metrics: dict[str, jax.Array]) -> Totals:
        zeros = dict.fromkeys(metrics, np.float32(0))
        sums, counts = self._count(
            metrics, *({k: (zeros | own)[k] for k in zeros} for own in totals)
        )
        return Totals(totals.sums | sums, totals.counts | counts)

    def supplemented(self, batch: Batch, replay: Replay, key: jax.Array) -> Batch:
        """With the further observations and windows that the settings ask for."""
        s = self.settings
        if s.auxiliary_batch_size:
            sizes, own = (s.auxiliary_batch_size, s.frame_stack, 1), jax.random.split(key, 3)[2]
            batch = batch._replace(extra_obs=replays.sample(replay, own, *sizes, s.discount).obs)
        if s.sequence_batch_size and batch.sequences is None:
            sizes = s.sequence_batch_size, s.frame_stack, s.sequence_length
            own = stream(key, "windows")
            windows = replays.sample_sequences(replay, own, *sizes, s.discount, s.goal_steps)
            batch = batch._replace(sequences=windows)
        return batch

    def _added(self, replay: Replay, row: Row) -> Replay:
        clipped = jnp.clip(row.reward, -1, 1) if self.settings.clip_rewards else row.reward
        return replays.add(replay, row._replace(reward=clipped))

    def _update(
        self,
        learner: Any,
        priority: Any,
        replay: Replay,
        inputs: Any,
        number: Any,
        step: Any,
        due: Due,
    ) -> Any:
        s, (key, supplies), uniform = self.settings, inputs, replay
        replay, key = replay._replace(priority=priority), jax.random.fold_in(key, number)
        sample_key, update_key, _ = jax.random.split(key, 3)
        window = replays.sample_windows(replay, sample_key, s.batch_size, s.n_step, s.frame_stack)
        batch = replays.transitions(replay, window, s.frame_stack, s.discount)._replace(**supplies)
        batch = self.supplemented(batch, uniform, key)
        if due.selector:
            rows = math.ceil(s.selector_every / s.updates_per_step / s.num_envs)
            batch = batch._replace(score=replays.recent_reward(replay, rows) / s.action_repeat)
        learner, metrics = self.agent.update(learner, batch, update_key, step, due)
        if "priority" in metrics:
            priority = replays.reprioritized(replay, window, metrics.pop("priority"))
        return learner, priority, metrics


def _counted(metrics: Any, sums: Any, counts: Any) -> tuple[Any, Any]:
    return (
        {k: sums[k] + jnp.where(jnp.isnan(v), 0.0, v) for k, v in metrics.items()},
        {k: counts[k] + ~jnp.isnan(v) for k, v in metrics.items()},
    )


def no_totals() -> Totals:
    return Totals({}, {})
