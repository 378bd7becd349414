"""SECANT (Fan et al., 2021): a RAD expert, then a student that imitates it on strong views.

The student starts as the expert, and acts from then on. The expert is its average at rate zero.
"""

import jax
import jax.numpy as jnp
import optax

from jaxgap.agents.imitation import action_errors
from jaxgap.agents.method import FEATURES, Auxiliary, Batch, Context, Layer, Method, Stage, Views
from jaxgap.agents.methods.shared import stage
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    nets, expert, seen = context.networks, context.averaged, views.critic[0].images
    taught = jnp.tanh(nets.act(expert.params, expert.encode(seen))[0])
    projected = nets.act(context.params, context.encode(context.strong(key, seen)), "project")
    errors = action_errors(nets, context.params, projected, taught)
    return optax.safe_norm(errors, 0.0, axis=-1).mean()


def settings(preset: Layer) -> Layer:
    strong = "cutout_color|random_conv|gaussian_noise|overlay|cutmix"
    own = {"strong_augmentation": strong, "auxiliary_every": 1, "auxiliary_learning_rate": 3e-4}
    return cropped(preset) | stage(preset, 0.75) | own


METHOD = Method(
    Sac,
    auxiliary=Auxiliary.of(loss, (*FEATURES, "actor"), averaged=True),
    settings=settings,
    stages=(Stage(learner=True, auxiliary=False), Stage(learner=False, auxiliary=True)),
    requires={"auxiliary_tau": 0.0},
)
