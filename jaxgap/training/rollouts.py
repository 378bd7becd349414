"""On-policy training: replay holds one rollout, which is gone through a few times and dropped."""

from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.agents import advantages
from jaxgap.agents.batch import Batch, Targets
from jaxgap.agents.due import Due
from jaxgap.core.runtime import program, stream
from jaxgap.core.settings import Settings
from jaxgap.envs import AnyEnv
from jaxgap.nets.parts import masked_mean
from jaxgap.training import replay as replays
from jaxgap.training.collector import CollectorState, Tally
from jaxgap.training.replay import Replay, Window
from jaxgap.training.trainer import Trainer, TrainState


class Lesson(NamedTuple):
    """A rollout's steps, earliest first. `obs` is there if a method has changed them."""

    targets: Targets
    valid: jax.Array
    obs: jax.Array | None = None


def trainer_class(agent: Any) -> type[Trainer]:
    return RolloutTrainer if agent.on_policy else Trainer


class RolloutTrainer(Trainer):
    keeps_all = False

    def __init__(self, agent: Any, env: AnyEnv):
        super().__init__(agent, env)
        self._finish, self._plan = program(self._finished), program(self._planned)
        self._step = program(self._minibatch_step, donate_argnums=0, static_argnums=6)
        self._gather = program(self._batch)

    @staticmethod
    def capacity(settings: Settings) -> int:
        return settings.rollout_steps + settings.frame_stack

    def round(self, state: TrainState, helper: Executor) -> tuple[TrainState, Tally]:
        found = self.collector.advance(state.collector, self.acting(state.learner), False)
        state, tally = self.stored(state, *found)
        if (int(state.replay.added) - 1) % self.settings.rollout_steps == 0:
            state = self.learn(state, state.counters.updates + self.agent.updates_per_rollout)
        return state, tally

    def learn(self, state: TrainState, due: int) -> TrainState:
        """Goes through the newest rollout, once for each that is needed to reach `due` updates."""
        agent, replay = self.agent, state.replay
        for first in range(state.counters.updates, due, agent.updates_per_rollout):
            key = jax.random.fold_in(stream(self._key, "rollout"), first)
            learner, lesson = self._finish(state.learner, replay, state.collector)
            if agent.method.transform is not None:
                whole = self._gather(replay, lesson, np.arange(len(lesson.valid)))
                number = first // agent.updates_per_rollout
                changed = agent.method.transform(stream(key, "own"), whole, agent, learner, number)
                lesson = Lesson(changed.targets, lesson.valid, changed.obs)
            (lesson, plan), totals = self._plan(key, lesson), state.totals
            for number, chosen in enumerate(np.asarray(plan), start=first):
                learner, metrics = self._step(
                    learner, replay, lesson, self._inputs, chosen, number, agent.due(number)
                )
                totals = self.counted(totals, metrics)
            state = state._replace(learner=learner, totals=totals)
        return state._replace(counters=state.counters._replace(updates=due))

    def _finished(self, learner: Any, replay: Replay, now: CollectorState) -> tuple[Any, Lesson]:
        steps, policy = (
            self.settings.rollout_steps,
            self.agent.policy(learner.params, training=True),
        )
        at = (replay.added - steps + jnp.arange(steps)) % len(replay.rows.t)
        rows = jax.tree.map(lambda ring: ring[at], replay.rows)
        noise = jnp.zeros_like(rows.action[0])
        last = policy.notes(jax.vmap(policy.step)(now.carry, now.obs, noise)[0])
        value = jnp.concatenate([rows.notes[..., 1], last[None, :, 1]])
        rollout = advantages.Rollout(
            rows.notes[..., 0], value, rows.reward, rows.terminated, rows.t > 0
        )
        learner, targets = self.agent.finish(learner, rollout)
        return learner, jax.tree.map(jnp.ravel, Lesson(targets, rollout.valid))

    def _planned(self, key: jax.Array, lesson: Lesson) -> tuple[Lesson, jax.Array]:
        """Standardises the advantages, and draws the first step of each minibatch's windows.

        Among single steps, random ones take the place of those that only reset.
        """
        s, (size, span), valid = self.settings, self.agent.minibatch, lesson.valid
        starts = np.arange(len(valid)).reshape(-1, s.num_envs)[::span].ravel()
        usable = jnp.ones(len(starts), bool) if self.agent.method.recurrent else valid

        def epoch(key: jax.Array) -> jax.Array:
            order = jnp.argsort(jax.random.uniform(key, usable.shape) + 2 * ~usable)
            return jnp.asarray(starts)[order[np.arange(len(order)) % jnp.maximum(usable.sum(), 1)]]

        advantage = advantages.standardized(lesson.targets.advantage, valid)
        lesson = lesson._replace(targets=lesson.targets._replace(advantage=advantage))
        return lesson, jax.vmap(epoch)(jax.random.split(key, s.epochs)).reshape(-1, size)

    def _batch(self, replay: Replay, lesson: Lesson, chosen: jax.Array) -> Batch:
        s, span = self.settings, self.agent.minibatch[1]
        steps = chosen[:, None] + s.num_envs * jnp.arange(span)
        row, env = replay.added - s.rollout_steps + steps // s.num_envs, steps[:, :1] % s.num_envs
        first = Window(row[:, :1], env, jnp.ones(env.shape, bool))
        batch = replays.transitions(replay, first, s.frame_stack, s.discount)._replace(
            targets=jax.tree.map(lambda x: x[steps.ravel()], lesson.targets),
            score=masked_mean(lesson.targets.returns, lesson.valid),
        )
        if lesson.obs is not None:
            return batch._replace(obs=lesson.obs[chosen])
        if not self.agent.method.recurrent:
            return batch
        window = Window(row, env, lesson.valid[steps])
        before = jax.tree.map(lambda x: replays.read(x, row[:, 0] - 1, env[:, 0]), replay.rows)
        start = jnp.where(before.t[:, None] > 0, before.notes[:, 2:], 0), before.action
        windows = replays.sequences(replay, window, s.frame_stack, s.discount)
        return batch._replace(sequences=windows._replace(start=start))

    def _minibatch_step(
        self,
        learner: Any,
        replay: Replay,
        lesson: Lesson,
        inputs: Any,
        chosen: jax.Array,
        number: Any,
        due: Due,
    ) -> Any:
        key, supplies = jax.random.fold_in(inputs[0], number), inputs[1]
        batch = self.supplemented(self._batch(replay, lesson, chosen), replay, key)
        return self.agent.update(
            learner, batch._replace(**supplies), stream(key, "step"), number, due
        )
