"""Proximal policy optimisation (Schulman et al., 2017), for discrete and continuous actions."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.agents import advantages, recurrent
from jaxgap.agents import ppo_policy as policies
from jaxgap.agents.batch import Batch, Targets
from jaxgap.agents.context import Context
from jaxgap.agents.due import Due
from jaxgap.agents.joint import Joint
from jaxgap.agents.learner import LearnerState, Metrics
from jaxgap.agents.method import Layer, Views, sized
from jaxgap.agents.networks import Networks, Params
from jaxgap.core.errors import JaxgapError

_ALWAYS = {"learning_rate": 5e-4, "adam_epsilon": 1e-5, "gradient_norm": 0.5, "policy_lag": 0}
_PUBLISHED = {"encoder": "impala", "neck_size": 256, "discount": 0.999, "shift_pad": 12}


class Ppo(Joint):
    """`finish` turns a rollout into targets. `update` is one step on a minibatch that has them."""

    takes_discrete, on_policy = (False, True), True

    def __post_init__(self) -> None:
        super().__post_init__()
        s, method, (size, span) = self.settings, self.method, self.minibatch
        if s.stage_frames or s.replay_steps or method.reward or method.priority:
            raise JaxgapError("PPO takes no stage_frames, replay_steps, reward hook or priorities.")
        if not size or s.rollout_steps % span or s.rollout_steps * s.num_envs % (size * span):
            names = "sequence_batch_size × (sequence_length − 1)" if span > 1 else "batch_size"
            raise JaxgapError(
                f"{names} ({size * span}) must divide rollout_steps × num_envs "
                f"({s.rollout_steps} × {s.num_envs}). Change one of them."
            )

    @classmethod
    def defaults(cls, preset: Layer) -> Layer:
        own = sized(preset, _PUBLISHED, {"neck_size": preset["hidden_size"]})
        sizes = {"smoke": (2, 16, 16), "quick": (32, 64, 256)}.get(
            preset["preset"], (64, 256, 2048)
        )
        own |= zip(("num_envs", "rollout_steps", "batch_size"), sizes, strict=True)
        return _ALWAYS | own | {"log_every_steps": sizes[0] * sizes[1]}

    @property
    def minibatch(self) -> tuple[int, int]:
        """How many windows it has, and how many steps each of them."""
        s = self.settings
        recurs = self.method.recurrent
        return (s.sequence_batch_size, s.sequence_length - 1) if recurs else (s.batch_size, 1)

    @property
    def updates_per_rollout(self) -> int:
        s, (size, span) = self.settings, self.minibatch
        return s.epochs * s.rollout_steps * s.num_envs // (size * span)

    def kinds(self) -> tuple[type[Networks], dict[str, Any]]:
        return policies.RecurrentPpoNetworks if self.method.recurrent else policies.PpoNetworks, {}

    def own_state(self, key: jax.Array) -> tuple[Params, tuple[str, ...]]:
        """`draw` numbers the rollouts, and so the draws of the `acting_augmentation`."""
        params = self.built(self.settings.precision, True).init(key, self.settings.frame_stack)
        return params | {"draw": jnp.int32(self.settings.acting_draws)}, ()

    def own_memory(self) -> dict[str, Any]:
        return {"scale": advantages.ReturnScale.fresh(self.settings.num_envs)}

    def policy(self, params: Params, training: bool = False, adapted: bool = False) -> Any:
        s, kept = self.settings, ["actor", "critic", "draw"] if training else ["actor"]
        kind = policies.RecurrentPpoPolicy if self.method.recurrent else policies.PpoPolicy
        draws = 1 if training or s.acting_augmentation == "identity" else s.acting_draws
        own: dict[str, Any] = {"lens": (s.acting_augmentation, s.seed), "draws": draws}
        policy = kind(**self.acting(params, kept, training, adapted), **own)
        if not training:
            return policy
        feature = s.feature_augmentation, s.feature_layer, s.feature_span
        return policies.Recording(
            policy, feature=feature, frame_stack=s.frame_stack, observes=s.observes
        )

    def due(self, step: Any) -> Due:
        """`step` counts updates. The selector hears of each rollout after the first."""
        selector = self.settings.selects and (step % self.updates_per_rollout == 0) & (step > 0)
        return Due(True, False, self.method.auxiliary is not None, selector, False)

    def frames(self, step: Any) -> Any:
        s = self.settings
        rollouts = step // self.updates_per_rollout + 1.0
        return rollouts * s.rollout_steps * s.num_envs * s.action_repeat

    def explores(self, agent_steps: int) -> bool:
        return False

    def finish(
        self, state: LearnerState, rollout: advantages.Rollout
    ) -> tuple[LearnerState, Targets]:
        """The targets, whose advantages are yet to be `standardized`."""
        s = self.settings
        if s.scale_rewards:
            scale, reward = advantages.scaled(state.memory["scale"], rollout, s.discount)
            state = state._replace(memory=state.memory | {"scale": scale})
            rollout = rollout._replace(reward=reward)
        return state, advantages.targets(rollout, s.discount, s.gae_lambda)

    def shown(self, batch: Batch, context: Context) -> Batch:
        """Under an `acting_augmentation`, `extra_obs` holds the plain observations."""
        s = self.settings
        if self.method.recurrent:
            return recurrent.flattened(batch)
        if s.acting_augmentation == "identity":
            return batch
        obs = policies.through_lens(
            s.acting_augmentation, s.seed, context.params["draw"], batch.obs
        )
        return batch._replace(obs=obs, extra_obs=batch.obs)

    def after_step(self, before: Params, state: LearnerState, due: Due, step: Any) -> LearnerState:
        draw = self.settings.acting_draws + (step + 1) // self.updates_per_rollout
        return state._replace(params=state.params | {"draw": jnp.int32(draw)})

    def own_loss(
        self, key: jax.Array, batch: Batch, views: Views, context: Context
    ) -> tuple[jax.Array, Metrics]:
        if batch.targets is None:
            raise JaxgapError("PPO learns from a batch with `targets`. agent.finish gives them.")
        s, nets, params, reach = (
            self.settings,
            self.networks,
            context.params,
            self.settings.clip_range,
        )
        seen, action, old = self.mixed(key, views.critic, batch.action, batch.targets)
        metrics: Metrics = {}
        for view, features in zip(seen, self.encoded(params, seen, key), strict=True):
            choices, value = nets.act(params, features), nets.judge(params, features)
            ratio = jnp.exp(choices.log_prob(action) - old.log_prob)
            clipped = jnp.clip(ratio, 1 - reach, 1 + reach)
            held = old.value + jnp.clip(value - old.value, -reach, reach)
            terms = {
                "actor_loss": -jnp.minimum(ratio * old.advantage, clipped * old.advantage),
                "critic_loss": 0.5
                * jnp.maximum((value - old.returns) ** 2, (held - old.returns) ** 2),
                "entropy": choices.entropy(),
                "ratio_change": abs(ratio - 1),
                "value": value,
            }
            metrics = {k: metrics.get(k, 0) + (view.weight * x).mean() for k, x in terms.items()}
        loss = metrics["actor_loss"] + s.value_weight * metrics["critic_loss"]
        return loss - s.entropy_weight * metrics["entropy"], metrics
