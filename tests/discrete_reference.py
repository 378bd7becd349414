"""PPO's and DQN's networks and targets in NumPy and float64, written from their descriptions."""

import math

import numpy as np
import reference as ref
from reference import dense, relu
from scipy import special
from survey_reference import head, same_conv

SUPPORT = np.linspace(-10, 10, 51)


def maps(p, images):
    return relu(ref.convolve(p["encoder"], 1, ref.first_layer(p, images), ref.STRIDES[1]))


def flat_maps(p, images):
    return maps(p, images).reshape(len(images), -1)


def hidden(p, images):
    return relu(dense(p["neck"]["linear"], flat_maps(p, images)))


def policy_and_value(p, images):
    """The actor's raw outputs, and the value."""
    h = hidden(p, images)
    return dense(p["actor"]["linear"], h), dense(p["critic"]["linear"], h)[:, 0]


def ppo_loss(log_prob, entropy, value, old):
    total = 0
    for own, v, (before, old_v, advantage, target) in zip(
        log_prob, value, zip(*old, strict=True), strict=True
    ):
        ratio, held = math.exp(own - before), min(max(v, old_v - 0.2), old_v + 0.2)
        total -= min(ratio, 1.2) * advantage if advantage > 0 else max(ratio, 0.8) * advantage
        total += 0.5 * 0.5 * max((v - target) ** 2, (held - target) ** 2)
    return total / len(value) - 0.01 * np.mean(entropy)


def advantages(reward, value, terminated, valid, discount, smoothing):
    """For one environment: the λ-weighted mean of the n-step returns, minus the value."""
    found = np.zeros(len(reward))
    for t in np.flatnonzero(valid):
        returns, earned = [], 0.0
        for n, at in enumerate(range(t, len(reward)), start=1):
            earned += discount ** (n - 1) * reward[at]
            returns.append(earned + (0 if terminated[at] else discount**n * value[at + 1]))
            if terminated[at] or at + 1 == len(reward) or not valid[at + 1]:
                break
        weights = smoothing ** np.arange(len(returns))
        weights[:-1] *= 1 - smoothing
        found[t] = weights @ returns - value[t]
    return found


def q_outputs(p, features):
    """(batch, actions, atoms) of the dueling network with its mean weights."""
    q = p["critic"]
    own, shared = np.split(relu(dense(q["first"]["mean"], features)), 2, axis=-1)
    value = dense(q["value"]["mean"], shared)[:, None]
    advantage = dense(q["advantage"]["mean"], own).reshape(len(own), -1, value.shape[-1])
    return value + advantage - advantage.mean(1, keepdims=True)


def q_values(p, images):
    outputs = q_outputs(p, flat_maps(p, images))
    return outputs[..., 0] if outputs.shape[-1] == 1 else special.softmax(outputs, -1) @ SUPPORT


def projected(chances, values, support=SUPPORT):
    """Algorithm 1 of Bellemare et al., for one transition."""
    found = np.zeros(len(support))
    for chance, value in zip(chances, np.clip(values, support[0], support[-1]), strict=True):
        at = (value - support[0]) / (support[-1] - support[0]) * (len(support) - 1)
        below = min(math.floor(at), len(support) - 2)
        found[below : below + 2] += chance * (below + 1 - at), chance * (at - below)
    return found


def td_errors(p, target, batch):
    """Each transition's loss under double Q-learning."""
    rows, best = np.arange(len(batch.obs)), q_values(p, batch.next_obs / 255).argmax(1)
    later = q_outputs(target, flat_maps(target, batch.next_obs / 255))[rows, best]
    taken = q_outputs(p, flat_maps(p, batch.obs / 255))[rows, batch.action.argmax(1)]
    if taken.shape[1] == 1:
        return special.huber(1, batch.reward + batch.discount * later[:, 0] - taken[:, 0])
    wanted = [
        projected(special.softmax(logits), reward + discount * SUPPORT)
        for logits, reward, discount in zip(later, batch.reward, batch.discount, strict=True)
    ]
    return -(wanted * special.log_softmax(taken, 1)).sum(1)


def stretched(x):
    lo, hi = (f(x, (1, 2, 3), keepdims=True) for f in (np.min, np.max))
    return (x - lo) / (hi - lo + 1e-5)


def latent(p, images):
    return stretched(maps(p, images))


def moved(model, x, action):
    planes = np.broadcast_to(action[:, None, None], (*x.shape[:3], action.shape[1]))
    x = relu(same_conv(model["first"], np.concatenate([x, planes], -1)))
    return stretched(relu(same_conv(model["second"], x)))


def first_layer(p, x):
    return dense(p["critic"]["first"]["mean"], x.reshape(len(x), -1))


def cosine_distance(a, b):
    a, b = (x.reshape(len(x), -1) for x in (a, b))
    return 2 - 2 * (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def distance(c, predicted, targets):
    online = dense(c.own["predictor"], first_layer(c.p, predicted))
    return cosine_distance(online, first_layer(c.target, targets))


def spr(c):
    w, x, errors = c.batch.sequences, latent(c.p, c.clips[:, 0]), []
    for k in range(w.action.shape[1]):
        x = moved(c.own["dynamics"], x, w.action[:, k])
        errors.append(distance(c, x, latent(c.target, c.clips[:, k + 1])))
    return np.transpose(errors)[w.valid[:, 1:]].mean()


def playvirtual(c, cycles):
    errors = []
    for actions in cycles.swapaxes(1, 2):
        x = latent(c.p, c.clips[:, 0])
        for model, ordered in (("dynamics", actions), ("backward", actions[::-1])):
            for action in ordered:
                x = moved(c.own[model], x, action)
        errors.append(distance(c, x, latent(c.target, c.clips[:, 0])))
    return spr(c) + np.exp(-5 * (1 - c.frames / 50_000) ** 2) * np.mean(errors)


def sgi(c, goal):
    w = c.batch.sequences
    own, now, then = (latent(p, c.clips[:, k]) for p, k in ((c.p, 0), (c.target, 0), (c.target, 1)))
    taken = np.arange(len(own)), w.action[:, 0].argmax(1)
    logits = head(c.own["inverse"], first_layer(c.p, own), first_layer(c.target, then))
    far, near = (1 - np.exp(-5 * cosine_distance(x, goal)) for x in (now, then))
    q, later = (
        head(p["auxiliary"]["goal"], first_layer(p, x), first_layer(p, goal))
        for p, x in ((c.p, own), (c.target, then))
    )
    error = 10 * (far - near) + w.discount[:, 0] * later.max(1) - q[taken]
    return spr(c) + (special.huber(1, error) - special.log_softmax(logits, 1)[taken]).mean()
