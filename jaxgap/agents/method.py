"""What a method is made of: a learner, its extension points, and default settings."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax

from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.agents.networks import Params
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings

Layer = Mapping[str, Any]


class View(NamedTuple):
    """Images, uint8 or float in [0, 1], and the weight of their term in a loss: one, or one each.

    `anchor` is the position of another view of the same loss. In the critic's, this view's Q-values
    are fitted to that one's, not to the target. In the actor's, the critic sees that one.
    """

    images: Any
    weight: Any = 1.0
    anchor: int | None = None


class Views(NamedTuple):
    """The views of `obs` for the critic's and the actor's losses, and of `next_obs` for targets.

    `notes` is whatever else the view rule found, for the method's other functions.
    """

    critic: tuple[View, ...]
    actor: tuple[View, ...]
    target: tuple[View, ...]
    notes: Any = None


def weak_views(key: jax.Array, batch: Batch, context: Context) -> Views:
    """Sums `critic_views` views of each observation, and averages `target_views` of the next."""
    M, K = context.settings.critic_views, context.settings.target_views
    keys = jax.random.split(key, M + K)
    seen = tuple(View(context.weak(own, batch.obs)) for own in keys[:M])
    return Views(
        seen, seen[:1], tuple(View(context.weak(own, batch.next_obs), 1 / K) for own in keys[M:])
    )


def split_views(
    key: jax.Array,
    batch: Batch,
    context: Context,
    strong: Callable[[Context, jax.Array, jax.Array], jax.Array] = Context.strong,
) -> Views:
    """Gives half of each critic view's weight to a `strong` change of it, as SVEA does."""
    weak_key, *keys = jax.random.split(key, 1 + context.settings.critic_views)
    weak = weak_views(weak_key, batch, context)
    changed = (
        View(strong(context, own, view.images)) for own, view in zip(keys, weak.critic, strict=True)
    )
    return weak._replace(
        critic=tuple(view._replace(weight=0.5) for view in (*weak.critic, *changed))
    )


Loss = Callable[[jax.Array, Batch, Views, Context], jax.Array]
FEATURES = ("encoder", "neck")
CODE = (*FEATURES, "critic.projection")


@dataclasses.dataclass(frozen=True)
class Auxiliary:
    """A loss with its own parameters (`params["auxiliary"]`).

    SAC and DDPG give it its own Adam. PPO and DQN add it to their loss, times `auxiliary_weight`,
    and there it trains whatever it reads.

    Attributes:
      init: `(key, context) -> parameters`; None if they are those of its `context.part`s.
      loss: `(key, batch, views, context) -> scalar`.
      trains: what else it may move, as dotted paths into the parameters.
      averaged: whether `target["auxiliary"]` follows all that it trains, at `auxiliary_tau`.
      at_test_time: whether the agent also has a variant that descends it during each episode.
    """

    init: Callable[[jax.Array, Context], Params] | None
    loss: Loss
    trains: tuple[str, ...] = FEATURES
    averaged: bool = False
    at_test_time: bool = False

    @classmethod
    def of(cls, loss: Loss, trains: tuple[str, ...] = FEATURES, averaged: bool = False) -> Self:
        """A loss whose networks are all `context.part`s."""
        return cls(None, loss, trains, averaged)

    @property
    def with_average(self) -> Self:
        return dataclasses.replace(self, averaged=True)


class Reward(NamedTuple):
    """`change(key, batch, views, context)` returns new rewards and the next `context.memory`."""

    change: Callable[[jax.Array, Batch, Views, Context], tuple[jax.Array, Any]]
    memory: Any = ()


class Adapter(NamedTuple):
    """A network from frames to frames in front of the encoder; only an auxiliary loss trains it.

    With `optional`, the learner never sees through it, and the agent has a variant that does.
    """

    module: Callable[[Settings, Any], nn.Module]
    optional: bool = False


class Stage(NamedTuple):
    """Which losses are descended. While the learner's are not, its first stage acts uniformly."""

    learner: bool
    auxiliary: bool


PRETRAINING = Stage(learner=False, auxiliary=True), Stage(learner=True, auxiliary=False)


@dataclasses.dataclass(frozen=True)
class Method:
    """A registered agent.

    Attributes:
      learner: the learner's class; None for an agent that trains nothing.
      views: `(key, batch, context) -> Views`.
      auxiliary: a further loss.
      settings: the method's default settings, or a function from the preset's to them.
      task_settings: from the preset's settings and the task's name, its values for that task.
      reward: changes the sampled rewards.
      priority: `(batch, views) -> (batch,)`, by which replay draws those transitions from then on.
      stages: what learns before `stage_frames`, and after. If that is 0, everything always does.
      adapter: a network in front of the encoder.
      recurrent: whether actor and critic read a state that is filtered over the episode.
      data: `(settings, assets) -> arrays`, prepared once and passed as `batch.data`.
      requires: settings that it cannot work without.
      transform: for PPO, `(key, batch, agent, state, number) -> batch` changes the `obs` and the
        `targets` of rollout `number`, earliest step first. It runs outside compiled programs.
      discrete: what it becomes on a task with discrete actions; see `on`.
    """

    learner: Any
    views: Callable[[jax.Array, Batch, Context], Views] = weak_views
    auxiliary: Auxiliary | None = None
    settings: Layer | Callable[[Layer], Layer] = dataclasses.field(default_factory=dict, hash=False)
    task_settings: Callable[[Layer, str], Layer] = lambda preset, task: {}
    reward: Reward | None = None
    priority: Callable[[Batch, Views], jax.Array] | None = None
    stages: tuple[Stage, Stage] = PRETRAINING
    adapter: Adapter | None = None
    recurrent: bool = False
    data: Callable[[Settings, str | Path | None], Any] | None = None
    requires: Layer = dataclasses.field(default_factory=dict, hash=False)
    transform: Callable[..., Batch] | None = None
    discrete: "Method | None" = None

    def on(self, learner: Any, settings: Layer | Callable[[Layer], Layer], **parts: Any) -> Self:
        """This method, with another `learner`, `settings` and `parts` for discrete actions."""
        own = {"learner": learner, "settings": settings, "task_settings": Method.task_settings}
        return dataclasses.replace(self, discrete=dataclasses.replace(self, **own, **parts))

    def fitting(self, discrete: bool) -> "Method | None":
        """The method for a kind of action, if there is one."""
        own = self.discrete if discrete and self.discrete else self
        return own if own.learner is None or discrete in own.learner.takes_discrete else None

    def suited(self, discrete: bool, agent: str, task: str) -> "Method":
        if (own := self.fitting(discrete)) is None:
            kind, others = ("discrete", "drq, ppo") if discrete else ("continuous", "drq, svea")
            raise JaxgapError(
                f"{task} has {kind} actions, which {agent} cannot take. Choose another agent, such "
                f"as {others} or spr."
            )
        return own

    def learner_defaults(self, preset: Layer) -> Layer:
        return self.learner.defaults(preset) if self.learner else {}

    def derived(self, settings: Layer, chosen: Layer) -> Layer:
        return self.learner.derived(settings, chosen) if self.learner else {}

    def defaults(self, preset: Layer) -> Layer:
        own = self.settings(preset) if callable(self.settings) else self.settings
        return {**own, **self.requires}


def published(preset: Layer) -> bool:
    """Whether a preset asks for each agent's published networks and settings."""
    return preset["preset"] in ("reference", "dmcgb")


def sized(preset: Layer, full: Layer, small: Layer | None = None) -> dict[str, Any]:
    """`full` where the published settings are asked for, otherwise `small`."""
    return dict(full if published(preset) else small or {})
