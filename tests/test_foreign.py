"""Policies that jaxgap did not train."""

import json
import sys
import types

import jax.numpy as jnp
import numpy as np
import pytest

import jaxgap
from jaxgap.report import tables
from jaxgap.study.folder import Folder

WEIGHTS = np.random.default_rng(0).normal(0, 0.05, (1, 9 * 24 * 24)).astype(np.float32)
STATES = {"layout": "chw", "value_range": (-1, 1), "image_size": 24}


@pytest.fixture(scope="module")
def env():
    return jaxgap.make("cartpole-swingup", 24, episode_frames=80)


def test_jax_and_python_wrappers_measure_the_same_policy(env):
    policies = {
        "split": jaxgap.jax_policy(
            lambda p, f: jnp.tanh(f),
            encoder=lambda p, obs: p @ obs.ravel(),
            params=WEIGHTS,
            **STATES,
        ),
        "whole": jaxgap.jax_policy(lambda obs: jnp.tanh(WEIGHTS @ obs.ravel()), **STATES),
        "python": jaxgap.python_policy(lambda obs: np.tanh(WEIGHTS @ obs.ravel()), **STATES),
    }
    obs = np.random.default_rng(1).integers(0, 256, (24, 24, 9), dtype=np.uint8)
    for policy in policies.values():
        np.testing.assert_allclose(
            policy(obs), np.tanh(WEIGHTS @ (obs.transpose(2, 0, 1).ravel() / 127.5 - 1)), atol=1e-4
        )
    results = {
        name: jaxgap.bounds(policy, env, "offset:0.1", 2) for name, policy in policies.items()
    }
    deviations = [r["offset:0.1"]["policy_deviation"].value for r in results.values()]
    np.testing.assert_allclose(deviations, deviations[0], rtol=0.02)
    assert results["split"]["clean"].get("L_enc", tier="estimated").value == pytest.approx(
        2 * np.linalg.norm(WEIGHTS), rel=1e-4
    )
    assert results["whole"]["offset:0.1"]["bound_corollary1"].tier == "estimated"
    tiers = {
        row.tier
        for found in results["python"].values()
        for row in found.rows
        if row.metric != "return_range"
    }
    assert tiers == {"measured"} and results["python"]["offset:0.1"].find("bound_paired")


def test_a_callable_with_memory_is_reset_for_each_episode_and_never_interleaved(env):
    runs = []

    def act(obs):
        runs[-1] += 1
        return [0.1 * runs[-1] - 0.5]

    policy = jaxgap.python_policy(act, reset=lambda: runs.append(0))
    found = jaxgap.bounds(policy, env, "synth_color_hard", 2, switch_points=2)["synth_color_hard"]
    assert set(runs[1:]) == {env.episode_steps}
    assert (
        found["gap"].value
        == found["policy_deviation"].value
        == found["hybrid_absolute_sum"].value
        == 0
    )


def test_a_wrong_action_size_is_named(env):
    for wrap in (jaxgap.python_policy, jaxgap.jax_policy):
        with pytest.raises(jaxgap.JaxgapError, match=r"3 numbers|\(3,\)"):
            jaxgap.evaluate(wrap(lambda obs: np.zeros(3)), env, [], 2)


@pytest.mark.parametrize("wrap", [jaxgap.python_policy, jaxgap.jax_policy])
@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "returned None"),
        ([None], "returned a list of NoneType"),
        ((np.zeros(1), None), "returned a tuple of ndarray, NoneType"),
        ((np.zeros(1), np.zeros(4)), "returned a tuple of ndarray, ndarray"),
        ({"action": np.zeros(1)}, "returned a dict"),
    ],
)
def test_a_result_that_is_no_action_is_named(wrap, result, message):
    with pytest.raises(jaxgap.JaxgapError, match=message):
        jaxgap.evaluate(wrap(lambda obs: result), "linear-regulator", [], 2)


def test_a_policy_without_its_tanh_deviates_by_the_actions_that_are_applied(env):
    def measured(env, gain):
        policy = jaxgap.jax_policy(lambda obs: gain * (2 + obs.mean()[None]), value_range=(0, 1))
        return jaxgap.evaluate(policy, env, "offset:0.1", 2)["offset:0.1"]

    wild, tame = measured(env, 30), measured(env, 0.1)
    assert wild["policy_deviation"].value == wild["gap"].value == 0
    assert wild["clipped_episodes"].value == 2 and "left [-1, 1] in 2 of 2" in wild.notes[0]
    assert tame["policy_deviation"].value > 0.005 and not tame.notes
    unlimited = measured("linear-regulator", 0.6)
    assert unlimited["policy_deviation"].value == pytest.approx(0.06) and not unlimited.notes


