"""A policy that keeps descending its auxiliary loss during a test episode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.descent import replaced
from jaxgap.agents.method import Batch, Context, weak_views
from jaxgap.core.policy import Policy, static


class Adaptation(NamedTuple):
    """The parameters that adapt, their Adam state, and the start of the latest transition."""

    moved: dict[str, jax.Array]
    memory: Any
    key: jax.Array
    obs: jax.Array
    action: jax.Array
    begun: jax.Array


class AdaptivePolicy(ActorPolicy):
    """Each episode starts from the trained weights and a fresh Adam.

    Before every action but the first, it takes one step on `adaptation_batch_size` augmented copies
    of the latest transition. It never sees a reward.
    """

    learner: Any = static(None)

    def init(self, key: jax.Array) -> Adaptation:
        descent = self.learner.descents["auxiliary"]
        side, depth = self.image_size, self.networks.channels * self.frame_stack
        obs = jnp.zeros((side, side, depth), jnp.uint8)
        action, begun = jnp.zeros(self.learner.action_size), jnp.zeros((), bool)
        return Adaptation(
            descent.moved(self.params), descent.init(self.params), key, obs, action, begun
        )

    def given(self, carry: Adaptation) -> Policy:
        return self.replace(params=replaced(self.params, carry.moved))

    def step(
        self, carry: Adaptation, obs: jax.Array, noise: jax.Array | None
    ) -> tuple[Adaptation, jax.Array]:
        settings, descent = self.learner.settings, self.learner.descents["auxiliary"]
        key, view_key, loss_key = jax.random.split(carry.key, 3)
        transition = Batch(carry.obs, carry.action, jnp.zeros(()), jnp.zeros(()), obs)
        batch = jax.tree.map(
            lambda x: jnp.broadcast_to(x, (settings.adaptation_batch_size, *x.shape)), transition
        )
        params = replaced(self.params, carry.moved)
        context = Context(settings, self.networks, params, params)
        views = weak_views(view_key, batch, context)
        params, memory, _ = descent.step(
            lambda p: (
                self.learner.method.auxiliary.loss(
                    loss_key, batch, views, context._replace(params=p)
                ),
                None,
            ),
            params,
            carry.memory,
        )
        moved, memory = jax.tree.map(
            lambda new, old: jnp.where(carry.begun, new, old),
            (descent.moved(params), memory),
            carry[:2],
        )
        _, action = ActorPolicy.step(
            self.replace(params=replaced(self.params, moved)), (), obs, noise
        )
        return Adaptation(moved, memory, key, obs, action, jnp.ones((), bool)), action

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        return {}
