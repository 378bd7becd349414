"""Games on their real engines: each one's episode ends, beside the engine driven by hand."""

import contextlib
import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import jax
import numpy as np
import pytest
from ale_py import AtariEnv

import jaxgap
from jaxgap.agents import build
from jaxgap.core.benchmarks import ATARI, PROCGEN
from jaxgap.core.policy import UniformPolicy
from jaxgap.core.settings import resolve
from jaxgap.envs.games import toy
from jaxgap.training.game_collector import GameCollector
from jaxgap.training.trainer import Trainer

KEYS = jax.random.split(jax.random.key(0), 4)
procgen = pytest.mark.skipif(
    not importlib.util.find_spec("envpool"),
    reason="needs the extra procgen; .ci/full has it",
)


def steps(game, count, action, keys=KEYS[:1]):
    """The first environment's steps under one action, as arrays over time, and its levels."""
    with contextlib.closing(game.open(keys)) as engine:
        engine.reset()
        found, levels = [], []
        for _ in range(count):
            found.append(engine.step(np.full(len(keys), action, np.int32)))
            levels.append(None if engine.level is None else int(engine.level[0]))
    columns = (
        np.array([np.atleast_1d(x)[0] for x in column]) for column in zip(*found, strict=True)
    )
    return type(found[0])(*columns), levels


def collected(game, count, life_ends_returns=False):
    """Replay rows of uniform play in one environment, and the returns that were reported."""
    policy = UniformPolicy(observes="pixels")
    with contextlib.closing(GameCollector(game, KEYS[0], 1, life_ends_returns)) as collector:
        now, row = collector.start(policy)
        rows, returns, total = [row], [], 0
        for _ in range(count):
            now, row, tally = collector.advance(now, policy, True)
            rows, returns, total = [*rows, row], returns + tally.returns, total + tally.steps
    rows = jax.tree.map(lambda *x: np.concatenate(x), *rows)
    assert total == (rows.t > 0).sum() and not rows.reward[rows.t == 0].any()
    return rows, returns


@pytest.mark.slow
@pytest.mark.parametrize("name", ATARI)
def test_each_atari_game_has_its_minimal_actions(name):
    game = jaxgap.make(f"atari-{name}")
    assert game.action_size == AtariEnv(name).action_space.n
    assert steps(game, 3, 0)[0].frame.shape == (3, 84, 84, 1)


def test_atari_ends_at_game_over_and_counts_lives_as_a_single_emulator_does():
    found, _ = steps(jaxgap.make("atari-breakout"), 160, action=1)
    single = AtariEnv("breakout", frameskip=4, repeat_action_probability=0)
    lives, over = [single.reset(seed=0)[1]["lives"]], False
    while not over:
        *_, over, _, info = single.step(1)
        lives.append(info["lives"])
    (end,) = np.flatnonzero(found.terminated)
    assert found.life_lost[: end + 1].sum() == (np.diff(lives) < 0).sum() == 5
    assert abs(end - len(lives)) < 10 and not found.truncated.any()
    assert not (found.life_lost[end + 1] or found.reward[end + 1])


def test_atari_truncates_at_its_frame_limit_and_the_next_step_only_resets():
    found, _ = steps(jaxgap.make("atari-pong", episode_frames=80), 62, action=0)
    assert np.flatnonzero(found.truncated).tolist() == [19, 40, 61] and not found.terminated.any()


def test_a_lost_life_ends_a_return_but_not_the_episode():
    game = jaxgap.make("atari-breakout")
    (plain, returns), (cut, _) = collected(game, 300), collected(game, 300, True)
    end = np.flatnonzero(plain.terminated)[0]
    assert np.array_equal(plain.t, cut.t) and plain.t[end : end + 2].tolist() == [end, 0]
    assert cut.terminated[: end + 1].sum() == 5 and returns[0] == plain.reward[: end + 1].sum()


def test_atari_rewards_are_clipped_in_replay_only():
    own = {"episode_frames": 800, "warmup_steps": 1000, "num_envs": 1, "frames": 800}
    settings = resolve(task="atari-ms_pacman", agent="dqn", preset="smoke", **own)
    game = jaxgap.envs.from_settings(settings)
    trainer = Trainer(build.from_settings(settings, game.action_size), game)
    state = trainer.start()
    with ThreadPoolExecutor(1) as helper, contextlib.closing(trainer.collector):
        for _ in range(200):
            state, tally = trainer.round(state, helper)
    rewards = np.asarray(state.replay.rows.reward)
    assert rewards.max() == 1 and tally.returns == [10 * rewards.sum()]  # A pellet earns 10.
    found = jaxgap.evaluate("random", game, [], episodes=2)["clean"]
    assert found["return"].value >= 50 and not (found.episodes["return"] % 10).any()
    human = (found["return"].value - 307.3) / (6951.6 - 307.3)
    assert found["human_normalized"].value == pytest.approx(human)


