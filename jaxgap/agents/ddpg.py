"""DrQ-v2's DDPG: a deterministic policy, explored with Gaussian noise that shrinks."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxgap.agents.actor import perturb
from jaxgap.agents.actor_critic import ActorCritic
from jaxgap.agents.learner import LearnerState, Metrics
from jaxgap.agents.networks import Params

_FIRST, _LAST, _CLIP = 1.0, 0.1, 0.3


class Ddpg(ActorCritic):
    gaussian = False

    def own_params(self) -> Params:
        return {"noise_scale": self.noise_scale(self.settings.warmup_steps)}

    def noise_scale(self, step: ArrayLike) -> jax.Array:
        """σ falls over `noise_steps` agent steps."""
        s = self.settings
        agent_step = s.agent_step(jnp.asarray(step))
        return jnp.float32(_FIRST + (_LAST - _FIRST) * jnp.clip(agent_step / s.noise_steps, 0, 1))

    def sample(
        self, params: Params, features: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """In the losses the noise is clipped, and there is no bonus."""
        mean, _ = self.networks.act(params, features)
        noise = params["noise_scale"] * jax.random.normal(key, mean.shape)
        return perturb(mean, jnp.clip(noise, -_CLIP, _CLIP)), jnp.zeros(len(mean))

    def after_actor(
        self, state: LearnerState, bonus: jax.Array, step: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        scale = {"noise_scale": self.noise_scale(step)}
        return state._replace(params=state.params | scale), scale
