"""Heads above a state that is filtered over time, which therefore learn from whole windows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.batch import Batch, each_step
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy
from jaxgap.core.settings import Settings
from jaxgap.nets.encoders import Hook
from jaxgap.nets.sequences import Beliefs, StateSpace


class History(NamedTuple):
    """Windows of images and the actions between them; a view of their first or `later` steps.

    `valid` and `start` are those of `Windows`.
    """

    images: jax.Array
    actions: jax.Array
    valid: jax.Array | None = None
    start: Any = None
    later: bool = False


def flattened(batch: Batch) -> Batch:
    """The batch whose transitions are all the steps of its windows."""
    w = batch.windows
    parts = w.obs[:, :-1], w.action, w.reward, w.discount, w.obs[:, 1:]
    return batch.with_transitions(*(jnp.reshape(x, (-1, *x.shape[2:])) for x in parts))


class RecurrentNetworks(Networks):
    """The neck is a recurrent state-space model. A window without a `start` begins at zero."""

    @classmethod
    def heads(
        cls, settings: Settings, action_size: int, dtype: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        if not settings.neck_size:
            raise JaxgapError(
                f"neck_size is the size of {settings.agent}'s memory; it cannot be 0."
            )
        neck = StateSpace(settings.neck_size, settings.feature_size, dtype=dtype)
        return neck, *super().heads(settings, action_size, dtype, **options)[1:]

    def init_neck(self, key: jax.Array, convolved: jax.Array) -> tuple[jax.Array, Params]:
        actions = jnp.zeros((1, 1, self.action_size))
        beliefs, variables = self.neck.init_with_output(key, convolved[:, None], actions)
        return beliefs.state[:, 0], variables["params"]

    def beliefs(
        self, params: Params, history: History, hook: Hook | None = None, key: Any = None
    ) -> Beliefs:
        """With a `key` the stochastic state is sampled; otherwise it is the posterior's mean."""
        convolved = each_step(lambda x: self.convolve(params, x, hook)[0], history.images)
        state, action = history.start or (None, jnp.zeros_like(history.actions[:, 0]))
        before = jnp.concatenate([action[:, None], history.actions], axis=1)
        inputs = convolved, before, state, key, history.valid
        return self.neck.apply({"params": params["neck"]}, *inputs)

    def encode(self, params: Params, images: Any, hook: Hook | None = None) -> jax.Array:
        state = self.beliefs(params, images, hook).state
        return (state[:, 1:] if images.later else state[:, :-1]).reshape(-1, state.shape[-1])


class RecurrentPolicy(ActorPolicy):
    """Its carry is the filtered state and the last action. `state` is that state, once given."""

    state: jax.Array | None = None

    def init(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.zeros(self.networks.neck.size), jnp.zeros(self.networks.action_size)

    def given(self, carry: Any) -> Policy:
        return self.replace(state=carry[0])

    def narrow(self, convolved: jax.Array) -> jax.Array:
        return (
            self._filter(self.init(jax.random.key(0)), convolved)
            if self.state is None
            else self.state
        )

    def perceive(self, carry: Any, obs: jax.Array) -> tuple[Any, jax.Array]:
        state = self._filter(carry, self.features(obs, "conv"))
        return state, self.replace(state=state).features(obs)

    def remember(self, carry: Any, action: jax.Array) -> Any:
        return carry, action

    def _filter(self, carry: Any, convolved: jax.Array) -> jax.Array:
        (state, action), neck = carry, self.networks.neck
        inputs = convolved[None, None], action[None, None], state[None]
        return neck.apply({"params": self.params["neck"]}, *inputs).state[0, 0]