@procgen
@pytest.mark.parametrize("name", PROCGEN)
def test_each_procgen_game_keeps_its_levels_apart(name):
    game = jaxgap.make(f"procgen-{name}", episode_frames=2, train_levels=3)
    found, levels = steps(game, 60, 4)
    assert set(levels) == {0, 1, 2} and found.frame.shape == (60, 64, 64, 3)
    unseen = set(steps(game.with_shift("unseen_levels"), 60, 4)[1])
    assert min(unseen) >= 3 and len(unseen) > 15 and game.action_size == 15


@procgen
def test_procgen_tells_death_from_a_timeout_and_gives_the_final_frame():
    found, levels = steps(jaxgap.make("procgen-starpilot"), 200, 4)
    end = np.flatnonzero(found.terminated)[0]
    moved = abs(np.diff(found.frame[end - 1 : end + 2].astype(int), axis=0)).mean((1, 2, 3))
    assert moved[0] < moved[1] and levels[end - 1] == levels[end] != levels[end + 1]
    found, _ = steps(jaxgap.make("procgen-maze"), 502, 4)
    assert np.flatnonzero(found.truncated).tolist() == [499] and not found.terminated.any()
    rows, _ = collected(jaxgap.make("procgen-coinrun", episode_frames=3, train_levels=1), 5)
    assert rows.t.tolist() == [0, 1, 2, 3, 0, 1] and np.array_equal(*rows.frame[rows.t == 0])


@pytest.mark.parametrize(
    "task", ["atari-pong", "toy-catch", pytest.param("procgen-maze", marks=procgen)]
)
def test_an_episode_depends_on_its_key_alone(task):
    game = jaxgap.make(task)
    alone, among, other = (steps(game, 30, 2, k)[0].frame for k in (KEYS[:1], KEYS, KEYS[1:]))
    assert np.array_equal(alone, among) and not np.array_equal(alone, other)


def test_a_missing_extra_gives_its_command(monkeypatch):
    for module in ("ale_py.vector_env", "envpool"):
        monkeypatch.setitem(sys.modules, module, None)
    for task, extra in (("atari-pong", "atari"), ("procgen-maze", "procgen")):
        with pytest.raises(jaxgap.JaxgapError, match=rf"pip install '\.\[{extra}\]'"):
            jaxgap.make(task)


def test_heading_for_the_ball_catches_all_five():
    def chase(obs):
        ball, paddle = (np.argwhere((obs == c).all(-1))[0, 1] for c in (toy.BALL, toy.PADDLE))
        return np.eye(3)[1 + np.sign(ball - paddle)]

    policy = jaxgap.python_policy(chase, frame_stack=1, image_size=24)
    for found in jaxgap.evaluate(policy, "toy-catch", ["unseen_levels"], episodes=8).values():
        assert (found["return"].value, found["episode_steps"].value) == (5, 35)


class Counter(gymnasium.Env):
    """Shows its step in one reused buffer, pays its action, and terminates at step 5."""

    def __init__(self, actions, shape=(20, 30)):
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space, self.frame = actions, np.zeros(shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.frame[:] = 0
        return self.frame, {}

    def step(self, action):
        assert self.action_space.contains(action) and self.frame.max() < 5
        self.frame += 1
        return self.frame, float(np.sum(action)), self.frame.max() == 5, False, {}


def test_a_gymnasium_environment_gets_a_repeat_a_limit_and_its_own_actions():
    choices, torques = gymnasium.spaces.Discrete(2, start=7), gymnasium.spaces.Box(2, 6, (2,))
    jaxgap.register(
        "task", "counter", jaxgap.gymnasium_task(lambda: Counter(choices), action_repeat=2)
    )
    found, _ = steps(jaxgap.make("counter", 16), 5, action=1)
    assert found.frame.shape == (5, 16, 16, 1) and found.frame[:, 0, 0, 0].tolist() == [
        2,
        4,
        5,
        0,
        2,
    ]
    assert found.reward.tolist() == [16, 16, 8, 0, 16] and found.terminated.tolist() == [
        0,
        0,
        1,
        0,
        0,
    ]
    rows, returns = collected(jaxgap.make("counter", 16, episode_frames=4), 3)
    assert rows.t.tolist() == [0, 1, 2, 0] and not rows.terminated.any() and len(returns) == 1

    jaxgap.register("task", "torques", jaxgap.gymnasium_task(lambda: Counter(torques, (16, 16, 3))))
    policy = jaxgap.jax_policy(lambda obs: np.float32([-1, 0.5]))
    assert jaxgap.evaluate(policy, "torques", [], episodes=1)["clean"]["return"].value == 5 * (
        2 + 5
    )


def test_a_gymnasium_environment_without_images_is_refused():
    jaxgap.register("task", "pole", jaxgap.gymnasium_task(lambda: gymnasium.make("CartPole-v1")))
    with pytest.raises(jaxgap.JaxgapError, match="AddRenderObservation"):
        jaxgap.make("pole")
