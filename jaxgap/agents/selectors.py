"""Rules that pick, or learn, the augmentation `selected`. They know nothing of the learner.

A selector has pure `init`, `augment` and `learn`. A learner calls `learn` once a period.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxgap.augment import photometric
from jaxgap.augment.compose import Augmentation
from jaxgap.augment.pixels import from_planes

State = dict[str, Any]


class Feedback(NamedTuple):
    """What a learner reports at the end of a period.

    Attributes:
      score: how well the experience of this period did.
      params: those that the learner's loss trains.
      loss: `(params, augmentation) -> scalar`, on nine tenths of a batch.
      held_out: `params -> scalar`, on the other tenth, without the selected augmentation.
      rate: the learner's step size.
    """

    score: jax.Array
    params: Any = None
    loss: Any = None
    held_out: Any = None
    rate: float = 0.0


@dataclasses.dataclass(frozen=True)
class Selector:
    """`state["choice"]` is the position of the candidate in use, among `count`."""

    count: int

    def init(self, key: jax.Array) -> State:
        return {"choice": jnp.int32(0)}

    def augment(
        self, state: State, candidates: Sequence[Augmentation], key: jax.Array, images: jax.Array
    ) -> jax.Array:
        return jax.lax.switch(state["choice"], candidates, key, images)

    def learn(self, state: State, key: jax.Array, feedback: Feedback) -> State:
        raise NotImplementedError


class Schedule(Selector):
    def learn(self, state: State, key: jax.Array, feedback: Feedback) -> State:
        return {"choice": jnp.minimum(state["choice"] + 1, self.count - 1)}


@dataclasses.dataclass(frozen=True)
class Ucb(Selector):
    """argmax Q + c sqrt(ln t / N), where Q averages a candidate's last `window` scores."""

    exploration: float = 0.1
    window: int = 10

    def init(self, key: jax.Array) -> State:
        scores, tries = jnp.zeros((self.count, self.window)), jnp.zeros(self.count, jnp.int32)
        return super().init(key) | {"scores": scores, "tries": tries}

    def learn(self, state: State, key: jax.Array, feedback: Feedback) -> State:
        used = state["choice"]
        scores = state["scores"].at[used, state["tries"][used] % self.window].set(feedback.score)
        tries = state["tries"].at[used].add(1)
        value = scores.sum(1) / jnp.clip(tries, 1, self.window)
        bonus = self.exploration * jnp.sqrt(jnp.log(1 + tries.sum()) / (1 + tries))
        choice = jnp.argmax(value + bonus).astype(jnp.int32)
        return {"choice": choice, "scores": scores, "tries": tries}


class _Chooser(nn.Module):
    count: int

    @nn.compact
    def __call__(self, hidden: jax.Array, seen: jax.Array) -> tuple[jax.Array, ...]:
        hidden, _ = nn.GRUCell(len(hidden), name="gru")(hidden, seen)
        out = nn.Dense(self.count + 1, kernel_init=nn.initializers.zeros, name="heads")(hidden)
        return hidden, jax.nn.log_softmax(out[:-1]), out[-1]


@dataclasses.dataclass(frozen=True)
class Rl2(Selector):
    """A GRU actor-critic that reads the last score and choice, and takes one step a period."""

    units: int = 32
    rate: float = 5e-4
    entropy: float = 1e-3

    def init(self, key: jax.Array) -> State:
        inputs = jnp.zeros(self.units), jnp.zeros(self.count + 1)
        init_key, choice_key = jax.random.split(key)
        params = _Chooser(self.count).init(init_key, *inputs)
        return self._chosen(choice_key, params, optax.adam(self.rate).init(params), inputs)

    def outputs(self, params: Any, inputs: Any) -> Any:
        """The next hidden state, each candidate's log-probability, and the expected score."""
        return _Chooser(self.count).apply(params, *inputs)

    def learn(self, state: State, key: jax.Array, feedback: Feedback) -> State:
        def loss(params: Any) -> tuple[jax.Array, jax.Array]:
            hidden, log_p, value = self.outputs(params, state["inputs"])
            advantage = feedback.score - value
            actor = -jax.lax.stop_gradient(advantage) * log_p[state["choice"]]
            return actor + 0.5 * advantage**2 + self.entropy * jnp.exp(log_p) @ log_p, hidden

        grads, hidden = jax.grad(loss, has_aux=True)(state["params"])
        updates, adam = optax.adam(self.rate).update(grads, state["adam"])
        seen = jnp.append(jax.nn.one_hot(state["choice"], self.count), feedback.score)
        return self._chosen(
            key, optax.apply_updates(state["params"], updates), adam, (hidden, seen)
        )

    def _chosen(self, key: jax.Array, params: Any, adam: Any, inputs: Any) -> State:
        choice = jax.random.categorical(key, self.outputs(params, inputs)[1]).astype(jnp.int32)
        return {"choice": choice, "params": params, "adam": adam, "inputs": inputs}


def _filter(kernel: jax.Array) -> Callable[[jax.Array, jax.Array], jax.Array]:
    def convolved(key: jax.Array, images: jax.Array) -> jax.Array:
        kernels = jnp.broadcast_to(kernel, (len(images), *kernel.shape))
        return from_planes(jnp.zeros(images.shape), photometric.filtered(images, kernels))

    return convolved


@dataclasses.dataclass(frozen=True)
class Meta(Selector):
    """One 3x3 filter, trained so that a step on filtered images lowers the loss on plain ones."""

    rate: float = 1e-3

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(100), optax.adam(self.rate))

    def init(self, key: jax.Array) -> State:
        kernel = jnp.zeros((3, 3, 3, 3)).at[1, 1].set(jnp.eye(3))
        return {"kernel": kernel, "adam": self.optimizer.init(kernel)}

    def augment(
        self, state: State, candidates: Sequence[Augmentation], key: jax.Array, images: jax.Array
    ) -> jax.Array:
        return _filter(state["kernel"])(key, images)

    def outer_loss(self, kernel: jax.Array, feedback: Feedback) -> jax.Array:
        grads = jax.grad(feedback.loss)(feedback.params, _filter(kernel))
        return feedback.held_out(optax.tree.add_scale(feedback.params, -feedback.rate, grads))

    def learn(self, state: State, key: jax.Array, feedback: Feedback) -> State:
        gradient = jax.grad(self.outer_loss)(state["kernel"], feedback)
        update, adam = self.optimizer.update(gradient, state["adam"])
        return {"kernel": state["kernel"] + update, "adam": adam}
