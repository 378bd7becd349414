"""What every learner does alike: its state, its descents, the auxiliary loss and the selector."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxgap.agents import outside, pretrained
from jaxgap.agents.batch import Batch, Windows
from jaxgap.agents.context import Context, augmentation
from jaxgap.agents.descent import Descent, replaced
from jaxgap.agents.due import Due, due
from jaxgap.agents.method import Method, Views
from jaxgap.agents.networks import Params
from jaxgap.agents.selectors import Feedback, Selector
from jaxgap.augment import identity
from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import stream
from jaxgap.core.settings import Settings

Metrics = dict[str, jax.Array]


class LearnerState(NamedTuple):
    """Named parameters, moving averages of some of them, and each loss's Adam state.

    `memory` holds the state of the `selector` and of the `reward` hook, if there are any.
    """

    params: Params
    target: Params
    optimizers: dict[str, Any]
    memory: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class Learner:
    """Pure `init` and `update`. `assets` is DMC-GB's data folder, for a method's `data`."""

    settings: Settings
    method: Method
    action_size: int
    assets: str | Path | None = None

    def __post_init__(self) -> None:
        settings = self.settings
        for name, value in self.method.requires.items():
            if getattr(settings, name) != value:
                raise JaxgapError(f"{settings.agent} needs {name}={value}. Leave {name} unset.")
        if settings.stage_frames and self.method.auxiliary is None:
            raise JaxgapError(f"{settings.agent} has no auxiliary loss, so stage_frames must be 0.")

    @property
    def networks(self) -> Any:
        raise NotImplementedError

    @property
    def own_descents(self) -> dict[str, Descent]:
        raise NotImplementedError

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        """Fresh parameters, and the names of those that have a moving average."""
        raise NotImplementedError

    def main_loss(self, key: jax.Array, batch: Batch, context: Context) -> jax.Array:
        """The loss that trains the encoder, as a function of `context.params`."""
        raise NotImplementedError

    @property
    def descents(self) -> dict[str, Descent]:
        settings, found = self.settings, self.own_descents
        if settings.detach_encoder:
            found = {loss: descent.without("encoder") for loss, descent in found.items()}
        if (auxiliary := self.method.auxiliary) is not None:
            rate: Any = settings.auxiliary_learning_rate
            if warmup := settings.auxiliary_warmup:
                rate = optax.linear_schedule(rate / warmup, rate, warmup)
            found["auxiliary"] = Descent(optax.adam(rate), (*auxiliary.trains, "auxiliary"))
        if settings.freeze_encoder:
            found = {loss: descent.without("encoder") for loss, descent in found.items()}
        return found

    @property
    def selector(self) -> Selector:
        count = len(values.names(self.settings.candidates))
        return registry.find("selector", self.settings.selector).load()(count)

    def init(self, key: jax.Array) -> LearnerState:
        return self._init(key, pretrained.weights(self.settings, self.networks.encoder))

    def shapes(self) -> LearnerState:
        """The state's shapes, without reading any pretrained weights."""
        return jax.eval_shape(lambda: self._init(jax.random.key(0), {}))

    def due(self, step: Any) -> Due:
        return due(self.settings, self.method, step)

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
        shape: Any = (s.state_size,) if s.state_size else (s.image_size, s.image_size, 3)
        shape = *shape[:-1], shape[-1] * s.frame_stack
        dtype, steps = jnp.float32 if s.state_size else jnp.uint8, (size, s.sequence_length - 1)
        obs, action = jnp.zeros((size, *shape), dtype), jnp.zeros((size, self.action_size))
        windows = Windows(
            jnp.zeros((size, s.sequence_length, *shape), dtype),
            jnp.zeros((*steps, self.action_size)),
            jnp.zeros(steps),
            jnp.zeros(steps),
            valid=jnp.ones((size, s.sequence_length), bool),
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
            jnp.maximum(s.agent_step(step), 0) * s.action_repeat,
            self.due(step).first_stage,
        )

    def descend(self, name: str, state: LearnerState, loss: Any) -> tuple[LearnerState, Any]:
        params, memory, extras = self.descents[name].step(
            loss, state.params, state.optimizers[name]
        )
        return state._replace(params=params, optimizers=state.optimizers | {name: memory}), extras

    def auxiliary_step(
        self, state: LearnerState, batch: Batch, views: Views, key: jax.Array, context: Context
    ) -> tuple[LearnerState, Metrics]:
        """`context` is that of the update's start; its parameters are brought up to date."""
        auxiliary = self.method.auxiliary
        assert auxiliary is not None
        if batch.data is None and self.method.data:
            raise JaxgapError(f"{self.settings.agent} needs batch._replace(**agent.supplies()).")
        target = (
            replaced(state.params, state.target["auxiliary"])
            if auxiliary.averaged
            else state.params | state.target
        )

        def loss(params: Params) -> tuple[jax.Array, jax.Array]:
            value = auxiliary.loss(
                key, batch, views, context._replace(params=params, target=target)
            )
            return value, value

        state, value = self.descend("auxiliary", state, loss)
        return self.follow(state, self.settings.auxiliary_tau), {"auxiliary_loss": value}

    def follow(self, state: LearnerState, rate: float) -> LearnerState:
        """Moves the auxiliary loss's moving averages, if it has any."""
        if "auxiliary" not in state.target:
            return state
        online = self.descents["auxiliary"].moved(state.params)
        followed = optax.incremental_update(online, state.target["auxiliary"], rate)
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
            functools.partial(loss, slice(cut, None), selected=identity),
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
        target, memory = {name: params[name] for name in averaged if name in params}, {}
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
            if auxiliary.averaged:
                target["auxiliary"] = self.descents["auxiliary"].moved(params)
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