def test_a_policy_that_returns_nan_is_named_in_every_output(tmp_path):
    policy = jaxgap.python_policy(lambda obs: [np.nan])
    results = jaxgap.evaluate(policy, "linear-regulator", [], 2, out=tmp_path)
    outputs = [repr(results), repr(tables.overview(Folder(tmp_path).cells()))]
    for name in ("summary.md", "summary.tex", "summary.csv", "report.html"):
        outputs.append((tmp_path / name).read_text())
    assert all("The policy returned NaN in 2 of 2 episodes." in text for text in outputs)
    assert "nan_action_episodes" in (tmp_path / "results.csv").read_text()


def test_a_policy_is_loaded_from_a_script(tmp_path):
    script = tmp_path / "my agent.py"
    script.write_text("import jaxgap\nraw = lambda obs: [0.5]\nhalf = jaxgap.python_policy(raw)\n")
    assert jaxgap.load_policy(f"{script}:half")(np.zeros((4, 4, 9))) == 0.5
    for name, message in (("hlaf", "Did you mean half"), ("raw", "Wrap it")):
        with pytest.raises(jaxgap.JaxgapError, match=message):
            jaxgap.load_policy(f"{script}:{name}")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algorithm", "size", "zipped"), [("svea", 84, True), ("soda", 100, False)]
)
def test_an_imported_dmcgb_run_acts_as_in_pytorch(tmp_path, monkeypatch, algorithm, size, zipped):
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    nn, module = torch.nn, types.ModuleType("algorithms.sac")
    module.SAC = type("SAC", (), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, "algorithms", types.ModuleType("algorithms"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    torch.manual_seed(0)
    convolutions = [
        nn.Conv2d(9, 32, 3, 2),
        *(part for _ in range(10) for part in (nn.ReLU(), nn.Conv2d(32, 32, 3))),
    ]
    encoder = nn.Sequential(
        *convolutions, nn.Flatten(), nn.Linear(14_112, 10), nn.LayerNorm(10), nn.Tanh()
    )
    agent = module.SAC()
    agent.actor = nn.Sequential(
        encoder, nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4)
    )
    for parameter in agent.actor.parameters():
        nn.init.kaiming_normal_(parameter) if parameter.ndim > 1 else parameter.data.add_(
            0.05 * torch.randn(len(parameter))
        )
    agent.optimizer, agent.entropy = torch.optim.Adam(agent.actor.parameters()), -np.prod((2,))

    agent.actor.out_shape = torch.Size([32, 21, 21])
    run = tmp_path / "run"
    (run / "model").mkdir(parents=True)
    (run / "model" / "9000.pt").write_bytes(b"an earlier checkpoint")
    torch.save(agent, run / "model" / "10000.pt", _use_new_zipfile_serialization=zipped)
    args = {
        "algorithm": algorithm,
        "domain_name": "finger",
        "task_name": "spin",
        "seed": 1,
        "action_repeat": 4,
        "frame_stack": 3,
        "image_size": size,
        "image_crop_size": 84,
        "episode_length": 1000,
        "projection_dim": 10,
        "hidden_dim": 16,
        "num_shared_layers": 11,
        "num_head_layers": 0,
        "num_filters": 32,
    }
    (run / "info.log").write_text(json.dumps({"args": args}))
    policy = jaxgap.load_policy(jaxgap.import_dmcgb(run, tmp_path / "out"))
    assert (policy.image_size, policy.action_repeat, policy.task) == (size, 4, "finger-spin")
    edge = (size - 84) // 2
    for obs in np.random.default_rng(0).integers(0, 256, (3, size, size, 9), dtype=np.uint8):
        cropped = torch.tensor(obs[edge : edge + 84, edge : edge + 84]).permute(2, 0, 1)[None] / 255
        np.testing.assert_allclose(
            policy(obs), agent.actor(cropped)[0, :2].tanh().detach(), atol=1e-4
        )
    with pytest.raises(jaxgap.JaxgapError, match="not empty"):
        jaxgap.import_dmcgb(run, tmp_path / "out")


def test_an_evaluation_folder_keeps_its_bounds_and_refuses_a_changed_policy(tmp_path):
    def measure(function, gain):
        policy = jaxgap.jax_policy(
            lambda obs: gain * obs[:1], frame_stack=1, task="linear-regulator"
        )
        return function(policy, shifts="offset:0.1", episodes=3, out=tmp_path)

    measure(jaxgap.bounds, -0.3)
    before = (tmp_path / "results.csv").read_text()
    assert "bound_theorem2" in before
    measure(jaxgap.evaluate, -0.3)
    with pytest.raises(jaxgap.JaxgapError, match="has changed"):
        measure(jaxgap.evaluate, 0.3)
    assert (tmp_path / "results.csv").read_text() == before
