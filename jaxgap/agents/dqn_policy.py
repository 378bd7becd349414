"""DQN's networks, and the ε-greedy policy that they define."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.policy import static
from jaxgap.core.runtime import key_from
from jaxgap.core.settings import Settings
from jaxgap.nets.distributions import Categorical, greedy
from jaxgap.nets.dqn import QNetwork


class DqnNetworks(Networks):
    """The Q-network is the critic, and there is no actor."""

    @classmethod
    def heads(
        cls, settings: Settings, action_size: int, dtype: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        s, code_size = settings, settings.feature_size * options["coded"]
        shape = s.hidden_size, s.atoms, s.value_limit, s.dueling, s.noisy, code_size
        return super().heads(s, action_size, dtype)[0], None, QNetwork(action_size, *shape, dtype)

    def values(self, params: Params, features: jax.Array, key: jax.Array | None = None) -> Any:
        """Q-values (..., actions). A `key` draws the noisy layers."""
        return self.critic.expected(self.judge(params, features, key))


class DqnPolicy(ActorPolicy):
    """Its last level, `hidden`, is the Q-network's first layer. Only training draws its noise."""

    epsilon: float = static(0.0)

    @property
    def levels(self) -> tuple[str, ...]:
        return (*super().levels[:-1], "hidden")

    def project(self, x: jax.Array) -> jax.Array:
        return self.networks.judge(self.params, x, method="hidden")

    def head(self, features: jax.Array) -> jax.Array:
        """Each action's probability."""
        outputs = self.networks.judge(self.params, features, method="head")
        return _epsilon_greedy(self.networks.critic.expected(outputs), self.epsilon)

    def probabilities(self, obs: jax.Array) -> jax.Array:
        return self.head(self.features(obs))

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        chances = self.probabilities(obs)
        if self.stochastic and noise is not None:
            features = self.narrow(self.features(obs, "conv"))
            values = self.networks.values(self.params, features, key_from(noise))  # type: ignore[attr-defined]
            chances = _epsilon_greedy(values, self.params["epsilon"])
        return carry, Categorical(jnp.log(chances)).sample(noise)


def _epsilon_greedy(values: jax.Array, epsilon: Any) -> jax.Array:
    return (1 - epsilon) * greedy(values) + epsilon / values.shape[-1]
