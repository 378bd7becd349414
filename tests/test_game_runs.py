"""Games through the commands' functions: run folders, resuming, measurements and refusals."""

import csv
import json
import shutil

import gymnasium
import jax
import numpy as np
import pytest
from PIL import Image
from test_engines import KEYS, Counter, procgen

import jaxgap
from experiments import catch_feedback
from jaxgap.core.policy import Policy

QUIET = {"preset": "smoke", "progress": False}
PLAIN = QUIET | {"shifts": [], "bounds": False}
ON_PPO = "rad drac ucb-drac rl2-drac meta-drac randfm mixreg mixstyle clop paada dribo"
ON_DQN = "dqn rainbow drq curl cclf adat m-curl spr playvirtual mlr sgi expand"


def log(run):
    return list(map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines()))


def weights(run):
    return (run.folder / "policy/weights.safetensors").read_bytes()


@pytest.mark.parametrize(
    "name",
    [
        "ppo",
        *(pytest.param(n, marks=pytest.mark.slow) for n in f"{ON_PPO} {ON_DQN}".split()),
    ],
)
def test_a_run_resumes_at_fresh_episodes_and_says_so(name, tmp_path):
    own = {"annotations": catch_feedback.write(tmp_path / "notes", 8)} if name == "expand" else {}
    early = jaxgap.train("toy-catch", name, tmp_path / "a", frames=90, **PLAIN, **own)
    before = weights(early)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    run = jaxgap.train("toy-catch", name, tmp_path / "a", frames=200, **PLAIN, **own)
    again = jaxgap.train("toy-catch", name, tmp_path / "b", frames=200, **QUIET, **own)
    assert before != weights(run) == weights(again)
    ends = [line["frames"] for line in log(run) if line["kind"] in ("restart", "episodes")]
    assert ends == [70, 90, 160] and "fresh episodes" in (run.folder / "report.html").read_text()
    assert list(again.results) == ["clean", "unseen_levels", "gaussian_noise:0.05"]
    assert all(np.isfinite(row.value) for found in again.results.values() for row in found.rows)


@pytest.mark.slow
def test_ppo_resumes_bit_for_bit_on_a_pure_environment_and_is_bounded(tmp_path):
    whole = jaxgap.train("walker-walk", "ppo", tmp_path / "whole", **PLAIN)
    jaxgap.train("walker-walk", "ppo", tmp_path / "parts", frames=200, **PLAIN)
    parts = jaxgap.train("walker-walk", "ppo", tmp_path / "parts", **PLAIN)
    assert weights(whole) == weights(parts) and log(whole)[-1]["updates"] == 18
    found = jaxgap.bounds(whole.folder, shifts=["synth_color_hard"], episodes=2)["synth_color_hard"]
    assert 0 < abs(found["gap_discounted"].value) <= found["bound_theorem2"].value


@pytest.mark.slow
def test_replay_grows_when_episodes_are_short(tmp_path):
    torques = gymnasium.spaces.Box(-1, 1, (2,))
    jaxgap.register(
        "task", "short", jaxgap.gymnasium_task(lambda: Counter(torques), action_repeat=5)
    )
    for frames in (400, 450):
        run = jaxgap.train("short", "drq", tmp_path, frames=frames, **PLAIN)
    t = np.concatenate([np.load(path)["t"] for path in sorted(tmp_path.glob("replay/*.npz"))])
    assert (t > 0).sum() == 90 and jaxgap.load_policy(run.folder)(np.zeros((24, 24, 3))).shape == (
        2,
    )


def test_a_study_of_atari_games_pools_human_normalised_scores(tmp_path):
    study = jaxgap.study(tmp_path, tasks="atari-pong,Atari-Bank-Heist", agents="random", **QUIET)
    scores = [run.results["clean"]["human_normalized"].value for run in study.runs]
    with (tmp_path / "summary.csv").open() as file:
        pooled = next(row for row in csv.DictReader(file) if row["task"].startswith("all"))
    assert pooled["task"] == "all, human-normalised"
    assert float(pooled["mean"]) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        pytest.param("atari-pong", "spr", marks=pytest.mark.slow),
        pytest.param("procgen-maze", "drac", marks=procgen),
    ],
)
def test_a_real_engine_trains_resumes_and_reloads(task, agent, tmp_path):
    jaxgap.train(task, agent, tmp_path, frames=40, **PLAIN)
    run = jaxgap.train(task, agent, tmp_path, train_shift="clean", eval_every_steps=50, **QUIET)
    assert {"restart", "episodes", "evaluation", "learner"} == {line["kind"] for line in log(run)}
    np.testing.assert_equal(jaxgap.evaluate(tmp_path, episodes=2).records(), run.results.records())


