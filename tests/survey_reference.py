"""The survey's auxiliary losses in NumPy and float64, written from their descriptions.

Each takes a `Case`. The weak view of an image is the image, and the strong one its negative.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import reference as ref
from reference import dense, relu
from scipy import special, stats


class Case(NamedTuple):
    p: dict
    target: dict
    batch: Any
    key: Any
    frames: int

    @property
    def obs(self):
        return self.batch.obs / 255

    @property
    def clips(self):
        return self.batch.sequences.obs / 255

    @property
    def own(self):
        return self.p["auxiliary"]


def stepwise(fn, p, clips):
    return np.stack([fn(p, clip) for clip in clips])


def head(p, *inputs):
    return dense(
        p["second"],
        relu(ref.normalise(p["norm"], dense(p["first"], np.concatenate(inputs, -1)), -1)),
    )


def nce_rows(logits):
    return -np.diag(special.log_softmax(logits, axis=1))


def nce(p, queries, keys, valid=slice(None)):
    return nce_rows(queries[valid] @ p["W"] @ keys[valid].T).mean()


def distance(c, predicted, targets):
    a = head(c.own["predictor"], head(c.own["projector"], predicted))
    b = head(c.target["auxiliary"]["projector"], targets)
    return 2 - 2 * (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def same_conv(p, x):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return ref.convolve({"kernel0": p["kernel"], "bias0": p["bias"]}, 0, padded, 1)


def down(p, images, domain=""):
    own = p[f"cell{domain}"]
    cell = {"kernel0": own["kernel"].reshape(4, 4, 3, -1), "bias0": own["bias"]}
    return same_conv(p["conv"], relu(ref.convolve(cell, 0, images - 0.5, 4)))


def up(p, maps, domain=""):
    cells = dense(p[f"cell{domain}"], relu(same_conv(p["conv"], maps)))
    cells = cells.reshape(*cells.shape[:3], 4, 4, -1)
    images = np.zeros((len(maps), 4 * maps.shape[1], 4 * maps.shape[2], cells.shape[-1]))
    for y, x in np.ndindex(4, 4):
        images[:, y::4, x::4] = cells[:, :, :, y, x]
    return images


def decode(p, codes):
    maps = relu(dense(p["auxiliary"]["expand"], codes)).reshape(len(codes), 6, 6, -1)
    return up(p["auxiliary"]["decoder"], maps)


def sac_ae(c):
    dither = np.asarray(jax.random.bits(c.key, (c.obs.size,), np.uint8)).reshape(c.obs.shape) / 256
    z = ref.code(c.p, c.obs)
    error = decode(c.p, z) - ((c.batch.obs // 8 + dither) / 32 - 0.5)
    weights = sum((x**2).sum() for x in jax.tree.leaves(c.own))
    return (error**2).mean() + 1e-6 * 0.5 * (z**2).sum(1).mean() + 1e-7 * 0.5 * weights


def embeddings(c, images):
    raw = (head(c.own["projector"], ref.encode(c.p, x)) for x in (images, 1 - images))
    return [(x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) for x in raw]


def sim(c):
    a, b = embeddings(c, c.obs)
    C = a.T @ b / len(a)
    return ((1 - np.diag(C)) ** 2).sum() + 5e-3 * ((C - np.diag(np.diag(C))) ** 2).sum()


def raw_actor(p, images):
    return ref.mlp(p["actor"]["mlp"], ref.project(p["actor"]["projection"], ref.encode(p, images)))


def secant(c):
    student, expert = np.tanh(raw_actor(c.p, 1 - c.obs)), np.tanh(raw_actor(c.target, c.obs))
    return np.linalg.norm((student - expert)[:, :2], axis=1).mean()


def cclf(c):
    rows = nce_rows(ref.code(c.p, c.obs) @ c.own["similarity"]["W"] @ ref.code(c.target, c.obs).T)
    return ((1 - np.exp(-rows)) * rows).mean()


def forward_model(c, codes):
    return head(c.own["dynamics"], codes, head(c.own["action"], c.batch.action))


def ccfdm(c):
    z, W = ref.code(c.p, c.obs), c.own["similarity"]
    following = ref.code(c.target, c.batch.next_obs / 255)
    return 0.8 * nce(W, forward_model(c, z), following) + 0.2 * nce(W, z, ref.code(c.target, c.obs))


def cody(c):
    joined, averaged = (
        np.hstack(
            [
                ref.code(p, c.clips[:, 0]),
                head(p["auxiliary"]["action"], c.batch.sequences.action[:, 0]),
            ]
        )
        for p in (c.p, c.target)
    )
    q, following = head(c.own["dynamics"], joined), ref.code(c.target, c.clips[:, 1])
    return (
        nce(c.own["views"], q, head(c.target["auxiliary"]["dynamics"], averaged))
        + 100 * nce(c.own["future"], joined, following)
        + 1000 * ((q - following) ** 2).mean()
    )


def spr(c):
    w, errors = c.batch.sequences, []
    z = ref.code(c.p, c.clips[:, 0])
    for k in range(1, w.valid.shape[1]):
        z = np.tanh(head(c.own["dynamics"], z, w.action[:, k - 1]))
        errors += list(distance(c, z, ref.code(c.target, c.clips[:, k]))[w.valid[:, k]])
    return np.mean(errors)


def playvirtual(c):
    shape, errors = (10, *c.batch.sequences.action.shape), []
    for actions in np.float64(jax.random.uniform(jax.random.split(c.key)[1], shape, minval=-1)):
        z, steps = ref.code(c.p, c.clips[:, 0]), list(actions.swapaxes(0, 1))
        for model, order in (("dynamics", steps), ("backward", steps[::-1])):
            for action in order:
                z = np.tanh(head(c.own[model], z, action))
        errors.append(distance(c, z, ref.code(c.target, c.clips[:, 0])))
    return spr(c) + np.exp(-5 * (1 - c.frames / 2 / 50_000) ** 2) * np.mean(errors)


def positions(length, size):
    angles = np.outer(np.arange(length), 10_000.0 ** (-np.arange(0, size, 2) / size))
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(length, size)


def transformer(p, x):
    for i in range(len(p) // 6):
        q, k, v = np.split(
            dense(p[f"qkv{i}"], ref.normalise(p[f"before_attention{i}"], x, 1)), 3, 1
        )
        x = x + dense(p[f"attended{i}"], special.softmax(q @ k.T / np.sqrt(x.shape[1]), axis=1) @ v)
        x = x + dense(
            p[f"output{i}"], relu(dense(p[f"hidden{i}"], ref.normalise(p[f"before_mlp{i}"], x, 1)))
        )
    return x


def mlr(c, mask):
    w, errors = c.batch.sequences, []
    for clip, hidden, action, n in zip(c.clips, mask, w.action, w.valid.sum(1), strict=True):
        codes, tokens = ref.code(c.p, clip * ~hidden[..., None]), []
        for t, place in enumerate(positions(n, codes.shape[1])):
            tokens += [codes[t] + place] + (
                [dense(c.own["action"], action[t]) + place] if t < n - 1 else []
            )
        inferred = transformer(c.own["transformer"], np.array(tokens))[::2]
        errors += list(distance(c, inferred, ref.code(c.target, clip[:n])))
    return np.mean(errors)


def m_curl(c, changed, selected):
    errors = []
    for clip, seen, chosen, n in zip(
        c.clips, changed / 255, selected, c.batch.sequences.valid.sum(1), strict=True
    ):
        codes = ref.code(c.p, seen[:n])
        queries = transformer(c.own["transformer"], codes + positions(*codes.shape))
        errors += list(nce_rows(queries @ ref.code(c.target, clip[:n]).T)[chosen[:n]])
    return np.mean(errors)


def gru(p, h, x):
    r, z = (special.expit(dense(p[f"i{gate}"], x) + h @ p[f"h{gate}"]["kernel"]) for gate in "rz")
    return (1 - z) * np.tanh(dense(p["in"], x) + r * dense(p["hn"], h)) + z * h


def beliefs(p, clips, actions, noise):
    """States, posteriors and priors; the last two as (mean and deviation, windows, steps, size)."""

    def layer(name, *parts):
        x = dense(step[name], np.hstack(parts))
        return np.where(x > 0, x, np.expm1(x))

    def gaussian(name, *parts):
        mean, raw = np.split(dense(step[name], layer(f"{name}_hidden", *parts)), 2, 1)
        return np.array([mean, np.logaddexp(0, raw) + 0.1])

    step, embedding, found = p["neck"]["step"], p["neck"]["embedding"], []
    h, s = np.zeros((len(clips), len(step["input"]["bias"]))), np.zeros((len(clips), 30))
    for t in range(clips.shape[1]):
        convolved = ref.encode({"encoder": p["encoder"]}, clips[:, t])
        seen = ref.normalise(embedding["norm"], dense(embedding["linear"], convolved), 1)
        h = gru(step["gru"], h, layer("input", s, actions[:, t - 1] * (t > 0)))
        posterior = gaussian("posterior", h, seen)
        s = posterior[0] + posterior[1] * noise[:, t]
        found.append((np.hstack([h, s]), posterior, gaussian("prior", h)))
    return [np.stack(x, -2) for x in zip(*found, strict=True)]


def kl(a, b):
    cross = -stats.norm.logpdf(a[0], *b) + a[1] ** 2 / (2 * b[1] ** 2)
    return (cross - stats.norm.entropy(*a)).sum(-1)


def dribo(c):
    w, keys = c.batch.sequences, jax.random.split(c.key, 3)
    (s1, q1, prior), (s2, q2, _) = (
        beliefs(p, c.clips, w.action, np.float64(jax.random.normal(key, (*w.valid.shape, 30))))
        for p, key in ((c.p, keys[0]), (c.target, keys[2]))
    )
    beta = 1e-4 * 10 ** ((c.frames / 2 - 10_000) / 50_000)
    divergence = (kl(q1, q2) + kl(q2, q1)) / 2 + kl(q1, prior)
    return nce(c.own["similarity"], s1, s2, w.valid) + beta * divergence[w.valid].mean()


def atc(c):
    now = dense(c.own["compressor"], ref.encode(c.p, c.clips[:, 0]))
    later = dense(c.target["auxiliary"]["compressor"], ref.encode(c.target, c.clips[:, -1]))
    return nce(
        c.own["similarity"],
        now + head(c.own["predictor"], now),
        later,
        c.batch.sequences.valid[:, -1],
    )


def cpc(c):
    z, valid = dense(c.own["latent"], stepwise(ref.encode, c.p, c.clips)), c.batch.sequences.valid
    first = second = np.zeros_like(z[:, 0])
    rows = {1: [], 5: []}
    for t in range(z.shape[1]):
        first = gru(c.own["gru"]["gru0"], first, z[:, t])
        second = gru(c.own["gru"]["gru1"], second, first)
        for k in (k for k in rows if t + k < z.shape[1]):
            kept = valid[:, t + k]
            rows[k] += list(nce_rows(second[kept] @ c.own[f"offset{k}"]["W"] @ z[kept, t + k].T))
    return sum(map(np.mean, rows.values()))


def st_dim(c):
    flat = [ref.encode(c.p, c.clips[:, t]) for t in (0, 1)]
    now, then = (x.reshape(len(x), -1, 32).swapaxes(0, 1) for x in flat)
    whole = dense(c.own["whole"], flat[0])
    return np.mean(
        [
            nce(c.own["global"], whole, b) + nce(c.own["local"], a, b)
            for a, b in zip(now, then, strict=True)
        ]
    )


def apt(c):
    now, then = (ref.project(c.own["trunk"], ref.encode(c.p, c.clips[:, t])) for t in (0, 1))
    action = c.batch.sequences.action[:, 0]
    errors = (
        head(c.own["forward"], now, action) - then,
        np.tanh(head(c.own["inverse"], now, then)) - action,
    )
    return sum(np.linalg.norm(error, axis=1).mean() for error in errors)


def heat(logits):
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, logits.shape[1])] * 2, indexing="ij"), -1)
    points = np.einsum("byxk,yxd->bkd", special.softmax(logits, axis=(1, 2)), grid)
    squares = ((grid[None, :, :, None] - points[:, None, None]) ** 2).sum(-1)
    return np.exp(-squares.min(-1, keepdims=True) / (2 * 0.1**2))


def vai(c):
    p, frames = c.own["transporter"], c.obs[..., -3:]
    (here, own), (there, other) = (
        (heat(down(p["keypoints"], x)), down(p["features"], x))
        for x in (frames, np.roll(frames, 1, 0))
    )
    rebuilt = up(p["up"], p["background"] + here * own + (1 - here) * (1 - there) * other)
    effect = rebuilt - up(p["up"], p["background"] + (1 - here) * (1 - there) * other)
    mask = np.abs(effect).max(-1, keepdims=True) > 0.03
    assert 0 < mask.mean() < 1
    seen, wanted = (relu(down(c.p["adapter"]["down"], x)) for x in (1 - frames, mask * frames))
    chance = special.expit(up(c.p["adapter"]["up"], seen))
    return (
        ((rebuilt - frames) ** 2).mean()
        + ((chance - mask) ** 2).mean()
        + 0.5 * ((seen - wanted) ** 2).mean()
    )


def gan_translation(c):
    p, total = c.p["adapter"], 0
    for a, b in ((0, 1), (1, 0)):
        keys = jax.random.split(jax.random.fold_in(c.key, a), 3)
        x = (
            c.batch.data[a][np.asarray(jax.random.randint(keys[0], (4,), 0, c.batch.data.shape[1]))]
            / 255
        )
        z = 8 * down(p["down"], x, a)
        noises = [np.float64(jax.random.normal(key, z.shape)) for key in keys[1:]]
        rebuilt, fake = (up(p["up"], (z + noises[0]) / 8, i) + 0.5 for i in (a, b))
        back = 8 * down(p["down"], fake, b)
        cycled = up(p["up"], (back + noises[1]) / 8, a) + 0.5
        on_real, on_fake = (down(c.own[("clean", "shifted")[i]], y) for i, y in ((a, x), (b, fake)))
        total += (
            10 * abs(rebuilt - x).mean()
            + 10 * abs(cycled - x).mean()
            + 0.1 * (z**2 + back**2).mean()
        )
        total += ((on_fake - 1) ** 2).mean() + (on_fake**2).mean() + ((on_real - 1) ** 2).mean()
    return total


def steady(c, nudge):
    def action(projected):
        return np.tanh(ref.mlp(c.p["actor"]["mlp"], projected)[:, :2])

    def projected(images):
        return ref.project(c.p["actor"]["projection"], ref.encode(c.p, images))

    def value(actions):
        return np.min(ref.q_values(c.p, ref.encode(c.p, c.obs), actions), axis=0)

    clean = action(projected(c.obs))
    slopes = [(value(clean + h) - value(clean - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    weight = np.hypot(*slopes) / np.hypot(*slopes).mean()
    deviation = ((action(projected(1 - c.obs)) - clean) ** 2).sum(1)
    slope = ((action(projected(c.obs) + 0.1 * nudge) - clean) ** 2).sum(1) / 0.1**2
    return (weight * deviation + 0.01 * slope).mean()
