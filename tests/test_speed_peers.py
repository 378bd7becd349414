"""Each PyTorch peer does the same arithmetic as the agent that it is timed against."""

import jax
import numpy as np
import pytest
from batches import random_batch, random_state
from scipy import ndimage

from jaxgap.agents import View, build
from jaxgap.core import timing
from jaxgap.core.settings import resolve


def test_the_clock_sets_the_first_call_apart_and_takes_medians(monkeypatch):
    now, costs = [0.0], iter([50, 70, 1, 9, 3, 4, 2, 5])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def work():
        now[0] += next(costs)

    assert timing.clock([work, work], 0) == [(50, 2), (70, 5)]


def _copy_into(module, *layers):
    """Gives a PyTorch module the weights of flax's dense, norm and convolution `layers`."""
    import torch

    values = []
    for layer in layers:
        weight = layer.get("kernel", layer.get("scale"))
        values += [weight.transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.T, layer["bias"]]
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.data = torch.tensor(np.array(value))


def _layers(p, *heads):
    names = "hidden0", "norm0", "hidden1", "norm1", "output"
    above = (p[head][name] for head in heads for name in names if name in p[head])
    return [p["projection"]["linear"], p["projection"]["norm"], *above]


def _convolutions(p, count):
    return [{n: p["encoder"][f"{n}{i}"] for n in ("kernel", "bias")} for i in range(count)]


@pytest.mark.torch
def test_the_peers_losses_are_jaxgaps(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    from experiments import torch_agent

    settings, key = resolve(agent="drq", image_size=48, hidden_size=16), jax.random.key(0)
    ours, theirs = build.from_settings(settings, 2), torch_agent.Agent(settings, 2, False, 10)
    state, rng = jax.jit(ours.init)(key), np.random.default_rng(0)
    p = jax.tree.map(lambda x: x + np.float32(rng.normal(0, 0.01, x.shape)), state.params)
    p["log_temperature"] = state.params["log_temperature"]

    critic = _convolutions(p, 11) + _layers(p["critic"], "q1", "q2")
    _copy_into(theirs.critic, *critic)
    _copy_into(theirs.target, *critic)
    _copy_into(theirs.actor, *_layers(p["actor"], "mlp"))
    noise = np.array(jax.random.normal(jax.random.fold_in(key, 0), (4, 2)))
    monkeypatch.setattr(torch, "randn_like", lambda _: torch.tensor(noise))

    batch = random_batch(rng, 48)._replace(discount=np.full(4, 0.99, np.float32))
    seen = (View(batch.obs),)
    y = ours.td_target(state._replace(params=p, target={}), batch, (View(batch.next_obs),), key)
    critic_loss, (_, features) = ours.critic_loss(p, seen, batch.action, y, key)
    actor_loss, (_, bonus) = ours.actor_loss(p, seen, features, key)
    obs, after = (torch.tensor(x).permute(0, 3, 1, 2) / 255 for x in (batch.obs, batch.next_obs))
    with torch.no_grad():
        found = (
            theirs.critic_loss(obs, torch.tensor(batch.action), torch.tensor(batch.reward), after),
            theirs.actor_loss(obs),
        )
    np.testing.assert_allclose(found, [critic_loss, actor_loss + bonus + 0.1 * 2], rtol=1e-3)

    torch.manual_seed(0)
    filtered = torch_agent.random_convolution(obs)
    torch.manual_seed(0)
    kernel = torch.randn(12, 3, 3, 3)[3 * 2 + 1].numpy()  # The third sample's green.
    expected = sum(
        ndimage.correlate(obs[2, 3 + c].numpy(), kernel[c], mode="nearest") for c in range(3)
    )
    np.testing.assert_allclose(filtered[2, 4], expected, atol=1e-4)


@pytest.mark.torch
def test_the_sensor_peers_losses_are_jaxgaps(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    from experiments import torch_small

    s = resolve(agent="state-sac", preset="quick", task="finger-spin", encoder="none")
    ours, theirs = build.from_settings(s, 2), torch_small.SensorAgent(s, 2, False)
    key, rng = jax.random.key(0), np.random.default_rng(0)
    state = random_state(rng, ours)._replace(target={})
    p = state.params | {"log_temperature": np.log(np.float32(s.temperature))}
    _copy_into(theirs.actor, *_layers(p["actor"], "mlp"))
    for module in (theirs.critic, theirs.target):
        _copy_into(module, *_layers(p["critic"], "q1", "q2"))
    noise = np.array(jax.random.normal(jax.random.fold_in(key, 0), (4, 2)))
    monkeypatch.setattr(torch, "randn_like", lambda _: torch.tensor(noise))

    obs, after = np.float32(rng.normal(size=(2, 4, s.state_size)))
    batch = random_batch(rng, 4)._replace(discount=np.full(4, s.discount, np.float32))
    y = ours.td_target(state._replace(params=p), batch, (View(after),), key)
    critic_loss, (_, features) = ours.critic_loss(p, (View(obs),), batch.action, y, key)
    actor_loss, (_, bonus) = ours.actor_loss(p, (View(obs),), features, key)
    transition = [torch.tensor(x) for x in (obs, batch.action, batch.reward, after)]
    with torch.no_grad():
        found = theirs.critic_loss(*transition), theirs.actor_loss(transition[0])
    expected = critic_loss, actor_loss + bonus + s.temperature * 2
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.torch
def test_the_student_peers_loss_is_jaxgaps():
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    from experiments import torch_small

    s = resolve(agent="student", preset="quick", task="finger-spin")
    ours, theirs = build.from_settings(s, 2), torch_small.Student(s, 2, False)
    rng = np.random.default_rng(0)
    p, batch = random_state(rng, ours).params, random_batch(rng, s.image_size)
    _copy_into(theirs.network, *_convolutions(p, 2), *_layers(p["actor"], "mlp"), p["readout"])

    sensors = np.float32(rng.normal(size=(4, s.sensor_size)))
    expected, _ = ours.loss(p, (View(batch.obs),), batch.action, sensors, jax.random.key(0))
    frames = np.stack(np.split(batch.obs, s.frame_stack, -1), 1)
    with torch.no_grad():
        found = theirs.loss(*map(torch.tensor, (frames, batch.action, sensors)))
    np.testing.assert_allclose(found, expected, rtol=1e-3)
