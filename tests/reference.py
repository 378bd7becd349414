"""The agents' losses in NumPy and float64, written from their descriptions."""

import jax
import numpy as np
from scipy import special, stats

STRIDES = 4, 2


def patches(x, size, stride):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), axis=(1, 2))[
        :, ::stride, ::stride
    ]


def convolve(p, index, x, stride):
    kernel = p[f"kernel{index}"]
    return (
        np.einsum("bhwcij,ijco->bhwo", patches(x, len(kernel), stride), kernel, optimize=True)
        + p[f"bias{index}"]
    )


def relu(x):
    return np.maximum(x, 0)


def dense(p, x):
    return x @ p["kernel"] + p["bias"]


def normalise(p, x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5) * p[
        "scale"
    ] + p["bias"]


def project(p, x):
    return np.tanh(normalise(p["norm"], dense(p["linear"], x), 1))


def mlp(p, x):
    return dense(p["output"], relu(dense(p["hidden1"], relu(dense(p["hidden0"], x)))))


def first_layer(p, images):
    count = images.shape[-1] // p["encoder"]["kernel0"].shape[2]  # Three for SimGRL.
    frames = np.split(images - 0.5, count, axis=-1)
    return np.concatenate(
        [relu(convolve(p["encoder"], 0, frame, STRIDES[0])) for frame in frames], axis=-1
    )


def encode(p, images):
    x = relu(convolve(p["encoder"], 1, first_layer(p, images), STRIDES[1])).reshape(len(images), -1)
    return normalise(p["neck"]["norm"], dense(p["neck"]["linear"], x), 1) if "neck" in p else x


def code(p, images):
    return project(p["critic"]["projection"], encode(p, images))


def q_values(p, features, action):
    x = np.hstack([project(p["critic"]["projection"], features), action])
    return np.stack([mlp(p["critic"][head], x)[:, 0] for head in ("q1", "q2")])


def sample(p, features, key, index):
    """An action and its log-density; zero for DrQ-v2, which has no entropy term."""
    out = mlp(p["actor"]["mlp"], project(p["actor"]["projection"], features))
    noise = np.float64(jax.random.normal(jax.random.fold_in(key, index), (len(out), 2)))
    if "noise_scale" in p:
        return np.tanh(out) + np.clip(p["noise_scale"] * noise, -0.3, 0.3), np.zeros(len(out))
    mean, std = out[:, :2], np.exp(-10 + 6 * (np.tanh(out[:, 2:]) + 1))
    action = np.tanh(mean + std * noise)
    return action, (
        stats.norm.logpdf(mean + std * noise, mean, std) - np.log(1 - action**2 + 1e-6)
    ).sum(1)


def saliency(p, images, action, quantile=0.9):
    """Guided backpropagation of Q1, by hand."""
    first = first_layer(p, images)
    second = relu(convolve(p["encoder"], 1, first, STRIDES[1]))
    head, projection = p["critic"]["q1"], p["critic"]["projection"]
    linear = dense(projection["linear"], second.reshape(len(images), -1))
    z = np.tanh(normalise(projection["norm"], linear, 1))
    hidden0 = relu(dense(head["hidden0"], np.hstack([z, action])))
    hidden1 = relu(dense(head["hidden1"], hidden0))

    g = relu(head["output"]["kernel"].T) * (hidden1 > 0)
    g = relu(g @ head["hidden1"]["kernel"].T) * (hidden0 > 0)
    g = (
        (g @ head["hidden0"]["kernel"].T)[:, : z.shape[1]]
        * (1 - z**2)
        * projection["norm"]["scale"]
    )
    std = np.sqrt(linear.var(1, keepdims=True) + 1e-5)
    unit = (linear - linear.mean(1, keepdims=True)) / std
    g = (g - g.mean(1, keepdims=True) - unit * (g * unit).mean(1, keepdims=True)) / std
    g = (g @ projection["linear"]["kernel"].T).reshape(second.shape)
    for index, output, source in ((1, second, first), (0, first, images)):
        above, g, s = relu(g) * (output > 0), np.zeros(source.shape), STRIDES[index]
        for y, x in np.ndindex(*above.shape[1:3]):
            g[:, s * y : s * y + 4, s * x : s * x + 4] += np.einsum(
                "bo,ijco->bijc", above[:, y, x], p["encoder"][f"kernel{index}"]
            )
    scores = np.abs(g).reshape(*g.shape[:3], 3, 3).max(-1)
    return (scores >= np.quantile(scores, quantile, axis=(1, 2), keepdims=True)).repeat(3, axis=-1)


def curl_loss(p, target, obs, **_):
    logits = code(p, obs) @ p["auxiliary"]["W"] @ code(target, obs).T
    return -np.diag(special.log_softmax(logits, axis=1)).mean()


def pad_loss(p, obs, next_obs, action, **_):
    own = p["auxiliary"]
    tails = (relu(convolve(own["tail"], 0, first_layer(p, x), STRIDES[1])) for x in (obs, next_obs))
    codes = [project(own["projection"], maps.reshape(len(obs), -1)) for maps in tails]
    return ((mlp(own["mlp"], np.hstack(codes)) - action) ** 2).mean()


def soda_loss(p, target, obs, **_):
    def through(own, x):
        return dense(own["second"], relu(normalise(own["norm"], dense(own["first"], x), 0)))

    a = through(
        p["auxiliary"]["predictor"], through(p["auxiliary"]["projector"], encode(p, 1 - obs))
    )
    b = through(target["auxiliary"]["projector"], encode(target, obs))
    cosine = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return ((2 - 2 * cosine) / a.shape[1]).mean()


def sgqn_loss(p, before, obs, action, **_):
    own = p["auxiliary"]
    x = dense(own["linear"], np.hstack([code(p, 1 - obs), action])).reshape(len(obs), 6, 6, -1)
    for index in range(3):
        x = convolve(own, index, np.pad(relu(x), ((0, 0), (1, 1), (1, 1), (0, 0))), 1)
        x = np.kron(x, np.ones((1, 2, 2, 1))) if index < 2 else x
    return np.where(saliency(before, obs, action), np.logaddexp(0, -x), np.logaddexp(0, x)).mean()
