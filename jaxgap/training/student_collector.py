"""A student's experience: first its teacher's episodes, then its own, all labelled (DAgger)."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.policy import Policy, first_stack, push_frame
from jaxgap.core.runtime import stream
from jaxgap.envs import Env, State, batched
from jaxgap.envs.state import StepNoise
from jaxgap.training.collector import Collector, CollectorState, Step, choose, episode_key
from jaxgap.training.replay import Row

_SHARED_BYTES = 2**30
# The share of its episodes that each environment plays, in turn. Getting up, swinging up and
# catching are the hard part of a task, and take only its first steps.
_LENGTHS = 1, 1 / 4, 1 / 8, 1 / 8
_SHORTEST = 24  # Agent steps.


class Teaching(NamedTuple):
    """The carry of one environment.

    Attributes:
      obs: what the teacher last observed.
      carry: the teacher's own.
      notes: the teacher's action there, followed by the sensors.
      own: whether the student has taken every action of this episode.
      rounds: how many steps the collector has taken.
    """

    obs: jax.Array
    carry: chex.ArrayTree
    notes: jax.Array
    own: jax.Array
    rounds: jax.Array


@batched.over_batch
def _label(
    shared: tuple[Env, jax.Array, Policy, bool],
    index: jax.Array,
    now: CollectorState,
    frame: jax.Array,
) -> Teaching:
    env, key, teacher, explore = shared
    key, before, begins = episode_key(key, index, now.episode), now.carry, now.state.t == 0
    obs, carry = choose(
        begins,
        (first_stack(frame, teacher.frame_stack), teacher.init(stream(key, "teacher"))),
        (push_frame(before.obs, frame), before.carry),
    )
    carry, action = teacher.step(carry, obs, env.sample_step(key, now.state.t).policy)
    notes = jnp.concatenate([jnp.clip(action, -1, 1), env.world.sensors(now.state)])
    own = (begins | before.own) & jnp.logical_not(explore)
    return Teaching(obs, carry, notes, own, before.rounds + 1)


@batched.over_batch
def _act(
    shared: tuple[Env, jax.Array, Policy | None, float], index: jax.Array, now: CollectorState
) -> tuple[jax.Array, StepNoise]:
    """The student's action, or without one the teacher's, with noise of each episode's own size."""
    env, key, student, largest = shared
    key = episode_key(key, index, now.episode)
    noise = env.sample_step(key, now.state.t)
    action = now.carry.notes[: env.action_size] if student is None else student(now.obs)
    deviation = largest * jax.random.uniform(stream(key, "action noise"))
    return jnp.clip(action + deviation * noise.policy, -1, 1), noise


@functools.lru_cache(maxsize=1)
def _demonstrations(identity: Hashable) -> dict[int, Step]:
    """The steps of the latest teacher's episodes by round, for its next student."""
    return {}


@dataclasses.dataclass(frozen=True)
class StudentCollector(Collector):
    """While the learner explores, the teacher acts.

    Attributes:
      teacher_env: the environment through which the teacher sees each state.
      teacher_noise: the largest deviation of the noise on the teacher's actions.
      student_noise: the same for the student's.
      identity: all that decides the teacher's episodes. Collectors that agree in it simulate and
        draw them once in a process.
    """

    teacher: Policy
    teacher_env: Env
    teacher_noise: float
    student_noise: float
    identity: Hashable

    def start(self, policy: Policy) -> tuple[CollectorState, Row]:
        now, row = super().start(policy)
        frame = batched.observe(self.teacher_env, self.teacher, now.state)
        teaching = Teaching(
            obs=first_stack(frame, self.teacher.frame_stack),
            carry=jax.vmap(lambda _: self.teacher.init(self.key))(np.arange(self.count)),
            notes=jnp.zeros((self.count, self.env.action_size + self.env.sensor_size)),
            own=jnp.zeros(self.count, bool),
            rounds=jnp.zeros(self.count, jnp.int32),
        )
        return now._replace(carry=teaching), row._replace(notes=teaching.notes)

    def notes(self, policy: Policy, carry: Teaching) -> jax.Array:
        return carry.notes

    def over(self, state: State) -> np.ndarray:
        lengths = np.resize(_LENGTHS, self.count) * self.env.episode_steps
        return super().over(state) | (np.asarray(state.t) >= np.maximum(lengths, _SHORTEST))

    def scored(self, state: State, carry: Teaching) -> np.ndarray:
        return super().scored(state, carry) & np.asarray(carry.own)

    def act(
        self, now: CollectorState, policy: Policy, explore: bool
    ) -> tuple[Teaching, jax.Array, StepNoise]:
        indices, env = np.arange(self.count), self.teacher_env
        frame = batched.observe(env, self.teacher, now.state)
        teaching = _label((env, self.key, self.teacher, explore), indices, now, frame)
        actor = (None, self.teacher_noise) if explore else (policy, self.student_noise)
        return teaching, *_act((env, self.key, *actor), indices, now._replace(carry=teaching))

    def step(self, now: CollectorState, policy: Policy, explore: bool) -> Step:
        if not explore:
            return super().step(now, policy, explore)
        known, number = _demonstrations(self.identity), int(np.asarray(now.carry.rounds)[0])
        if number in known:
            return known[number]
        step = jax.device_get(super().step(now, policy, explore))
        if len(known) * sum(x.nbytes for x in jax.tree.leaves(step)) < _SHARED_BYTES:
            known[number] = step
        return step
