"""What every learner does alike: its state, its descents, the auxiliary loss and the selector."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxgap import augment
from jaxgap.agents import averaging, outside, pretrained
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.batch import Batch, Windows
from jaxgap.agents.context import Context, augmentation
from jaxgap.agents.descent import Descent, replaced
from jaxgap.agents.due import Due, due
from jaxgap.agents.method import Layer, Method, View, Views
from jaxgap.agents.networks import Networks, Params
from jaxgap.agents.selectors import Feedback, Selector, Ucb
from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import stream
from jaxgap.core.settings import Settings
from jaxgap.nets.encoders import Hook

Metrics = dict[str, jax.Array]


class LearnerState(NamedTuple):
    """Named parameters, moving averages of some of them, and each loss's Adam state.

    `memory` holds whatever else changes, such as the state of the `selector` and the `reward` hook.
    """

    params: Params
    target: Params
    optimizers: dict[str, Any]
    memory: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class Learner:
    """Pure `init`, `act` and `update`. `assets` is DMC-GB's data folder, for a method's `data`."""

    takes_discrete: ClassVar[tuple[bool, ...]] = (False,)
    on_policy: ClassVar[bool] = False
    imitates: ClassVar[bool] = False

    settings: Settings
    method: Method
    action_size: int
    assets: str | Path | None = None

    def __post_init__(self) -> None:
        settings = self.settings
        for name, value in self.method.requires.items():
            if getattr(settings, name) != value:
                raise JaxgapError(f"{settings.agent} needs {name}={value}. Leave {name} unset.")
        if settings.stage_frames and settings.average_policy:
            raise JaxgapError("average_policy follows the actor's steps, so it takes no stages.")
        if settings.stage_frames and self.method.auxiliary is None:
            raise JaxgapError(f"{settings.agent} has no auxiliary loss, so stage_frames must be 0.")
        if not self.imitates and (settings.teacher or settings.teacher_frames):
            raise JaxgapError(
                f"{settings.agent} has no teacher. Leave teacher and teacher_frames unset, or "
                "choose a student, such as student-swap."
            )
        if not self.on_policy and (
            self.method.transform or settings.acting_augmentation != "identity"
        ):
            raise JaxgapError(
                f"Only PPO takes a transform or an acting_augmentation, and {settings.agent} "
                "learns from replay."
            )

    @classmethod
    def defaults(cls, preset: Layer) -> Layer:
        """Its settings, where they differ from the preset's."""
        return {}

    @classmethod
    def derived(cls, settings: Layer, chosen: Layer) -> Layer:
        """The settings that follow from all the others. `chosen` are those that the user gave."""
        return {"privileged": True} if pretrained.is_privileged(settings["encoder_weights"]) else {}

    @functools.cached_property
    def networks(self) -> Any:
        return self.built(self.settings.precision)

    @property
    def prioritized(self) -> bool:
        return self.method.priority is not None

    def kinds(self) -> tuple[type[Networks], dict[str, Any]]:
        """The class of its networks, and the options of their `heads`."""
        raise NotImplementedError

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> Any:
        """The policy of `state.params`. For evaluation it is always float32."""
        raise NotImplementedError

    @property
    def all_descents(self) -> dict[str, Descent]:
        raise NotImplementedError

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        """Fresh parameters, and the names of those that have a moving average."""
        raise NotImplementedError

    def own_memory(self) -> dict[str, Any]:
        return {}

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        """The loss that trains the encoder, as a function of `context.params`."""
        raise NotImplementedError

    @property
    def descents(self) -> dict[str, Descent]:
        frozen = "encoder" if self.settings.freeze_encoder else ""
        return {loss: descent.without(frozen) for loss, descent in self.all_descents.items()}

    def followed(self, params: Params) -> Params:
        """The parameters of which the auxiliary loss keeps a moving average."""
        auxiliary = self.method.auxiliary
        return self.descents["auxiliary"].moved(params) if auxiliary and auxiliary.averaged else {}

    def built(self, precision: str, adapted: bool = False) -> Networks:
        (kind, options), adapter = self.kinds(), self.method.adapter
        module = adapter.module if adapter and (adapted or not adapter.optional) else None
        return kind.create(self.settings, self.action_size, precision, module, **options)

    def acting(
        self, params: Params, kept: list[str], training: bool, adapted: bool
    ) -> dict[str, Any]:
        """The arguments of an `ActorPolicy` whose heads have the parameters `kept`."""
        params = params if training else averaging.in_place(params)
        s, kept = self.settings, ["adapter", "encoder", "statistics", "neck", *kept]
        nets = self.built(s.precision if training else "float32", adapted)
        stated = "image_size", "action_repeat", "frame_stack", "observes", "task"
        return {name: getattr(s, name) for name in stated} | {
            "params": {name: params[name] for name in kept if name in params},
            "networks": nets.with_running_statistics()
            if training or s.running_statistics
            else nets,
            "stochastic": training,
        }

    def variants(self, params: Params) -> dict[str, ActorPolicy]:
        """The policies to report, by the name that results give them. The first is the default."""
        policy, adapter = self.policy(params), self.method.adapter
        if adapter and adapter.optional:
            return {"not-adapted": policy, "adapted": self.policy(params, adapted=True)}
        return {"running-statistics" if self.settings.running_statistics else "default": policy}

    def act(self, state: LearnerState, obs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """The action for one observation: sampled if there is a `key`, otherwise the likeliest."""
        if self.method.recurrent:
            raise JaxgapError(f"{self.settings.agent} has memory. Use policy(state.params).step.")
        noise = None if key is None else jax.random.normal(key, (self.action_size,))
        policy = self.policy(state.params, training=key is not None)
        return policy.step(policy.init(jax.random.key(0)), obs, noise)[1]

    @property
    def selector(self) -> Selector:
        s = self.settings
        kind, count = registry.find("selector", s.selector).load(), len(values.names(s.candidates))
        return Ucb(count, s.ucb_weight) if kind is Ucb else kind(count)

    def init(self, key: jax.Array) -> LearnerState:
        return self._init(key, pretrained.weights(self.settings, self.networks.encoder))

    def shapes(self) -> LearnerState:
        """The state's shapes, without reading any pretrained weights."""
        return jax.eval_shape(lambda: self._init(jax.random.key(0), {}))

    def due(self, step: Any) -> Due:
        return due(self.settings, self.method, step)

    def frames(self, step: Any) -> Any:
        """How many had been collected by an update's `step`."""
        return jnp.maximum(self.settings.agent_step(step), 0) * self.settings.action_repeat

    def explores(self, agent_steps: int) -> bool:
        """Whether actions are uniform: in the warm-up, and in a first stage that has no policy."""
        s = self.settings
        waiting = agent_steps * s.action_repeat < s.stage_frames
        return agent_steps < s.warmup_steps or (waiting and not self.method.stages[0].learner)

    def supplies(self) -> dict[str, Any]:
        """The fields of a `Batch` that never change."""
        data = self.method.data and self.method.data(self.settings, self.assets)
        return {"outside": outside.pool(self.settings), "data": data}

    def blank_batch(self, size: int = 2) -> Batch:
        """Zeros in the shape of what replay gives, without the `supplies`."""
        s = self.settings
        shape: Any = (s.state_size,) if s.state_size else (s.image_size, s.image_size, s.channels)
        shape = *shape[:-1], shape[-1] * s.frame_stack
        dtype, steps = jnp.float32 if s.state_size else jnp.uint8, (size, s.sequence_length - 1)
        obs, action = jnp.zeros((size, *shape), dtype), jnp.zeros((size, self.action_size))
        windows = Windows(
            jnp.zeros((size, s.sequence_length, *shape), dtype),
            jnp.zeros((*steps, self.action_size)),
            jnp.zeros(steps),
            jnp.zeros(steps),
            valid=jnp.ones((size, s.sequence_length), bool),
            goal=obs if s.goal_steps else None,
        )
        batch = Batch(obs, action, jnp.zeros(size), jnp.zeros(size), obs, priority=jnp.ones(size))
        return batch._replace(sequences=windows if s.sequence_batch_size else None)

    def context(self, state: LearnerState, batch: Batch, step: Any = 0) -> Context:
        s, selected = self.settings, None
        pool = outside.pool(s) if batch.outside is None else batch.outside
        if s.selects:
            candidates = [
                augmentation(s, text, outside=pool) for text in values.names(s.candidates)
            ]
            selected = functools.partial(
                self.selector.augment, state.memory["selector"], candidates
            )
        followed = {name: x for name, x in state.target.items() if name != "auxiliary"}
        return Context(
            s,
            self.networks,
            state.params,
            state.params | followed,
            pool,
            selected,
            state.memory.get("reward"),
            self.frames(step),
            self.due(step).first_stage,
        )

    def descend(self, name: str, state: LearnerState, loss: Any) -> tuple[LearnerState, Any]:
        params, memory, extras = self.descents[name].step(
            loss, state.params, state.optimizers[name]
        )
        return state._replace(params=params, optimizers=state.optimizers | {name: memory}), extras

    def encoded(self, params: Params, views: tuple[View, ...], key: jax.Array) -> list[jax.Array]:
        """Each view's features, under the `feature_augmentation`."""
        s, features = self.settings, []
        change = augment.parse(s.feature_augmentation)
        for index, view in enumerate(views):
            own = jax.random.fold_in(stream(key, "features"), index)
            hook = Hook(s.feature_layer, change, own, s.feature_span)
            features.append(self.networks.encode(params, view.images, hook))
        return features

    def mixed(
        self, key: jax.Array, views: tuple[View, ...], action: jax.Array, target: Any
    ) -> tuple[tuple[View, ...], jax.Array, Any]:
        """MixReg, if it is on: blended views and targets, with the heavier sample's action."""
        if not self.settings.mixreg:
            return views, action, target
        mixture = augment.mixreg(stream(key, "mixreg"), len(action), self.settings.mixreg)
        blended = tuple(view._replace(images=mixture.blend(view.images)) for view in views)
        return blended, mixture.heavier(action), mixture.blend(target)

    def rewarded(
        self, state: LearnerState, batch: Batch, views: Views, key: jax.Array, context: Context
    ) -> tuple[LearnerState, Batch, Metrics]:
        """Applies the method's reward hook, if it has one."""
        if self.method.reward is None:
            return state, batch, {}
        reward, memory = self.method.reward.change(stream(key, "reward"), batch, views, context)
        report = {"reward_change": (reward - batch.reward).mean()}
        state = state._replace(memory=state.memory | {"reward": memory})
        return state, batch._replace(reward=reward), report

    def statistics(self, params: Params, views: tuple[View, ...]) -> Params:
        """The encoder's running statistics after one pass per view."""
        if "statistics" not in params:
            return {}
        for view in views:
            params = params | {"statistics": self.networks.convolve(params, view.images)[1]}
        return {"statistics": params["statistics"]}

    def auxiliary_loss(
        self, key: jax.Array, batch: Batch, views: Views, context: Context
    ) -> jax.Array:
        assert self.method.auxiliary is not None
        if batch.data is None and self.method.data:
            raise JaxgapError(f"{self.settings.agent} needs batch._replace(**agent.supplies()).")
        return self.method.auxiliary.loss(key, batch, views, context)

    def follow(self, state: LearnerState, rate: float) -> LearnerState:
        """Moves the auxiliary loss's moving averages, if it has any."""
        if "auxiliary" not in state.target:
            return state
        followed = optax.incremental_update(
            self.followed(state.params), state.target["auxiliary"], rate
        )
        return state._replace(target=state.target | {"auxiliary": followed})

    def feedback(self, key: jax.Array, batch: Batch, context: Context) -> Feedback:
        cut, descent = -max(len(batch.obs) // 10, 1), next(iter(self.descents.values()))

        def loss(rows: slice, moved: Params, selected: Callable[..., jax.Array]) -> jax.Array:
            own = context._replace(params=replaced(context.params, moved), selected=selected)
            return self.main_loss(key, batch.part(rows), own)

        return Feedback(
            batch.reward.mean() if batch.score is None else batch.score,
            descent.moved(context.params),
            functools.partial(loss, slice(cut)),
            functools.partial(loss, slice(cut, None), selected=augment.identity),
            self.settings.learning_rate,
        )

    def selector_step(
        self, state: LearnerState, batch: Batch, key: jax.Array, context: Context
    ) -> tuple[LearnerState, Metrics]:
        loss_key, own_key = jax.random.split(key)
        feedback = self.feedback(loss_key, batch, context)
        after = self.selector.learn(state.memory["selector"], own_key, feedback)
        shares = jax.nn.one_hot(after.get("choice", 0), self.selector.count)
        names = values.names(self.settings.candidates) if "choice" in after else ()
        report: Metrics = {}
        for name, share in zip(names, shares, strict=False):
            report[f"selected_{name}"] = report.get(f"selected_{name}", 0) + share
        return state._replace(memory=state.memory | {"selector": after}), report

    def _init(self, key: jax.Array, weights: Params) -> LearnerState:
        settings, auxiliary = self.settings, self.method.auxiliary
        network_key, auxiliary_key = jax.random.split(key)
        params, averaged = self.own_state(network_key)
        params |= pretrained.fitted(weights, params, settings)
        target = {name: params[name] for name in averaged if name in params}
        memory = self.own_memory()
        if settings.selects:
            memory["selector"] = self.selector.init(stream(key, "selector"))
        if self.method.reward is not None:
            memory["reward"] = jax.tree.map(jnp.float32, self.method.reward.memory)
        if auxiliary is not None:
            params["auxiliary"] = (
                auxiliary.init(auxiliary_key, Context(settings, self.networks, params, params))
                if auxiliary.init
                else self._parts(auxiliary_key, LearnerState(params, {}, {}, memory))
            )
            if followed := self.followed(params):
                target["auxiliary"] = followed
        if settings.average_policy:
            params = averaging.begun(params)
        optimizers = {loss: descent.init(params) for loss, descent in self.descents.items()}
        return LearnerState(params, jax.tree.map(jnp.copy, target), optimizers, memory)

    def _parts(self, key: jax.Array, state: LearnerState) -> Params:
        """Draws the parameters of each `part` that the method uses on a blank batch."""
        shapes: dict[str, Any] = {}

        def create(name: str, module: Any, inputs: Any) -> Params:
            shapes.setdefault(name, (module, jax.eval_shape(lambda: inputs)))
            found = jax.eval_shape(module.init, key, *inputs)["params"]
            return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), found)

        def rehearse() -> None:
            assert self.method.auxiliary is not None
            batch = self.blank_batch()._replace(outside=np.zeros((1, 4, 4, 3), np.uint8))  # type: ignore[arg-type]
            context = self.context(state, batch)._replace(create=create)
            self.method.auxiliary.loss(key, batch, self.method.views(key, batch, context), context)

        jax.eval_shape(rehearse)
        return {
            name: module.lazy_init(stream(key, name), *inputs)["params"]
            for name, (module, inputs) in shapes.items()
        }