class Brightness(Policy):
    """It stays put, but states chances that follow the frame's mean."""

    def probabilities(self, obs):
        mean = obs.mean() / 255
        return jax.numpy.stack([mean, 1 - mean, 0])

    def step(self, carry, obs, noise):
        return carry, jax.numpy.array([0.0, 1, 0])


def test_policy_deviation_is_total_variation_and_a_null_shift_has_none():
    policy, shifts = Brightness(frame_stack=1, image_size=16), ["offset:0", "offset:0.2"]
    results = jaxgap.evaluate(policy, "toy-catch", shifts, episodes=12)
    assert not any(r.value for r in results["offset:0"].rows if "gap" in r.metric or r.at)
    # Of 192 values, the ball's three and the paddle's red are saturated.
    for at in ("clean", "test"):
        row = results["offset:0.2"].get("policy_deviation", at=at, stat="mean")
        assert (row.value, row.n) == (pytest.approx(0.2 * 188 / 192, rel=1e-4), 12)


def test_deviations_count_only_the_steps_of_each_episode():
    class Uneven(Counter):
        def reset(self, *, seed=None, options=None):
            self.frame[:] = seed % 4
            return self.frame, {}

    make = jaxgap.gymnasium_task(lambda: Uneven(gymnasium.spaces.Box(-1, 1, (1,))), train_levels=4)
    jaxgap.register("task", "uneven", make)
    policy = jaxgap.jax_policy(lambda obs: obs[0, 0] / 10, frame_stack=1, image_size=16)
    results = jaxgap.evaluate(policy, "uneven", ["offset:-1", "unseen_levels"], episodes=8)
    clean, black, unseen = (found.episodes for found in results.values())
    starts = np.array([int(draw.split()[1]) for draw in clean["draw"]])
    assert len(set(starts)) > 1 and np.array_equal(clean["episode_steps"], 5 - starts)
    np.testing.assert_allclose(black["policy_deviation_at_clean"], (starts + 4) / 20, rtol=1e-5)
    np.testing.assert_allclose(black["gap"], [sum(range(s, 5)) / 10 for s in starts], rtol=1e-5)
    assert min(int(draw.split()[1]) for draw in unseen["draw"]) >= 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda out: jaxgap.bounds("random", "toy-catch", out=out), "no Jacobians"),
        (lambda out: jaxgap.lipschitz("random", "atari-pong"), "no Jacobians"),
        (lambda out: jaxgap.train("toy-catch", "ppo", out, bounds=True), "no Jacobians"),
        (
            lambda out: jaxgap.rollout(jaxgap.make("toy-catch"), Brightness(), KEYS),
            "not a function",
        ),
        (lambda out: jaxgap.evaluate("random", "toy-catch", backend="dm_control"), "cannot run"),
        (lambda out: jaxgap.evaluate("random", "toy-catch", "synth_video_hard"), "jaxgap draws"),
        (lambda out: jaxgap.evaluate("random", "toy-catch", "reward:1"), "cannot reach inside"),
        (lambda out: jaxgap.evaluate("random", "toy-catch", "unseen_levels#3"), "without #"),
        (lambda out: jaxgap.evaluate("random", "atari-pong", "unseen_levels"), "task with levels"),
        (lambda out: jaxgap.evaluate(Brightness(), "atari-pong"), r"shape \(6,\)"),
        (lambda out: jaxgap.evaluate(Brightness(task="atari-alien"), "atari-pong"), "cannot act"),
        (lambda out: jaxgap.train("atari-pong", "svea", out), "discrete actions, which svea"),
        (lambda out: jaxgap.train("walker-walk", "rainbow", out), "continuous actions"),
        (lambda out: jaxgap.train("walker-walk", "drq", out, discrete=True), "Leave discrete"),
        (lambda out: jaxgap.train("walker-walk", "drq", out, train_levels=9), "must be 0"),
        (lambda out: jaxgap.train("toy-catch", "ppo", out, batch_size=100), "must divide"),
        (lambda out: jaxgap.train("toy-catch", "dqn", out, acting_augmentation="flip"), "Only PPO"),
        (lambda out: jaxgap.train("toy-catch", "expand", out), "annotations=FILE"),
    ],
)
def test_what_does_not_apply_is_refused_with_the_reason(call, cause, tmp_path):
    with pytest.raises(jaxgap.JaxgapError, match=cause):
        call(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_game_is_drawn_and_timed(tmp_path):
    path = jaxgap.preview("toy-catch", tmp_path / "a.png", "clean,offset:-1", image_size=16)
    picture = np.asarray(Image.open(path))
    assert picture.shape == (52, 34, 3) and picture[:16, :16].any() and not picture[:16, 18:].any()
    timings = jaxgap.bench(
        "updates,steps", task="toy-catch", agents="ppo", preset="smoke", seconds=0
    )
    assert [row.name for row in timings.rows] == ["ppo", "clean", "gaussian_noise:0.05"]
