"""What PPO and DQN share: one network, and one Adam step on the sum of all losses."""

from typing import Any

import jax
import optax

from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.descent import Descent, replaced
from jaxgap.agents.due import Due, when
from jaxgap.agents.learner import Learner, LearnerState, Metrics
from jaxgap.agents.method import Views
from jaxgap.agents.networks import Params
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import stream

_TRAINED = ("encoder", "neck", "actor", "critic", "auxiliary")


class Joint(Learner):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.settings.average_policy:
            raise JaxgapError("PPO and DQN keep no average of their policy. Unset average_policy.")

    def own_loss(
        self, key: jax.Array, batch: Batch, views: Views, context: Context
    ) -> tuple[jax.Array, Metrics]:
        """The learner's loss, as a function of `context.params`."""
        raise NotImplementedError

    def shown(self, batch: Batch, context: Context) -> Batch:
        """The batch as the method's functions get it."""
        return batch

    def after_step(self, before: Params, state: LearnerState, due: Due, step: Any) -> LearnerState:
        return state

    @property
    def all_descents(self) -> dict[str, Descent]:
        s = self.settings
        adam = optax.adam(s.learning_rate, eps=s.adam_epsilon)
        clipped = optax.chain(optax.clip_by_global_norm(s.gradient_norm), adam)
        return {"main": Descent(clipped, _TRAINED)}

    def followed(self, params: Params) -> Params:
        """At a rate of 1, the average would be a copy, so none is kept."""
        auxiliary = self.method.auxiliary
        kept = auxiliary and auxiliary.averaged and self.settings.auxiliary_tau < 1
        return self.descents["main"].moved(params) if kept else {}

    def context(self, state: LearnerState, batch: Batch, step: Any = 0) -> Context:
        context = super().context(state, batch, step)
        averaged = replaced(state.params, state.target.get("auxiliary", {}))
        return context._replace(target=averaged, bootstrap=context.target)

    def update(
        self,
        state: LearnerState,
        batch: Batch,
        key: jax.Array,
        step: Any = 0,
        due: Due | None = None,
    ) -> tuple[LearnerState, Metrics]:
        """Moves the selector if it is due, then takes one step on the losses that are."""
        due = due or self.due(step)

        def select(state: LearnerState) -> tuple[LearnerState, Metrics]:
            context = self.context(state, batch, step)
            return self.selector_step(state, batch, stream(key, "select"), context)

        state, selected = when(due.selector, select, state)
        context = self.context(state, batch, step)._replace(first_stage=due.first_stage)
        seen = self.shown(batch, context)
        views = self.method.views(stream(key, "views"), seen, context)
        state, seen, rewarded = self.rewarded(state, seen, views, key, context)
        state, metrics = self.descend(
            "main", state, lambda p: self.losses(key, seen, views, context._replace(params=p), due)
        )
        if self.method.priority is not None:
            metrics["priority"] = self.method.priority(batch, views)
        state = state._replace(params=state.params | self.statistics(context.params, views.critic))
        state = self.after_step(context.params, state, due, step)
        return self.follow(state, self.settings.auxiliary_tau), metrics | selected | rewarded

    def losses(
        self, key: jax.Array, batch: Batch, views: Views, context: Context, due: Due
    ) -> tuple[jax.Array, Metrics]:
        total: Any = 0.0
        metrics, params = dict[str, jax.Array](), context.params
        if due.critic is not False:
            if self.settings.detach_encoder:
                params = params | {"encoder": jax.lax.stop_gradient(params["encoder"])}
            loss, metrics = self.own_loss(key, batch, views, context._replace(params=params))
            total += due.critic * loss
        if due.auxiliary is not False:
            loss = self.auxiliary_loss(stream(key, "auxiliary"), batch, views, context)
            total += due.auxiliary * self.settings.auxiliary_weight * loss
            metrics["auxiliary_loss"] = loss
        return total, metrics

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        batch = self.shown(batch, context)
        views = self.method.views(stream(key, "views"), batch, context)
        due = Due(True, False, self.method.auxiliary is not None, False, context.first_stage)
        return self.losses(key, batch, views, context, due)[0]
