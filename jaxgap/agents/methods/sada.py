"""SADA (Almuzairee et al., 2024): SVEA's split for the actor too, with geometric augmentations."""

import jax

from jaxgap.agents.method import Batch, Context, Layer, Method, Views, published, split_views
from jaxgap.agents.methods import drqv2
from jaxgap.agents.sac import Sac


def views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """The actor acts on both views, but the critic that scores it always sees the weak one."""
    split = split_views(key, batch, context)
    weak, strong = split.critic[0], split.critic[context.settings.critic_views]
    critic = tuple(view._replace(weight=0.25) for view in split.critic)
    return split._replace(critic=critic, actor=(weak, strong._replace(anchor=0)))


def settings(preset: Layer) -> Layer:
    rates = {"learning_rate": 5e-4, "temperature_learning_rate": 5e-4, "temperature_momentum": 0.9}
    own = rates | {"n_step": 1} if published(preset) else {}
    return drqv2.shared(preset) | own | {"strong_augmentation": "sada_mix"}


METHOD = Method(
    Sac,
    views,
    settings=settings,
    task_settings=lambda preset, task: {"action_repeat": 2} if published(preset) else {},
)
