"""What the off-policy actor-critics share: twin critics, targets, and the order of an update."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxgap.agents import averaging, recurrent
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.adaptive import AdaptivePolicy
from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.descent import Descent, adam, flat, replaced
from jaxgap.agents.due import Due, when
from jaxgap.agents.learner import Learner, LearnerState, Metrics
from jaxgap.agents.method import Layer, View, Views
from jaxgap.agents.networks import Networks, Params
from jaxgap.core import registry
from jaxgap.core.runtime import stream


def _value_range(settings: Layer, chosen: Layer) -> Layer:
    """The range that the critic's bins cover, unless the user gives it: that of the return.

    Where the task states none, the critic has bins only if the user asks for them.
    """
    if not settings["critic_bins"] or "lowest_value" in chosen or "highest_value" in chosen:
        return {}
    task = registry.find("task", settings["task"]).load()
    lowest, highest = getattr(task, "reward_range", (-math.inf, math.inf))
    if settings["discount"] == 1 or not math.isfinite(highest - lowest):
        return {"critic_bins": chosen.get("critic_bins", 0)}
    frames = settings["action_repeat"] / (1 - settings["discount"])
    # An episode that ends earns zero from then on.
    return {"lowest_value": frames * min(lowest, 0), "highest_value": frames * max(highest, 0)}


class ActorCritic(Learner):
    """A subclass says how actions are drawn."""

    gaussian: ClassVar[bool]

    @classmethod
    def derived(cls, settings: Layer, chosen: Layer) -> Layer:
        return {**super().derived(settings, chosen), **_value_range(settings, chosen)}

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

    def kinds(self) -> tuple[type[Networks], dict[str, Any]]:
        kind = recurrent.RecurrentNetworks if self.method.recurrent else Networks
        return kind, {"gaussian": self.gaussian}

    @property
    def all_descents(self) -> dict[str, Descent]:
        settings, found = self.settings, self.own_descents
        if settings.detach_encoder:
            found = {loss: descent.without("encoder") for loss, descent in found.items()}
        if (auxiliary := self.method.auxiliary) is not None:
            rate: Any = settings.auxiliary_learning_rate
            if warmup := settings.auxiliary_warmup:
                rate = optax.linear_schedule(rate / warmup, rate, warmup)
            found["auxiliary"] = Descent(optax.adam(rate), (*auxiliary.trains, "auxiliary"))
        return found

    @property
    def own_descents(self) -> dict[str, Descent]:
        settings = self.settings
        critic = adam(settings.learning_rate, settings.weight_decay)
        actor = adam(settings.actor_learning_rate or settings.learning_rate, settings.weight_decay)
        return {
            "critic": Descent(critic, ("encoder", "neck", "critic")),
            "actor": Descent(actor, ("actor",)),
        }

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        settings = self.settings
        params = self.built(settings.precision, True).init(key, settings.frame_stack)
        averaged = ("critic", "encoder", "neck") if settings.target_encoder else ("critic",)
        return params | self.own_params(), averaged

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> ActorPolicy:
        kept = list(self.own_params()) if training else ["auxiliary"] * self._adapts
        kind = recurrent.RecurrentPolicy if self.method.recurrent else ActorPolicy
        return kind(**self.acting(params, ["actor", *kept], training, adapted))

    def variants(self, params: Params) -> dict[str, ActorPolicy]:
        if not self._adapts:
            return super().variants(params)
        policy = self.policy(params)
        return {"not-adapted": policy, "adapted": AdaptivePolicy(**vars(policy), learner=self)}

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
            state, seen, report = self.rewarded(state, batch, views, key, context)
            target = self.td_target(state, seen, views.target, target_key)
            fitted, action, target = self.mixed(key, views.critic, batch.action, target)
            statistics = self.statistics(state.params, (*views.critic, *views.target))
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
            steps = (step - self.settings.warmup_steps) / self.settings.actor_every
            params, target = averaging.moved(state.params, steps), self._averaged(state)
            return state._replace(params=params, target=target), report | {"actor_loss": loss}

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

    def auxiliary_step(
        self, state: LearnerState, batch: Batch, views: Views, key: jax.Array, context: Context
    ) -> tuple[LearnerState, Metrics]:
        """`context` is that of the update's start; its parameters are brought up to date."""
        auxiliary = self.method.auxiliary
        assert auxiliary is not None
        target = (
            replaced(state.params, state.target["auxiliary"])
            if auxiliary.averaged
            else state.params | state.target
        )

        def loss(params: Params) -> tuple[jax.Array, jax.Array]:
            value = self.auxiliary_loss(
                key, batch, views, context._replace(params=params, target=target)
            )
            return value, value

        state, value = self.descend("auxiliary", state, loss)
        return self.follow(state, self.settings.auxiliary_tau), {"auxiliary_loss": value}

    def q(self, params: Params, features: jax.Array, action: jax.Array) -> jax.Array:
        """The lower of the two heads' Q-values, or with `average_critics` their mean."""
        both = self.networks.q(params, features, action)
        return both.mean(0) if self.settings.average_critics else both.min(0)

    def td_target(
        self, state: LearnerState, batch: Batch, views: tuple[View, ...], key: jax.Array
    ) -> jax.Array:
        """r + γ (Q̄(o', a') + bonus), with a' from the online actor."""
        nets = self.networks
        averaged = state.params | state.target
        value = jnp.zeros_like(batch.reward)
        for index, view in enumerate(views):
            features = nets.encode(state.params, view.images)
            action, bonus = self.sample(state.params, features, jax.random.fold_in(key, index))
            if self.settings.target_encoder:
                features = nets.encode(averaged, view.images)
            value += view.weight * (self.q(averaged, features, action) + bonus)
        return batch.reward + batch.discount * value

    def critic_loss(
        self,
        params: Params,
        views: tuple[View, ...],
        action: jax.Array,
        target: jax.Array,
        key: jax.Array,
    ) -> tuple[jax.Array, tuple[Metrics, list[jax.Array]]]:
        """The weighted errors of both heads. Also returns each view's features."""
        critic, features = self.networks.critic, self.encoded(params, views, key)
        inputs = jnp.concatenate(features), jnp.concatenate([action] * len(views))
        outputs = self.networks.judge(params, *inputs, method="outputs")
        outputs = outputs.reshape(2, len(views), len(action), -1)
        q, loss = critic.values(outputs), jnp.float32(0)
        for index, view in enumerate(views):
            if view.anchor is None:
                errors = critic.errors(outputs[:, index], target)
            else:
                errors = (q[:, index] - q[:, view.anchor]) ** 2
            loss += (view.weight * errors.sum(0)).mean()
        return loss, ({"critic_loss": loss, "q": q[:, 0].mean()}, features)

    def actor_loss(
        self, params: Params, views: tuple[View, ...], features: list[jax.Array], key: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        """-(Q + bonus), above the shared features. Also returns the loss and the mean bonus."""
        loss = total = jnp.float32(0)
        for index, view in enumerate(views):
            action, bonus = self.sample(params, features[index], jax.random.fold_in(key, index))
            scored = features[index if view.anchor is None else view.anchor]
            loss -= (view.weight * (self.q(params, scored, action) + bonus)).mean()
            total += (view.weight * bonus).mean()
        return loss, (loss, total)

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        view_key, target_key = jax.random.split(key)
        views = self.method.views(view_key, batch, context)
        state = LearnerState(context.params, context.target, {})
        target = jax.lax.stop_gradient(self.td_target(state, batch, views.target, target_key))
        return self.critic_loss(context.params, views.critic, batch.action, target, key)[0]

    @property
    def _adapts(self) -> bool:
        return bool(self.method.auxiliary and self.method.auxiliary.at_test_time)

    def _averaged(self, state: LearnerState) -> Params:
        """The Q heads follow at `critic_tau`; all below them at `encoder_tau`."""
        online, settings, changes = flat(state.params), self.settings, {}
        for path, old in flat(state.target).items():
            if not path.startswith("auxiliary."):
                tau = settings.critic_tau if path.startswith("critic.q") else settings.encoder_tau
                changes[path] = old + tau * (online[path] - old)
        return replaced(state.target, changes)
