"""One update of each agent against NumPy in float64: its losses, gradients and Adam steps.

Augmentations are replaced by fixed ones: the weak view is the image, the strong one its negative.
"""

import jax
import numpy as np
import pytest
import reference as ref
from batches import random_batch
from flax import traverse_util

import jaxgap
from jaxgap.agents import build
from jaxgap.core.settings import resolve

jaxgap.register("augmentation", "negative", lambda key, images: 1 - images)
KEY = jax.random.key(0)
FIXED = {
    "augmentation": "identity",
    "strong_augmentation": "negative",
    "image_size": 24,
    "crop_size": 0,
    "critic_tau": 0.01,
}
DMCGB = {"target_encoder": True, "reuse_features": False}
SHARED = ("encoder.kernel0", "encoder.bias0", "auxiliary")
CODE = ("encoder", "critic.projection", "auxiliary")
# Settings, the weights of the image and its negative, the auxiliary loss and what it moves.
AGENTS = {
    "sac": (DMCGB, (1, 0), None, ()),
    "rad": (DMCGB, (1, 0), None, ()),
    "drq": (DMCGB | {"critic_views": 2, "target_views": 2}, (2, 0), None, ()),
    "svea": (DMCGB, (0.5, 0.5), None, ()),
    "simgrl": (DMCGB, (0.5, 0.5), None, ()),
    "sada": ({}, (0.25, 0.25), None, ()),
    "curl": (DMCGB, (1, 0), ref.curl_loss, CODE),
    "pad": (DMCGB, (1, 0), ref.pad_loss, SHARED),
    "soda": (DMCGB, (1, 0), ref.soda_loss, ("encoder", "auxiliary")),
    "sgqn": (DMCGB, (1, 0), ref.sgqn_loss, CODE),
    "drqv2": ({}, (1, 0), None, ()),
    "pieg": ({"encoder": "small"}, (0.5, 0.5), None, ()),
}


def flat(tree):
    return {
        k: np.asarray(v, np.float64) for k, v in traverse_util.flatten_dict(tree, sep=".").items()
    }


def nested(arrays):
    return traverse_util.unflatten_dict(arrays, sep=".")


def descend(loss, params, adam, rate, may_move, momentum=0.9):
    """Checks the gradient that Adam recorded against differences of `loss`, and takes its step."""
    gradient = {k: np.float64(mu) / (1 - momentum) for k, mu in adam[0].mu.items()}
    rng = np.random.default_rng(0)
    assert {k for k, g in gradient.items() if g.any()} == {
        k for k in params if k.startswith(may_move)
    }
    for name, g in gradient.items():
        direction = rng.normal(size=g.shape)
        ahead, behind = (
            loss(nested(params | {name: params[name] + h * direction})) for h in (1e-7, -1e-7)
        )
        assert (g * direction).sum() == pytest.approx(
            (ahead - behind) / 2e-7, abs=2e-3 * np.linalg.norm(g) + 3e-5
        ), name
    return params | {k: params[k] - rate * g / (np.abs(g) + 1e-8) for k, g in gradient.items()}


