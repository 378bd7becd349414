"""A user's own method, augmentation, encoder, shift and task."""

import os
import signal
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxgap
from jaxgap.agents import Auxiliary, Sac
from jaxgap.nets.parts import Head


def reward_loss(key, batch, views, context):
    guess = context.part("reward", Head(8, 1), context.encode(views.critic[0].images), batch.action)
    return ((guess[:, 0] - batch.reward) ** 2).mean()


def darken(key, images):
    gain = jax.random.uniform(key, (len(images), 1, 1, 1), minval=0.5)
    return (images * gain).astype(images.dtype)


class Patches(nn.Module):
    dtype: object

    @nn.compact
    def __call__(self, images):
        return nn.relu(nn.Conv(4, (8, 8), strides=8, dtype=self.dtype)(images))


class Dusk(jaxgap.Shift):
    def sample(self, key):
        return jax.random.uniform(key, minval=0.2, maxval=0.6)

    def pixels(self, draw, frame, t):
        return (frame * draw).astype(frame.dtype)


class Faulty(Sac):
    def explores(self, agent_steps):
        if self.settings.seed == 13:
            raise RuntimeError("<b>unlucky</b>")
        if self.settings.seed == 9:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().explores(agent_steps)


own = {"augmentation": "darken", "encoder": "patches", "auxiliary_every": 1, "actor_every": 1}
jaxgap.register("augmentation", "darken", darken)
jaxgap.register("encoder", "patches", Patches)
jaxgap.register("shift", "dusk", Dusk())
jaxgap.register(
    "method", "mine", jaxgap.Method(Sac, auxiliary=Auxiliary.of(reward_loss), settings=own)
)
jaxgap.register("method", "faulty", jaxgap.Method(Faulty, settings=own))
cart = jaxgap.mjcf_task(
    Path(__file__).with_name("cart.xml"),
    {"x": "qpos:x"},
    lambda x: jnp.exp(-((x - 0.5) ** 2)),
    substeps=10,
    action_repeat=4,
    reward_range=(0, 1),
)
jaxgap.register("task", "cart-park", cart)
