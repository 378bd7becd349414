"""Soft actor-critic: a tanh-Gaussian policy, and a temperature that holds its entropy."""

import math

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxgap.agents.actor import squash
from jaxgap.agents.actor_critic import ActorCritic
from jaxgap.agents.descent import Descent
from jaxgap.agents.learner import LearnerState, Metrics
from jaxgap.agents.networks import Params


class Sac(ActorCritic):
    gaussian = True

    @property
    def own_descents(self) -> dict[str, Descent]:
        adam = optax.adam(
            self.settings.temperature_learning_rate, self.settings.temperature_momentum
        )
        return super().own_descents | {"temperature": Descent(adam, ("log_temperature",))}

    def own_params(self) -> Params:
        return {"log_temperature": jnp.float32(math.log(self.settings.temperature))}

    def sample(
        self, params: Params, features: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The bonus is -α log π."""
        mean, log_std = self.networks.act(params, features)
        action, log_prob = squash(mean, log_std, jax.random.normal(key, mean.shape))
        return action, -jnp.exp(params["log_temperature"]) * log_prob

    def after_actor(
        self, state: LearnerState, bonus: jax.Array, step: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        """Drives the entropy towards minus the number of actuators."""
        temperature = jnp.exp(state.params["log_temperature"])
        surplus = bonus / temperature + self.action_size
        state, _ = self.descend(
            "temperature", state, lambda p: (jnp.exp(p["log_temperature"]) * surplus, None)
        )
        return state, {"entropy": bonus / temperature, "temperature": temperature}
