"""Soft actor-critic from pixels, in the form that DMC-GB trains it."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util
from jax.typing import ArrayLike

from jaxgap.agents.actor import ActorPolicy, Networks, Params, squash
from jaxgap.agents.method import Batch, Method, View
from jaxgap.core.settings import Settings

Metrics = dict[str, jax.Array]
_TRAINED_BY_CRITIC = "encoder", "critic"


class SacState(NamedTuple):
    """Parameters (`encoder`, `actor`, `critic`, `log_temperature`), their averages, Adam states."""

    params: Params
    target: Params
    optimizers: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Sac:
    """Pure `init`, `act` and `update`. The method decides which views each loss sees."""

    settings: Settings
    method: Method
    action_size: int

    @property
    def networks(self) -> Networks:
        return Networks.create(self.settings, self.action_size)

    def init(self, key: jax.Array) -> SacState:
        nets, settings = self.networks, self.settings
        keys = jax.random.split(key, 3)
        images = jnp.zeros((1, nets.input_size, nets.input_size, 3 * settings.frame_stack))
        encoder = nets.encoder.init(keys[0], images)["params"]
        features, actions = nets.encode(encoder, images), jnp.zeros((1, self.action_size))
        params = {
            "encoder": encoder,
            "actor": nets.actor.init(keys[1], features)["params"],
            "critic": nets.critic.init(keys[2], features, actions)["params"],
            "log_temperature": jnp.float32(math.log(settings.temperature)),
        }
        averaged = _TRAINED_BY_CRITIC if settings.target_encoder else ("critic",)
        optimizers = {
            loss: optimizer.init({name: params[name] for name in names})
            for loss, (optimizer, names) in self._optimizers.items()
        }
        return SacState(
            params, {name: jax.tree.map(jnp.copy, params[name]) for name in averaged}, optimizers
        )

    def policy(self, params: Params, training: bool = False) -> ActorPolicy:
        """The policy of `state.params`. For evaluation it is deterministic, and always float32."""
        settings = self.settings
        return ActorPolicy(
            {name: params[name] for name in ("encoder", "actor")},
            Networks.create(settings, self.action_size, None if training else "float32"),
            stochastic=training,
            image_size=settings.image_size,
            action_repeat=settings.action_repeat,
            frame_stack=settings.frame_stack,
            task=settings.task,
        )

    def act(self, state: SacState, obs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """The action for one observation: sampled if there is a `key`, otherwise the mean."""
        noise = None if key is None else jax.random.normal(key, (self.action_size,))
        return self.policy(state.params, training=key is not None).step((), obs, noise)[1]

    def update(
        self, state: SacState, batch: Batch, key: jax.Array, step: ArrayLike = 0
    ) -> tuple[SacState, Metrics]:
        """Steps the critic; then, when `actor_every` divides `step`, actor, temperature, targets.

        The actor's metrics are NaN on the other steps.
        """
        view_key, target_key, actor_key = jax.random.split(key, 3)
        views = self.method.views(view_key, batch, self.settings)
        target = self.td_target(state, batch, views.target, target_key)
        state, (metrics, features) = self._descend(
            "critic", state, lambda p: self.critic_loss(p, views.critic, batch.action, target)
        )
        known = {id(view.images): f for view, f in zip(views.critic, features, strict=True)}

        def slow_step(state: SacState) -> tuple[SacState, Metrics]:
            seen = [
                known[id(view.images)]
                if self.settings.reuse_features and id(view.images) in known
                else self.networks.encode(state.params["encoder"], view.images)
                for view in views.actor
            ]
            weights = [view.weight for view in views.actor]
            state, report = self._descend(
                "actor", state, lambda p: self.actor_loss(p, seen, weights, actor_key)
            )
            state, _ = self._descend(
                "temperature", state, lambda p: (self.temperature_loss(p, report["entropy"]), None)
            )
            return state._replace(target=self._averaged(state)), report

        skipped = dict.fromkeys(("actor_loss", "entropy", "temperature"), jnp.float32(jnp.nan))
        due = jnp.asarray(step) % self.settings.actor_every == 0
        state, report = jax.lax.cond(due, slow_step, lambda state: (state, skipped), state)
        return state, metrics | report

    def td_target(
        self, state: SacState, batch: Batch, views: tuple[View, ...], key: jax.Array
    ) -> jax.Array:
        """r + γ (min Q̄(o', a') - α log π(a'|o')), with a' from the online actor."""
        nets, params, value = self.networks, state.params, jnp.zeros_like(batch.reward)
        for index, view in enumerate(views):
            features = nets.encode(params["encoder"], view.images)
            action, log_prob = self._sample(params, features, jax.random.fold_in(key, index))
            if "encoder" in state.target:
                features = nets.encode(state.target["encoder"], view.images)
            q = self._q(state.target, features, action).min(0)
            value += view.weight * (q - jnp.exp(params["log_temperature"]) * log_prob)
        return batch.reward + batch.discount * value

    def critic_loss(
        self, params: Params, views: tuple[View, ...], action: jax.Array, target: jax.Array
    ) -> tuple[jax.Array, tuple[Metrics, list[jax.Array]]]:
        """The weighted squared TD errors of both heads. Also returns each view's features."""
        features = [self.networks.encode(params["encoder"], view.images) for view in views]
        q = self._q(params, jnp.concatenate(features), jnp.concatenate([action] * len(views)))
        errors = (q.reshape(2, len(views), -1) - target) ** 2
        loss = (errors.sum(0).mean(-1) * jnp.array([view.weight for view in views])).sum()
        return loss, ({"critic_loss": loss, "q": q.mean()}, features)

    def actor_loss(
        self, params: Params, features: list[jax.Array], weights: list[float], key: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        """α log π - min Q, above the convolutions."""
        temperature = jnp.exp(params["log_temperature"])
        loss = entropy = jnp.float32(0)
        for index, (seen, weight) in enumerate(zip(features, weights, strict=True)):
            action, log_prob = self._sample(params, seen, jax.random.fold_in(key, index))
            loss += weight * (temperature * log_prob - self._q(params, seen, action).min(0)).mean()
            entropy -= weight * log_prob.mean()
        return loss, {"actor_loss": loss, "entropy": entropy, "temperature": temperature}

    def temperature_loss(self, params: Params, entropy: jax.Array) -> jax.Array:
        """Drives the entropy towards minus the number of actuators."""
        return jnp.exp(params["log_temperature"]) * (entropy + self.action_size)

    @property
    def _optimizers(self) -> dict[str, tuple[optax.GradientTransformation, tuple[str, ...]]]:
        """Each loss's optimiser, and the parameters that it may move."""
        adam = optax.adam(self.settings.learning_rate)
        slow = optax.adam(self.settings.temperature_learning_rate, b1=0.5)
        return {
            "critic": (adam, _TRAINED_BY_CRITIC),
            "actor": (adam, ("actor",)),
            "temperature": (slow, ("log_temperature",)),
        }

    def _descend(self, name: str, state: SacState, loss: Any) -> tuple[SacState, Any]:
        optimizer, names = self._optimizers[name]
        moved = {key: state.params[key] for key in names}
        grads, extras = jax.grad(lambda p: loss(state.params | p), has_aux=True)(moved)
        updates, memory = optimizer.update(grads, state.optimizers[name])
        params = state.params | optax.apply_updates(moved, updates)  # type: ignore[operator]
        return state._replace(params=params, optimizers=state.optimizers | {name: memory}), extras

    def _averaged(self, state: SacState) -> Params:
        """The Q heads follow at `critic_tau`; the convolutions and projection at `encoder_tau`."""
        online = traverse_util.flatten_dict(state.params)

        def follow(path: tuple[Any, ...], old: jax.Array) -> jax.Array:
            is_encoder = path[0] == "encoder" or path[1] == "projection"
            tau = self.settings.encoder_tau if is_encoder else self.settings.critic_tau
            return old + tau * (online[path] - old)

        return dict(traverse_util.path_aware_map(follow, state.target))

    def _sample(
        self, params: Params, features: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        mean, log_std = self.networks.actor.apply({"params": params["actor"]}, features)
        return squash(mean, jnp.asarray(log_std), jax.random.normal(key, mean.shape))

    def _q(self, params: Params, features: jax.Array, action: jax.Array) -> Any:
        return self.networks.critic.apply({"params": params["critic"]}, features, action)
