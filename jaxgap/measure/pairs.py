"""Clean and shifted twins under one ξ, and the loop that feeds them to measurements."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import jax
import numpy as np
from tqdm import tqdm

from jaxgap.core import threads
from jaxgap.core.policy import Policy, first_stack
from jaxgap.core.progress import new_bar
from jaxgap.core.runtime import cache_programs_on_disk, on_cpu
from jaxgap.core.settings import MAX_EPISODES, check_range
from jaxgap.envs import Env, Noise, batched
from jaxgap.measure import play
from jaxgap.measure.findings import Findings, Results
from jaxgap.measure.play import Trajectory, View
from jaxgap.theory.constants import discounts


@dataclasses.dataclass(frozen=True)
class Setup:
    """One measurement. `env` is the environment that counts as clean."""

    policy: Policy
    env: Env
    episodes: int
    seed: int = 0
    gamma: float = 0.99

    def __post_init__(self) -> None:
        check_range("episodes", self.episodes, 1, MAX_EPISODES)
        check_range("seed", self.seed, 0, 2**31 - 1)
        check_range("gamma", self.gamma, 0, 1)
        self.env.check(self.policy)
        # The draws would make each run's policy a new shape to compile for.
        object.__setattr__(self, "policy", self.policy.replace(training=None))

    @property
    def T(self) -> int:
        return self.env.episode_steps - 1

    @property
    def W(self) -> float:
        return float(np.ptp(self.env.reward_range))

    @property
    def weights(self) -> np.ndarray:
        return discounts(self.gamma, self.T)

    @property
    def batch_size(self) -> int:
        return play.batch_size(self.env, self.policy, self.episodes)


@dataclasses.dataclass(frozen=True)
class Pair:
    """One batch of episodes, of which the first `count` are not padding.

    For the clean findings, `test_env` is the clean environment and `test` is `clean`.
    """

    setup: Setup
    test_env: Env
    noise: Noise
    count: int
    first: bool
    clean: Trajectory
    test: Trajectory

    @functools.cached_property
    def shifted_at_clean(self) -> View:
        """The test environment, visiting the clean run's states."""
        return play.watch(self.test_env, self.setup.policy, self.noise, self.clean)

    @functools.cached_property
    def clean_at_test(self) -> View:
        """The clean environment, visiting the test run's states."""
        return play.watch(self.setup.env, self.setup.policy, self.noise, self.test)

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """A few observations of the clean run's states under the shift, and the policy's noise."""
        run = self.clean if self.test is self.clean else self.shifted_at_clean
        t, count = self.setup.T // 5, min(self.count, 4)
        return run.stack(t, self.setup.policy.frame_stack)[:count], self.noise.steps.policy[
            :count, t
        ]  # type: ignore[return-value]


class Measurement(Protocol):
    def add(self, pair: Pair) -> None: ...

    def finish(self, findings: Findings) -> None: ...


def _rehearse(setup: Setup) -> None:
    """Calls a Python policy once outside of any compiled program, where its faults are readable."""
    env, policy, key = setup.env, setup.policy, jax.random.key(0)
    state = batched.init(
        env, next(play.noise_batches(env, play.evaluation_keys(0, 1), setup.batch_size))[0].init
    )
    obs = first_stack(batched.observe(env, policy, state)[0], policy.frame_stack)
    policy.step(policy.init(key), obs, env.sample_step(key, 0).policy)


def _at_a_time(setup: Setup) -> int:
    """Each shift at work holds its own frames, so no more than two run side by side.

    A user's Python policy need not be safe on threads, and they would not inherit `enable_x64`.
    """
    safe = setup.policy.differentiable and not jax.enable_x64.value
    return min(threads.cores(), 2) if safe and on_cpu() and setup.env.image_size else 1


def _under_shift(on_clean: Pair, env: Env, measurements: Sequence[Measurement], bar: tqdm) -> None:
    env = env.holding(on_clean.noise)
    test = play.play(env, on_clean.setup.policy, on_clean.noise)
    pair = dataclasses.replace(on_clean, test_env=env, test=test)
    for measurement in measurements:
        measurement.add(pair)
    bar.update(pair.count)


def run(
    setup: Setup,
    test_envs: Sequence[Env],
    on_clean: Sequence[Measurement],
    on_shift: Callable[[], Sequence[Measurement]],
    progress: bool = False,
    one_thread: bool = False,
) -> Results:
    """Plays each batch clean and under every shift. Only one batch is held at a time.

    The measurements `on_clean` add each batch first, in any order; then each shift's do, in theirs.
    With `one_thread`, all of them run on the caller's, as an OpenGL context needs.
    """
    cache_programs_on_disk()
    env, policy = setup.env, setup.policy
    tests = {
        test.shift.name: (test, on_shift()) for test in test_envs if test.shift.name != "clean"
    }
    keys = play.evaluation_keys(setup.seed, setup.episodes)
    if not policy.differentiable:
        _rehearse(setup)
    at_a_time = 1 if one_thread else _at_a_time(setup)
    total = setup.episodes * (1 + len(tests))
    with new_bar(progress, total=total, desc="measure", unit="episode", leave=False) as bar:
        for index, (noise, count) in enumerate(play.noise_batches(env, keys, setup.batch_size)):
            clean = play.play(env, policy, noise)
            pair = Pair(setup, env.holding(noise), noise, count, index == 0, clean, clean)
            works = [functools.partial(measurement.add, pair) for measurement in on_clean]
            threads.side_by_side(works, at_a_time)
            bar.update(count)
            works = [functools.partial(_under_shift, pair, *test, bar) for test in tests.values()]
            threads.side_by_side(works, at_a_time)
    results = {}
    for name, (test_env, measurements) in ({"clean": (env, on_clean)} | tests).items():
        results[name] = Findings(name, test_env.shift.assets)
        for measurement in measurements:
            measurement.finish(results[name])
    return Results(results)
