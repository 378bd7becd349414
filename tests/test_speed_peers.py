"""The PyTorch peer does the same arithmetic as the agent that it is timed against."""

import jax
import numpy as np
import pytest
from batches import random_batch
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


@pytest.mark.torch
def test_the_peers_losses_are_jaxgaps(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    from experiments import torch_agent

    settings, key = resolve(agent="drq", image_size=48, hidden_size=16), jax.random.key(0)
    ours, theirs = build.from_settings(settings, 2), torch_agent.Agent(settings, 2, False, 10)
    state, rng = jax.jit(ours.init)(key), np.random.default_rng(0)
    p = jax.tree.map(lambda x: x + np.float32(rng.normal(0, 0.01, x.shape)), state.params)
    p["log_temperature"] = state.params["log_temperature"]

    def arrays(name):
        own = p[name]
        layers = [own["projection"]["linear"], own["projection"]["norm"]]
        for mlp in ("q1", "q2") if name == "critic" else ("mlp",):
            layers += [own[mlp][layer] for layer in ("hidden0", "hidden1", "output")]
        return [
            x
            for layer in layers
            for x in (layer.get("kernel", layer.get("scale")).T, layer["bias"])
        ]

    convolutions = [
        x
        for i in range(11)
        for x in (p["encoder"][f"kernel{i}"].transpose(3, 2, 0, 1), p["encoder"][f"bias{i}"])
    ]
    critic = convolutions + arrays("critic")
    for module, values in (
        (theirs.critic, critic),
        (theirs.target, critic),
        (theirs.actor, arrays("actor")),
    ):
        for parameter, value in zip(module.parameters(), values, strict=True):
            parameter.data = torch.tensor(np.array(value))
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
