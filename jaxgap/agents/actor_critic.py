"""What the off-policy actor-critics share: twin critics, targets, and the order of an update."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxgap import augment
from jaxgap.agents import recurrent
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.adaptive import AdaptivePolicy
from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.descent import Descent, flat, replaced
from jaxgap.agents.due import Due, when
from jaxgap.agents.learner import Learner, LearnerState, Metrics
from jaxgap.agents.method import View, Views
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import stream
from jaxgap.nets.encoders import Hook


class ActorCritic(Learner):
    """Pure `init`, `act` and `update`. A subclass says how actions are drawn."""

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

    @functools.cached_property
    def networks(self) -> Networks:
        return self._networks(self.settings.precision)

    @property
    def own_descents(self) -> dict[str, Descent]:
        settings = self.settings
        adam, trains = optax.adam(settings.learning_rate), ("encoder", "neck", "critic")
        actor = optax.adam(settings.actor_learning_rate or settings.learning_rate)
        return {"critic": Descent(adam, trains), "actor": Descent(actor, ("actor",))}

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        settings = self.settings
        params = self._networks(settings.precision, True).init(key, settings.frame_stack)
        averaged = ("critic", "encoder", "neck") if settings.target_encoder else ("critic",)
        return params | self.own_params(), averaged

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> ActorPolicy:
        """The policy of `state.params`. For evaluation it is deterministic, and always float32."""
        settings, auxiliary = self.settings, self.method.auxiliary
        nets = self._networks(settings.precision if training else "float32", adapted)
        kept = ["adapter", "encoder", "statistics", "neck", "actor"]
        kept += (
            list(self.own_params())
            if training
            else ["auxiliary"] * bool(auxiliary and auxiliary.at_test_time)
        )
        return (recurrent.RecurrentPolicy if self.method.recurrent else ActorPolicy)(
            {name: params[name] for name in kept if name in params},
            nets.with_running_statistics() if training or settings.running_statistics else nets,
            stochastic=training,
            image_size=settings.image_size,
            action_repeat=settings.action_repeat,
            frame_stack=settings.frame_stack,
            observes=settings.observes,
            task=settings.task,
        )

    def variants(self, params: Params) -> dict[str, ActorPolicy]:
        """The policies to report, by the name that results give them. The first is the default."""
        policy, auxiliary, adapter = self.policy(params), self.method.auxiliary, self.method.adapter
        if adapter and adapter.optional:
            return {"not-adapted": policy, "adapted": self.policy(params, adapted=True)}
        if auxiliary and auxiliary.at_test_time:
            return {"not-adapted": policy, "adapted": AdaptivePolicy(**vars(policy), learner=self)}
        return {"running-statistics" if self.settings.running_statistics else "default": policy}

    def act(self, state: LearnerState, obs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """The action for one observation: sampled if there is a `key`, otherwise the mean."""
        if self.method.recurrent:
            raise JaxgapError(f"{self.settings.agent} has memory. Use policy(state.params).step.")
        noise = None if key is None else jax.random.normal(key, (self.action_size,))
        return self.policy(state.params, training=key is not None).step((), obs, noise)[1]

    def update(
        self,
        state: LearnerState,
        batch: Batch,
        key: jax.Array,
        step: Any = 0,
        due: Due | None = None,
    ) -> tuple[LearnerState, Metrics]:
        """Steps the critic, the actor and the targets, the auxiliary loss, then the selector.

        Each waits for a `step` that its period divides; until then its metrics are NaN. A `due`
        from `self.due(step)`, as a static argument, leaves the waiting parts out altogether.
        """
        due = due or self.due(step)
        view_key, target_key, actor_key, auxiliary_key = jax.random.split(key, 4)
        context = self.context(state, batch, step)._replace(first_stage=due.first_stage)
        batch = recurrent.flattened(batch) if self.method.recurrent else batch
        views = self.method.views(view_key, batch, context)
        known: dict[int, jax.Array] = {}

        def critic_step(state: LearnerState) -> tuple[LearnerState, Metrics]:
            seen, report = batch, {}
            if self.method.reward is not None:
                reward, memory = self.method.reward.change(
                    stream(key, "reward"), batch, views, context
                )
                seen, report["reward_change"] = (
                    batch._replace(reward=reward),
                    (reward - batch.reward).mean(),
                )
                state = state._replace(memory=state.memory | {"reward": memory})
            target = self.td_target(state, seen, views.target, target_key)
            fitted, action, target = self._mixed(key, views.critic, batch.action, target)
            statistics = self._statistics(state.params, views)
            state, (metrics, features) = self.descend(
                "critic", state, lambda p: self.critic_loss(p, fitted, action, target, key)
            )
            if due.critic is True and self.settings.feature_augmentation == "identity":
                for view, own, found in zip(views.critic, fitted, features, strict=True):
                    known.update({id(view.images): found} if own is view else {})
            if self.method.priority is not None:
                report["priority"] = self.method.priority(batch, views)
            return state._replace(params=state.params | statistics), metrics | report

        def actor_step(state: LearnerState) -> tuple[LearnerState, Metrics]:
            reuse = self.settings.reuse_features
            seen = [
                known[id(view.images)]
                if reuse and id(view.images) in known
                else self.networks.encode((context if reuse else state).params, view.images)
                for view in views.actor
            ]
            state, (loss, bonus) = self.descend(
                "actor", state, lambda p: self.actor_loss(p, views.actor, seen, actor_key)
            )
            state, report = self.after_actor(state, bonus, step)
            return state._replace(target=self._averaged(state)), report | {"actor_loss": loss}

        # An auxiliary loss that comes second starts with averages equal to what was learned.
        waits = not self.method.stages[0].auxiliary and due.first_stage
        metrics: Metrics = {}
        for flag, move in (
            (due.critic, critic_step),
            (due.actor, actor_step),
            (due.auxiliary, lambda s: self.auxiliary_step(s, batch, views, auxiliary_key, context)),
            (waits, lambda s: (self.follow(s, 1.0), {})),
            (due.selector, lambda s: self.selector_step(s, batch, stream(key, "select"), context)),
        ):
            state, report = when(flag, move, state)
            metrics |= report
        return state, metrics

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
        self,
        params: Params,
        views: tuple[View, ...],
        action: jax.Array,
        target: jax.Array,
        key: jax.Array,
    ) -> tuple[jax.Array, tuple[Metrics, list[jax.Array]]]:
        """The weighted squared errors of both heads. Also returns each view's features."""
        change, features = augment.parse(self.settings.feature_augmentation), []
        for index, view in enumerate(views):
            own = jax.random.fold_in(stream(key, "features"), index)
            hook = Hook(self.settings.feature_layer, functools.partial(change, own))
            features.append(self.networks.encode(params, view.images, hook))
        q = self.networks.q(
            params, jnp.concatenate(features), jnp.concatenate([action] * len(views))
        )
        q, loss = q.reshape(2, len(views), -1), jnp.float32(0)
        for index, view in enumerate(views):
            errors = q[:, index] - (target if view.anchor is None else q[:, view.anchor])
            loss += (view.weight * (errors**2).sum(0)).mean()
        return loss, ({"critic_loss": loss, "q": q[:, 0].mean()}, features)

    def actor_loss(
        self, params: Params, views: tuple[View, ...], features: list[jax.Array], key: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        """-(min Q + bonus), above the shared features. Also returns the loss and the mean bonus."""
        loss = total = jnp.float32(0)
        for index, view in enumerate(views):
            action, bonus = self.sample(params, features[index], jax.random.fold_in(key, index))
            scored = features[index if view.anchor is None else view.anchor]
            loss -= (view.weight * (self.networks.q(params, scored, action).min(0) + bonus)).mean()
            total += (view.weight * bonus).mean()
        return loss, (loss, total)

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        view_key, target_key = jax.random.split(key)
        views = self.method.views(view_key, batch, context)
        state = LearnerState(context.params, context.target, {})
        target = jax.lax.stop_gradient(self.td_target(state, batch, views.target, target_key))
        return self.critic_loss(context.params, views.critic, batch.action, target, key)[0]

    def _networks(self, precision: str, adapted: bool = False) -> Networks:
        kind = recurrent.RecurrentNetworks if self.method.recurrent else Networks
        adapter = self.method.adapter
        module = adapter.module if adapter and (adapted or not adapter.optional) else None
        return kind.create(self.settings, self.action_size, self.gaussian, precision, module)

    def _mixed(
        self, key: jax.Array, views: tuple[View, ...], action: jax.Array, target: jax.Array
    ) -> tuple[tuple[View, ...], jax.Array, jax.Array]:
        """MixReg, if it is on: blended views and targets, with the heavier sample's action."""
        if not self.settings.mixreg:
            return views, action, target
        mixture = augment.mixreg(stream(key, "mixreg"), len(action), self.settings.mixreg)
        blended = tuple(view._replace(images=mixture.blend(view.images)) for view in views)
        return blended, mixture.heavier(action), mixture.blend(target)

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