@pytest.mark.parametrize("name", AGENTS)
def test_an_update_matches_numpy(name):
    settings, weights, auxiliary_loss, auxiliary_moves = AGENTS[name]
    resolved = resolve(agent=name, preset="smoke", task="finger-spin", **FIXED | settings)
    agent = build.from_settings(resolved, 2)
    rng = np.random.default_rng(0)
    state, s = jax.jit(agent.init)(KEY), agent.settings
    params, target = jax.tree.map(
        lambda x: np.float32(x + rng.normal(0, 0.05, x.shape)), (state.params, state.target)
    )
    output = params["actor"]["mlp"]["output"]
    output["kernel"] = 0.3 * output["kernel"]  # Keeps actions clear of their limits.
    state = state._replace(params=params, target=target)
    batch = random_batch(rng, 24)
    after, metrics = jax.jit(agent.update)(state, batch, KEY, 0)
    view_key, target_key, actor_key, _ = jax.random.split(KEY, 4)

    obs, next_obs, action = batch.obs / 255, batch.next_obs / 255, np.float64(batch.action)
    p0, soda_average = flat(params), flat(target.pop("auxiliary", {}))
    t0, start = flat(target), nested(p0)
    alpha, averaged, value = np.exp(p0.get("log_temperature", 0)), nested(p0 | t0), 0
    for view in range(s.target_views):
        drawn, log_prob = ref.sample(start, ref.encode(start, next_obs), target_key, view)
        value += (
            ref.q_values(averaged, ref.encode(averaged, next_obs), drawn).min(0) - alpha * log_prob
        ) / s.target_views
    y = batch.reward + batch.discount * value
    if name == "sgqn":
        fill = float(
            jax.random.uniform(jax.random.split(view_key)[1], minval=obs.min(), maxval=obs.max())
        )
        masked = np.where(ref.saliency(start, obs, action), obs, fill)

    def critic_loss(p):
        q = [ref.q_values(p, ref.encode(p, x), action) for x in (obs, 1 - obs)]
        loss = sum(
            weight * ((own - y) ** 2).mean(1).sum() for weight, own in zip(weights, q, strict=True)
        )
        return loss + (
            0.5 * ((q[0] - ref.q_values(p, ref.encode(p, masked), action)) ** 2).mean(1).sum()
            if name == "sgqn"
            else 0
        )

    assert float(metrics["critic_loss"]) == pytest.approx(critic_loss(start), rel=1e-4)
    p1 = descend(
        critic_loss,
        p0,
        after.optimizers["critic"],
        1e-3,
        ("critic", "neck" if name == "pieg" else "encoder"),
    )

    seen = [
        ref.encode(start if s.reuse_features else nested(p1), x)
        for x in (obs, 1 - obs)[: 1 + (name == "sada")]
    ]

    def actor_terms(p):
        drawn = [ref.sample(p, features, actor_key, view) for view, features in enumerate(seen)]
        return np.mean(
            [alpha * log_prob - ref.q_values(p, seen[0], a).min(0) for a, log_prob in drawn]
        ), np.mean([d[1] for d in drawn])

    loss, log_prob = actor_terms(nested(p1))
    assert float(metrics["actor_loss"]) == pytest.approx(loss, rel=1e-3, abs=1e-5)
    p2 = descend(
        lambda p: actor_terms(p)[0],
        p1,
        after.optimizers["actor"],
        s.actor_learning_rate or 1e-3,
        "actor",
    )
    if "log_temperature" in p2:
        p2 = descend(
            lambda p: np.exp(p["log_temperature"]) * (2 - log_prob),
            p2,
            after.optimizers["temperature"],
            s.temperature_learning_rate,
            "log_temperature",
            0.5,
        )
    t1 = {
        k: old + (0.01 if k.startswith("critic.q") else 0.05) * (p2[k] - old)
        for k, old in t0.items()
    }

    p3 = p2
    if auxiliary_loss:
        given = {
            "target": nested(p2 | (soda_average or t1)),
            "before": nested(p2),
            "obs": obs,
            "next_obs": next_obs,
            "action": action,
        }
        assert float(metrics["auxiliary_loss"]) == pytest.approx(
            auxiliary_loss(nested(p2), **given), rel=1e-3
        )
        p3 = descend(
            lambda p: auxiliary_loss(p, **given),
            p2,
            after.optimizers["auxiliary"],
            s.auxiliary_learning_rate,
            auxiliary_moves,
        )
        t1 |= {f"auxiliary.{k}": old + 0.005 * (p3[k] - old) for k, old in soda_average.items()}
    for ours, expected in ((flat(after.params), p3), (flat(after.target), t1)):
        assert ours.keys() == expected.keys()
        for path in ours.keys() - {"noise_scale"}:
            np.testing.assert_allclose(ours[path], expected[path], atol=2e-6, err_msg=path)
