"""Faults that users of similar tools report. `ELSEWHERE` names the tests of the others."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
from commands import PLUGIN, SMALL, flags

import jaxgap
from jaxgap.agents import build
from jaxgap.core.settings import resolve
from jaxgap.measure.findings import Findings, Results
from jaxgap.report import tables
from jaxgap.report.cells import Cell, Label
from jaxgap.training.collector import Collector
from jaxgap.training.trainer import Trainer

ELSEWHERE = {
    "the import needs OpenGL; a state renders differently in two processes": [
        "a_frame_has_the_same_bytes_in_any_batch_and_in_a_process_without_opengl"
    ],
    "a misspelt or invisible test set turns the distractor off": [
        "a_wrong_shift_is_refused",
        "a_sky_video_on_reacher_is_flagged",
    ],
    "familiar names on different content": [
        "official_sets_run_and_partial_ones_say_so",
        "synthetic_sets_are_labelled_and_vary_over_episodes_and_time",
    ],
    "finger-spin gets the wrong action repeat": [
        "action_repeat_sums_dm_controls_rewards",
        "a_longer_budget_extends_a_run_and_evaluating_changes_nothing",
    ],
    "training and test share images": [
        "training_on_contexts_is_one_setting_and_overlaps_are_flagged"
    ],
    "the strong augmentation reaches the target": [
        "the_strong_augmentation_never_reaches_the_target"
    ],
    "a replay that cannot fit is killed": ["a_replay_that_cannot_fit_is_refused_with_its_size"],
    "a crop misses the last row": [
        "a_crop_reaches_every_offset_and_a_stack_shares_one",
        "dmcgbs_crop_misses_the_last_offset",
    ],
    "auto-reset drops the last observation": [
        "episodes_keep_their_last_frame_and_replay_from_their_keys",
        "samples_are_those_of_a_plain_list_of_episodes",
        "a_window_stays_in_its_episode_and_repeats_its_last_step",
    ],
    "one NaN ruins training": ["a_broken_simulation_is_restarted_and_counted"],
    "resuming fails, or one seed gives several curves": [
        "a_killed_run_ends_bit_for_bit_as_an_unbroken_one",
        "a_damaged_checkpoint_falls_back_to_the_one_before",
        "a_longer_budget_extends_a_run_and_evaluating_changes_nothing",
    ],
    "one seed gets an interval": ["scattered_seeds_get_a_wide_interval_and_one_seed_gets_none"],
}


def test_the_tests_named_above_exist():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    named = {name for names in ELSEWHERE.values() for name in names}
    assert named <= set(re.findall(r"def test_(\w+)", sources))


def test_saved_frames_are_the_policys_input(tmp_path):
    seen = []

    def act(obs):
        seen.append(np.uint8(obs[..., -3:]))
        return np.zeros(6)

    env = jaxgap.make("walker-walk", 24, episode_frames=20)
    policy = jaxgap.python_policy(act, image_size=24, action_repeat=4)
    found = jaxgap.evaluate(policy, env, ["synth_video_hard"], 1, out=tmp_path)["synth_video_hard"]
    saved = [*found.arrays["worst_clean"], *found.arrays["worst_test"], *found.arrays["examples"]]
    assert len(saved) == 11 and {x.tobytes() for x in saved} <= {x.tobytes() for x in seen}


def test_five_episodes_have_five_starts_and_five_distractors():
    env = jaxgap.make("walker-walk", 24, episode_frames=12).with_shift("rotate:30")
    collector, policy = Collector(env, jax.random.key(0), 2), jaxgap.load_policy("random")
    now, starts = collector.start(policy)[0], []
    for _ in range(20):
        if now.state.t[0] == 0:
            starts.append(jax.tree.map(lambda x: x[0], now.state))
        now = collector.advance(now, policy, explore=False)[0]
    assert len({state.qpos.tobytes() for state in starts}) == len(starts) == 5
    assert len({env.look(state).camera_rotation.tobytes() for state in starts}) == 5


def test_replay_stores_each_frame_once_and_memory_is_flat_over_ten_wraps():
    jaxgap.load_plugin(PLUGIN)
    own = SMALL | {"image_size": 64, "replay_steps": 200, "warmup_steps": 10**6, "num_envs": 10}
    settings = resolve(task="cart-park", agent="mine", **own)
    trainer = Trainer(build.from_settings(settings, 1), jaxgap.envs.from_settings(settings))
    state, used = trainer.start(), []
    with ThreadPoolExecutor(1) as helper:
        for _ in range(12):
            for _ in range(20):
                state, _ = trainer.round(state, helper)
            used.append(psutil.Process().memory_info().rss)
    ring = 200 * 64 * 64 * 3
    assert ring <= sum(x.nbytes for x in jax.tree.leaves(state.replay)) < 1.01 * ring
    assert used[-1] - used[1] < 3 * ring


@pytest.mark.parametrize("physics", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_jacobians_leave_the_models_solver_as_it_is(physics):
    env = jaxgap.make("cartpole-swingup", action_repeat=1, physics=physics)
    state = env.init(env.sample_init(jax.random.key(0)))
    slope = jax.jacfwd(lambda action: env.step(state, action)[0].qvel[0])(np.zeros(1, np.float32))
    # 10 N for 0.01 s on a cart of 1 kg, which drags a quarter of the hanging pole's 0.1 kg.
    assert float(slope[0]) == pytest.approx(0.1 / 1.025, rel=0.01)
    engine, own = env.world.engine, env.world.task.spec().compile().opt
    used = getattr(engine, "_model", engine.model).opt
    assert (used.iterations, used.ls_iterations) == (own.iterations, own.ls_iterations) == (100, 50)


@pytest.mark.slow
def test_a_checkpoint_from_another_device_opens_from_its_path(python, tmp_path):
    """It is written in bfloat16 on the fourth of four devices, which this process lacks."""
    words = ["train", "--task=cart-park", "--agent=mine", f"--out={tmp_path}"]
    code = f"""
import jax
from jaxgap.cli.main import main
jax.config.update("jax_cpu_enable_async_dispatch", False)
jax.config.update("jax_default_device", jax.devices()[3])
main({[*words, *flags(frames=200, precision="bfloat16", shifts="")]})
"""
    python(code, JAX_NUM_CPU_DEVICES="4")
    jaxgap.load_plugin(PLUGIN)
    assert jaxgap.load_policy(tmp_path)(np.zeros((16, 16, 9), np.uint8)).devices() == {
        jax.devices()[0]
    }
    own = SMALL | {"frames": 400, "precision": "bfloat16", "shifts": ""}
    jaxgap.train("cart-park", "mine", tmp_path, progress=False, **own)
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


def test_more_episodes_do_not_shrink_the_interval_over_seeds():
    def interval(episodes):
        cells = []
        for seed, score in enumerate([24, 29, 910, 949, 950]):
            found = Findings("clean")
            found.add_mean("return", score + np.resize([-20.0, 20.0], episodes))
            cells.append(Cell(Label("t", "a", "default", seed, 1), Results({"clean": found})))
        return tables.summaries(cells)[0].interval("return")

    assert interval(2) == interval(2000) and interval(2).hi - interval(2).lo > 1000
