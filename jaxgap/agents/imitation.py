"""Students: an encoder and an actor that learn a teacher's actions from augmented frames."""

import dataclasses
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from jaxgap.agents import averaging, teachers
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.descent import Descent, adam
from jaxgap.agents.due import Due, when
from jaxgap.agents.learner import Learner, LearnerState, Metrics
from jaxgap.agents.method import Layer, View, Views
from jaxgap.agents.networks import Networks, Params
from jaxgap.core import presets
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy
from jaxgap.core.runtime import stream
from jaxgap.core.settings import Settings
from jaxgap.nets import moments
from jaxgap.nets.heads import Actor, Projection


def action_errors(
    networks: Networks, params: Params, projected: jax.Array, taught: jax.Array
) -> jax.Array:
    """The student's mean actions, from its actor's projection, minus the teacher's.

    Their norm is the policy deviation of Lyu et al. between the two. Both are (batch, actions).
    """
    action = jnp.tanh(networks.act(params, projected, "head")[0])
    chex.assert_equal_shape([action, taught])
    return action - jax.lax.stop_gradient(taught)


def student_views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """One view for the actor: the `strong_augmentation` of the `augmentation`."""
    weak_key, strong_key = jax.random.split(key)
    weak = context.weak(weak_key, batch.obs)
    strong = context.augmented(context.settings.strong_augmentation, strong_key, weak)
    return Views(critic=(), actor=(View(strong),), target=())


class StudentNetworks(Networks):
    @classmethod
    def heads(
        cls, settings: Settings, action_size: int, dtype: DTypeLike, **options: object
    ) -> tuple[Projection | None, Actor, None]:
        neck, actor, _ = super().heads(settings, action_size, dtype, **options)
        return neck, actor, None


@dataclasses.dataclass(frozen=True)
class Imitation(Learner):
    """Beside the networks' own, `params` has the `readout` of the sensors.

    A batch's `notes` are the teacher's actions, followed by the sensors. A batch without notes
    teaches its own actions.

    Attributes:
      teacher: labels the frames that training collects.
    """

    imitates: ClassVar[bool] = True

    teacher: Policy | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        method = self.method
        if method.auxiliary or method.reward or method.priority or method.recurrent:
            raise JaxgapError("A student takes views and settings, and no other part of a method.")

    @classmethod
    def defaults(cls, preset: Layer) -> Layer:
        return presets.STUDENTS.get(preset["preset"], presets.STUDENT)

    @classmethod
    def derived(cls, settings: Layer, chosen: Layer) -> Layer:
        return {**super().derived(settings, chosen), **teachers.derived(settings, chosen)}

    def kinds(self) -> tuple[type[Networks], dict[str, bool]]:
        return StudentNetworks, {"gaussian": False}

    @property
    def all_descents(self) -> dict[str, Descent]:
        optimizer = adam(self.settings.learning_rate, self.settings.weight_decay)
        return {"imitation": Descent(optimizer, ("encoder", "neck", "actor", "readout"))}

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        s = self.settings
        readout = {
            "kernel": jnp.zeros((s.feature_size, s.sensor_size)),
            "bias": jnp.zeros(s.sensor_size),
        }
        params = self.networks.init(key, s.frame_stack)
        return params | ({"readout": readout} if s.sensor_size else {}), ()

    def own_memory(self) -> dict[str, moments.Moments]:
        size = self.settings.sensor_size
        return {"sensors": moments.no_moments(size)} if size else {}

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> ActorPolicy:
        """Its own episodes are those of the averaged weights too, and take the mean action."""
        arguments = self.acting(averaging.in_place(params), ["actor"], training, adapted)
        return ActorPolicy(**arguments).replace(stochastic=False)

    def update(
        self,
        state: LearnerState,
        batch: Batch,
        key: jax.Array,
        step: ArrayLike = 0,
        due: Due | None = None,
    ) -> tuple[LearnerState, Metrics]:
        """Takes one step on the loss, moves the policy's average, then the selector if due."""
        due = due or self.due(step)
        context = self.context(state, batch, step)
        views = self.method.views(stream(key, "views"), batch, context).actor
        sensors = None
        if self.settings.sensor_size and batch.notes is not None:
            sensors = batch.notes[:, self.action_size :]
            seen = moments.updated(state.memory["sensors"], sensors)
            state = state._replace(memory=state.memory | {"sensors": seen})
            sensors = moments.standardized(seen, sensors)
        statistics = self.statistics(state.params, views)
        state, metrics = self.descend(
            "imitation", state, lambda p: self.loss(p, views, self._taught(batch), sensors, key)
        )
        params = averaging.moved(state.params | statistics, step - self.settings.warmup_steps)
        state = state._replace(params=params)

        def select(state: LearnerState) -> tuple[LearnerState, Metrics]:
            return self.selector_step(state, batch, stream(key, "select"), context)

        state, selected = when(due.selector, select, state)
        return state, metrics | selected

    def loss(
        self,
        params: Params,
        views: tuple[View, ...],
        taught: jax.Array,
        sensors: jax.Array | None,
        key: jax.Array,
    ) -> tuple[jax.Array, Metrics]:
        """The mean squared error of the actions, plus `sensor_weight` times that of the sensors.

        The standardised `sensors` are read off the actor's projection by one linear layer.
        """
        action_loss = sensor_loss = jnp.float32(0)
        for view, features in zip(views, self.encoded(params, views, key), strict=True):
            projected = self.networks.act(params, features, "project")
            errors = action_errors(self.networks, params, projected, taught)
            action_loss += (view.weight * (errors**2).mean(-1)).mean()
            if sensors is not None:
                guess = projected @ params["readout"]["kernel"] + params["readout"]["bias"]
                sensor_loss += (view.weight * ((guess - sensors) ** 2).mean(-1)).mean()
        metrics = {"imitation_loss": action_loss}
        if sensors is not None:
            metrics["sensor_loss"] = sensor_loss
        return action_loss + self.settings.sensor_weight * sensor_loss, metrics

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        views = self.method.views(stream(key, "views"), batch, context).actor
        return self.loss(context.params, views, self._taught(batch), None, key)[0]

    def _taught(self, batch: Batch) -> jax.Array:
        return batch.action if batch.notes is None else batch.notes[:, : self.action_size]
