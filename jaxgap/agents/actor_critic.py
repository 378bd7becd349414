"""What the off-policy actor-critics share: twin critics, targets, views and an auxiliary loss."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxgap.agents import outside, pretrained
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.adaptive import AdaptivePolicy
from jaxgap.agents.descent import Descent, flat, replaced
from jaxgap.agents.method import Batch, Context, Method, View, Views
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.settings import Settings

Metrics = dict[str, jax.Array]


class LearnerState(NamedTuple):
    """Named parameters, moving averages of some of them, and each loss's Adam state."""

    params: Params
    target: Params
    optimizers: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class ActorCritic:
    """Pure `init`, `act` and `update`. A subclass says how actions are drawn."""

    settings: Settings
    method: Method
    action_size: int
    gaussian: ClassVar[bool]

    def own_params(self) -> Params:
        """The subclass's scalars."""
        raise NotImplementedError

    def sample(
        self, params: Params, features: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """An action for a loss, and the entropy bonus that it earns."""
        raise NotImplementedError

    def after_actor(
        self, state: LearnerState, bonus: jax.Array, step: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        """Moves the subclass's scalars, given the actor's mean `bonus`."""
        raise NotImplementedError

    @property
    def networks(self) -> Networks:
        return Networks.create(
            self.settings, self.action_size, self.gaussian, self.settings.precision
        )

    @property
    def descents(self) -> dict[str, Descent]:
        settings, auxiliary = self.settings, self.method.auxiliary
        adam, trains = optax.adam(settings.learning_rate), ("encoder", "neck", "critic")
        actor = optax.adam(settings.actor_learning_rate or settings.learning_rate)
        found = {"critic": Descent(adam, trains), "actor": Descent(actor, ("actor",))}
        if auxiliary is not None:
            found["auxiliary"] = Descent(
                optax.adam(settings.auxiliary_learning_rate), (*auxiliary.trains, "auxiliary")
            )
        frozen = {"encoder"} if settings.freeze_encoder else set()
        return {
            loss: d._replace(trains=tuple(p for p in d.trains if p not in frozen))
            for loss, d in found.items()
        }

    def init(self, key: jax.Array) -> LearnerState:
        return self._init(key, pretrained.weights(self.settings, self.networks.encoder))

    def shapes(self) -> LearnerState:
        """The state's shapes, without reading any pretrained weights."""
        return jax.eval_shape(lambda: self._init(jax.random.key(0), {}))

    def policy(self, params: Params, training: bool = False) -> ActorPolicy:
        """The policy of `state.params`. For evaluation it is deterministic, and always float32."""
        settings, auxiliary = self.settings, self.method.auxiliary
        nets = Networks.create(
            settings, self.action_size, self.gaussian, settings.precision if training else "float32"
        )
        kept = ["encoder", "statistics", "neck", "actor"]
        kept += (
            list(self.own_params())
            if training
            else ["auxiliary"] * bool(auxiliary and auxiliary.at_test_time)
        )
        return ActorPolicy(
            {name: params[name] for name in kept if name in params},
            nets.with_running_statistics() if training or settings.running_statistics else nets,
            stochastic=training,
            image_size=settings.image_size,
            action_repeat=settings.action_repeat,
            frame_stack=settings.frame_stack,
            task=settings.task,
        )

    def variants(self, params: Params) -> dict[str, ActorPolicy]:
        """The policies to report, by the name that results give them. The first is the default."""
        policy, auxiliary = self.policy(params), self.method.auxiliary
        if auxiliary is None or not auxiliary.at_test_time:
            return {"running-statistics" if self.settings.running_statistics else "default": policy}
        return {"not-adapted": policy, "adapted": AdaptivePolicy(**vars(policy), learner=self)}

    def act(self, state: LearnerState, obs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """The action for one observation: sampled if there is a `key`, otherwise the mean."""
        noise = None if key is None else jax.random.normal(key, (self.action_size,))
        return self.policy(state.params, training=key is not None).step((), obs, noise)[1]

    def context(self, state: LearnerState, batch: Batch) -> Context:
        pool = outside.pool(self.settings) if batch.outside is None else batch.outside
        return Context(
            self.settings, self.networks, state.params, state.params | state.target, pool
        )

    def update(
        self, state: LearnerState, batch: Batch, key: jax.Array, step: ArrayLike = 0
    ) -> tuple[LearnerState, Metrics]:
        """Steps the critic, the actor and the targets, then the auxiliary loss.

        The last two wait until `actor_every` and `auxiliary_every` divide `step`; until then their
        metrics are NaN.
        """
        view_key, target_key, actor_key, auxiliary_key = jax.random.split(key, 4)
        views = self.method.views(view_key, batch, self.context(state, batch))
        target = self.td_target(state, batch, views.target, target_key)
        statistics = self._statistics(state.params, views)
        state, (metrics, features) = self.descend(
            "critic", state, lambda p: self.critic_loss(p, views.critic, batch.action, target)
        )
        state = state._replace(params=state.params | statistics)
        known = {id(view.images): f for view, f in zip(views.critic, features, strict=True)}

        def actor_step(state: LearnerState) -> tuple[LearnerState, Metrics]:
            seen = [
                known[id(view.images)]
                if self.settings.reuse_features and id(view.images) in known
                else self.networks.encode(state.params, view.images)
                for view in views.actor
            ]
            state, (loss, bonus) = self.descend(
                "actor", state, lambda p: self.actor_loss(p, views.actor, seen, actor_key)
            )
            state, report = self.after_actor(state, bonus, step)
            return state._replace(target=self._averaged(state)), report | {"actor_loss": loss}

        state, report = _every(self.settings.actor_every, step, actor_step, state)
        if self.method.auxiliary is not None:
            state, extra = _every(
                self.settings.auxiliary_every,
                step,
                lambda s: self._auxiliary_step(s, batch, views, auxiliary_key),
                state,
            )
            report |= extra
        return state, metrics | report

    def td_target(
        self, state: LearnerState, batch: Batch, views: tuple[View, ...], key: jax.Array
    ) -> jax.Array:
        """r + γ (min Q̄(o', a') + bonus), with a' from the online actor."""
        nets = self.networks
        averaged = state.params | state.target
        value = jnp.zeros_like(batch.reward)
        for index, view in enumerate(views):
            features = nets.encode(state.params, view.images)
            action, bonus = self.sample(state.params, features, jax.random.fold_in(key, index))
            if self.settings.target_encoder:
                features = nets.encode(averaged, view.images)
            value += view.weight * (nets.q(averaged, features, action).min(0) + bonus)
        return batch.reward + batch.discount * value

    def critic_loss(
        self, params: Params, views: tuple[View, ...], action: jax.Array, target: jax.Array
    ) -> tuple[jax.Array, tuple[Metrics, list[jax.Array]]]:
        """The weighted squared errors of both heads. Also returns each view's features."""
        features = [self.networks.encode(params, view.images) for view in views]
        q = self.networks.q(
            params, jnp.concatenate(features), jnp.concatenate([action] * len(views))
        )
        q, loss = q.reshape(2, len(views), -1), jnp.float32(0)
        for index, view in enumerate(views):
            errors = q[:, index] - (target if view.anchor is None else q[:, view.anchor])
            loss += view.weight * (errors**2).sum(0).mean()
        return loss, ({"critic_loss": loss, "q": q[:, 0].mean()}, features)

    def actor_loss(
        self, params: Params, views: tuple[View, ...], features: list[jax.Array], key: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        """-(min Q + bonus), above the shared features. Also returns the loss and the mean bonus."""
        loss = total = jnp.float32(0)
        for index, view in enumerate(views):
            action, bonus = self.sample(params, features[index], jax.random.fold_in(key, index))
            scored = features[index if view.anchor is None else view.anchor]
            loss -= view.weight * (self.networks.q(params, scored, action).min(0) + bonus).mean()
            total += view.weight * bonus.mean()
        return loss, (loss, total)

    def descend(self, name: str, state: LearnerState, loss: Any) -> tuple[LearnerState, Any]:
        params, memory, extras = self.descents[name].step(
            loss, state.params, state.optimizers[name]
        )
        return LearnerState(params, state.target, state.optimizers | {name: memory}), extras

    def _init(self, key: jax.Array, weights: Params) -> LearnerState:
        settings, auxiliary = self.settings, self.method.auxiliary
        network_key, auxiliary_key = jax.random.split(key)
        params = self.networks.init(network_key, settings.frame_stack) | self.own_params()
        params |= pretrained.fitted(weights, params, settings)
        averaged = ("critic", "encoder", "neck") if settings.target_encoder else ("critic",)
        target = {name: params[name] for name in averaged if name in params}
        if auxiliary is not None:
            params["auxiliary"] = auxiliary.init(
                auxiliary_key, Context(settings, self.networks, params, params)
            )
            if auxiliary.averaged:
                target["auxiliary"] = self.descents["auxiliary"].moved(params)
        optimizers = {loss: descent.init(params) for loss, descent in self.descents.items()}
        return LearnerState(params, jax.tree.map(jnp.copy, target), optimizers)

    def _statistics(self, params: Params, views: Views) -> Params:
        """The encoder's running statistics after one pass per view."""
        if "statistics" not in params:
            return {}
        for view in (*views.critic, *views.target):
            params = params | {"statistics": self.networks.convolve(params, view.images)[1]}
        return {"statistics": params["statistics"]}

    def _averaged(self, state: LearnerState) -> Params:
        """The Q heads follow at `critic_tau`; all below them at `encoder_tau`."""
        online, settings, changes = flat(state.params), self.settings, {}
        for path, old in flat(state.target).items():
            if not path.startswith("auxiliary."):
                tau = settings.critic_tau if path.startswith("critic.q") else settings.encoder_tau
                changes[path] = old + tau * (online[path] - old)
        return replaced(state.target, changes)

    def _auxiliary_step(
        self, state: LearnerState, batch: Batch, views: Views, key: jax.Array
    ) -> tuple[LearnerState, Metrics]:
        auxiliary, context = self.method.auxiliary, self.context(state, batch)
        assert auxiliary is not None
        if auxiliary.averaged:
            context = context._replace(target=replaced(state.params, state.target["auxiliary"]))
        state, loss = self.descend(
            "auxiliary",
            state,
            lambda p: (auxiliary.loss(key, batch, views, context._replace(params=p)),) * 2,
        )
        if auxiliary.averaged:
            online = self.descents["auxiliary"].moved(state.params)
            followed = optax.incremental_update(
                online, state.target["auxiliary"], self.settings.auxiliary_tau
            )
            state = state._replace(target=state.target | {"auxiliary": followed})
        return state, {"auxiliary_loss": loss}


def _every(
    period: int, step: ArrayLike, move: Callable[[LearnerState], Any], state: LearnerState
) -> Any:
    """`move(state)` if `period` divides `step`; otherwise the state, with NaN for each metric."""
    if period == 1:
        return move(state)
    skipped = dict.fromkeys(jax.eval_shape(move, state)[1], jnp.float32(jnp.nan))
    return jax.lax.cond(
        jnp.asarray(step) % period == 0, move, lambda state: (state, skipped), state
    )
