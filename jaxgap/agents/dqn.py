"""Deep Q-learning, with each part of Rainbow (Hessel et al., 2018) as a setting."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.descent import flat, replaced
from jaxgap.agents.dqn_policy import DqnNetworks, DqnPolicy
from jaxgap.agents.due import Due
from jaxgap.agents.joint import Joint
from jaxgap.agents.learner import LearnerState, Metrics
from jaxgap.agents.method import Layer, View, Views, sized
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import once, stream

_ALWAYS = {"adam_epsilon": 1.5e-4, "warmup_updates": 0, "noise_steps": 5000, "auxiliary_every": 1}
_PUBLISHED = {
    "encoder": "nature",
    "hidden_size": 512,
    "batch_size": 32,
    "n_step": 10,
    "learning_rate": 1e-4,
    "num_envs": 1,
    "warmup_steps": 1600,
}
_QUICK = {"hidden_size": 128, "batch_size": 32, "n_step": 5, "num_envs": 4, "warmup_steps": 1600}
_CORRECTION_STEPS = 100_000  # Over which the exponent of importance weights rises from 0.4 to 1.


def projected(chances: jax.Array, values: jax.Array, support: jax.Array) -> jax.Array:
    """Splits the chance of each value (..., atoms) between its two neighbours in `support`."""
    chances, values, support = once((chances, jnp.clip(values, support[0], support[-1]), support))
    shares = jnp.maximum(1 - abs(values[..., None] - support) / (support[1] - support[0]), 0)
    return jnp.einsum("...i,...ij->...j", chances, shares, precision="highest")


class Dqn(Joint):
    takes_discrete = (True,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method.recurrent:
            raise JaxgapError("DQN has no recurrent form. Build the method on PPO or SAC.")

    @classmethod
    def defaults(cls, preset: Layer) -> Layer:
        small = {"learning_rate": 3e-4} | (_QUICK if preset["preset"] == "quick" else {})
        return _ALWAYS | sized(preset, _PUBLISHED, small)

    @property
    def prioritized(self) -> bool:
        return self.settings.prioritized or super().prioritized

    def kinds(self) -> tuple[type[Networks], dict[str, Any]]:
        auxiliary = self.method.auxiliary
        return DqnNetworks, {"coded": bool(auxiliary and "critic.projection" in auxiliary.trains)}

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        """A target network that is copied at every update is the network itself."""
        s = self.settings
        params = self.built(s.precision, True).init(key, s.frame_stack)
        copied = ("critic", "encoder", "neck") if s.target_every > 1 else ()
        return params | {"epsilon": self.epsilon(s.warmup_steps)}, copied

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> DqnPolicy:
        own = self.acting(params, ["critic", *["epsilon"] * training], training, adapted)
        return DqnPolicy(**own, epsilon=self.settings.evaluation_epsilon)

    def epsilon(self, step: Any) -> jax.Array:
        """It falls from 1 over the `noise_steps` agent steps after the warm-up."""
        s = self.settings
        progress = jnp.clip((s.agent_step(step) - s.warmup_steps) / s.noise_steps, 0, 1)
        return jnp.float32(1 + (s.epsilon - 1) * progress)

    def due(self, step: Any) -> Due:
        """In place of an actor's step, the target network is copied."""
        s, due = self.settings, super().due(step)
        copies = s.target_every > 1 and (step - s.warmup_steps) % s.target_every == 0
        return due._replace(actor=copies)

    def td_target(
        self, key: jax.Array, batch: Batch, views: tuple[View, ...], context: Context
    ) -> jax.Array:
        """(batch, atoms): the n-step return, or its projected distribution."""
        nets, target, total = self.networks, context.bootstrap, jnp.float32(0)
        chooser = jax.lax.stop_gradient(context.params) if self.settings.double else target
        chooser = target if self.settings.target_every == 1 else chooser
        for index, view in enumerate(views):
            keys = jax.random.split(jax.random.fold_in(key, index))
            features = nets.encode(target, view.images)
            outputs = nets.judge(target, features, keys[0])
            seen = features if chooser is target else nets.encode(chooser, view.images)
            scores = nets.judge(chooser, seen, keys[1]) if self.settings.double else outputs
            best = nets.critic.expected(scores).argmax(-1)
            later = jnp.take_along_axis(outputs, best[:, None, None], axis=1)[:, 0]
            reward, discount = batch.reward[:, None], batch.discount[:, None]
            if self.settings.atoms == 1:
                found = reward + discount * later
            else:
                support = nets.critic.support
                found = projected(jax.nn.softmax(later), reward + discount * support, support)
            total += jnp.asarray(view.weight)[..., None] * found
        return total

    def own_loss(
        self, key: jax.Array, batch: Batch, views: Views, context: Context
    ) -> tuple[jax.Array, Metrics]:
        """Huber's loss, or the cross-entropy. A transition's priority is the root of its own."""
        s, nets, params = self.settings, self.networks, context.params
        target = self.td_target(stream(key, "target"), batch, views.target, context)
        seen, action, target = self.mixed(key, views.critic, batch.action, target)
        errors, q = jnp.zeros(len(action)), []
        for view, features in zip(seen, self.encoded(params, seen, key), strict=True):
            taken = (nets.judge(params, features, stream(key, "noise")) * action[..., None]).sum(1)
            q.append(nets.critic.expected(taken))
            errors += view.weight * (
                optax.huber_loss(taken, target)[:, 0]
                if s.atoms == 1
                else optax.softmax_cross_entropy(taken, target)
            )
        metrics, weights = {"critic_loss": errors.mean(), "q": q[0].mean()}, jnp.float32(1)
        if s.prioritized:
            metrics["priority"] = jnp.sqrt(errors + 1e-10)
        if s.prioritized and batch.priority is not None:
            progress = jnp.minimum(context.frames / s.action_repeat / _CORRECTION_STEPS, 1)
            weights = (batch.priority.min() / batch.priority) ** (0.4 + 0.6 * progress)
        return (weights * errors).mean(), metrics

    def after_step(self, before: Params, state: LearnerState, due: Due, step: Any) -> LearnerState:
        s, params = self.settings, state.params | {"epsilon": self.epsilon(step)}
        shares = {"encoder.": s.finetune_encoder, "critic.first.": s.finetune_layer}
        old, new, slowed = flat(before), flat(params), {}
        for prefix, share in shares.items():
            for path in (path for path in new if share != 1 and path.startswith(prefix)):
                rate = jnp.where(due.first_stage, 1.0, share)
                slowed[path] = old[path] + rate * (new[path] - old[path])
        params, target = replaced(params, slowed), state.target
        if due.actor is not False:
            copies = {name: params[name] for name in target if name != "auxiliary"}
            kept = {name: target[name] for name in copies}
            target = target | jax.tree.map(lambda a, b: jnp.where(due.actor, a, b), copies, kept)
        return state._replace(params=params, target=target)
