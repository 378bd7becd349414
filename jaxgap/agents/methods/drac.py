"""DrAC (Raileanu et al., 2021): PPO on plain images, whose policy and value ignore a change."""

import jax

from jaxgap.agents.method import Auxiliary, Batch, Context, Method, Views
from jaxgap.agents.ppo import Ppo


def loss(key: jax.Array, batch: Batch, views: Views, context: Context) -> jax.Array:
    """The KL from the plain policy, which has the expected gradient of the paper's sampled term."""
    nets, params, images = context.networks, context.params, views.critic[0].images

    def outputs(images: jax.Array) -> tuple:
        features = context.encode(images)
        return nets.act(params, features), nets.judge(params, features)

    choices, value = jax.lax.stop_gradient(outputs(images))
    moved_choices, moved_value = outputs(context.strong(key, images))
    return (choices.kl(moved_choices) + 0.5 * (value - moved_value) ** 2).mean()


def _drac(**settings: str) -> Method:
    return Method(Ppo, auxiliary=Auxiliary.of(loss), settings={"auxiliary_weight": 0.1} | settings)


METHOD = _drac(strong_augmentation="shift")
UCB = _drac(strong_augmentation="selected", selector="ucb")
RL2 = _drac(strong_augmentation="selected", selector="rl2")
META = _drac(strong_augmentation="selected", selector="meta", candidates="identity")
