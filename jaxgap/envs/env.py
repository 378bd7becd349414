"""The reparameterized environment of Algorithm 1 in Lyu et al."""

from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy
from jaxgap.core.runtime import raw_key, stream
from jaxgap.envs import shift as shifts
from jaxgap.envs.state import InitNoise, Noise, ShiftNoise, State, StepNoise
from jaxgap.envs.world import World


def domain(task: str) -> str:
    """Tasks of one domain share a body. Each of Brax's has its own."""
    return task if task.startswith("brax-") else task.split("-")[0]


class Env(struct.PyTreeNode):
    """A pytree of pure functions of one episode; batch them with `jax.vmap`.

    Pass an `Env` to a compiled function as an argument, so that textures and clips do not become
    constants of the program.

    Attributes:
      episode_steps: agent steps in an episode, T + 1 in the paper.
    """

    world: World
    shift: shifts.Shifts
    task: str = struct.field(pytree_node=False)
    episode_steps: int = struct.field(pytree_node=False)

    @property
    def action_size(self) -> int:
        return self.world.action_size

    @property
    def discrete(self) -> bool:
        return False

    @property
    def sensor_size(self) -> int:
        """The length of what a policy that observes `sensors` gets."""
        state = jax.eval_shape(lambda: self.init(self.sample_init(jax.random.key(0))))
        return jax.eval_shape(self.world.sensors, state).size

    @property
    def image_size(self) -> int | None:
        return self.world.image_size

    @property
    def action_repeat(self) -> int:
        return self.world.action_repeat

    @property
    def appearance(self) -> Any:
        """The unshifted look, to be edited and passed to `render`."""
        return self.world.appearance

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and greatest reward of one agent step."""
        lo, hi = self.world.reward_range
        return lo * self.action_repeat, hi * self.action_repeat

    @classmethod
    def of(cls, world: World, episode_steps: int, task: str = "custom") -> Self:
        """An unshifted environment around any `World`, such as a `LinearWorld` of your own."""
        return cls(world, shifts.Shifts(), task, episode_steps)

    def with_shift(self, shift: str | shifts.Shift, assets: str | Path | None = None) -> Self:
        """The twin of this environment under `shift`, which replaces any that it has.

        `assets` is DMC-GB's data folder or a checkout that holds it; by default `$JAXGAP_ASSETS`,
        or else what `jaxgap assets` downloaded.
        """
        built = shifts.build(shift, self.task, self.world, self.episode_steps, assets)
        return self.replace(shift=built)

    def holding(self, noise: Noise) -> Self:
        """This environment for a batch of ξ, with only the clips that they play on the device."""
        return self.replace(shift=self.shift.holding(noise.shift))

    def sample_init(self, key: jax.Array, episode: ArrayLike = -1) -> InitNoise:
        """`sample_noise(key, episode).init`, without drawing the rest."""
        shift = ShiftNoise(raw_key(stream(key, "shift")), jnp.asarray(episode, jnp.int32))
        return InitNoise(*self.world.sample_start(stream(key, "init")), shift)

    def sample_step(self, key: jax.Array, t: ArrayLike) -> StepNoise:
        """`sample_noise(key).steps[t]`, without drawing the rest."""
        policy, transition = jax.random.split(jax.random.fold_in(stream(key, "steps"), t))
        draw = jax.random.normal(policy, (self.action_size,), jnp.float32)
        return StepNoise(draw, self.world.sample_disturbance(transition))

    def sample_noise(self, key: jax.Array, episode: ArrayLike = -1) -> Noise:
        """Draws all of one episode's ξ. It is the same under every shift.

        Given an `episode` number, a video set plays its clips in DMC-GB's order, not at random.
        """
        steps = jax.vmap(self.sample_step, (None, 0))(key, jnp.arange(self.episode_steps))
        return Noise(self.sample_init(key, episode), steps, raw_key(stream(key, "policy")))

    def init(self, noise: InitNoise) -> State:
        """I(ξ)."""
        no = jnp.zeros((), bool)
        state = State(noise.qpos, noise.qvel, noise.fields, noise.shift, jnp.int32(0), no, no)
        return self.shift.apply("initial_state", noise.shift, state)

    def step(
        self, state: State, action: ArrayLike, noise: StepNoise | None = None
    ) -> tuple[State, jax.Array]:
        """T(s, a, ξ_t) and r(s, a), summed over the action repeat.

        MuJoCo's tasks clip actions to ±1. A step whose action, state or reward is not a number
        ends the episode, with a reward of NaN.
        """
        return self.step_with_inputs(state, action, noise)[:2]

    def step_with_inputs(
        self, state: State, action: ArrayLike, noise: StepNoise | None = None
    ) -> tuple[State, jax.Array, jax.Array]:
        """`step`, and what the reward read in each frame: (action_repeat, inputs)."""
        action = jnp.asarray(action, state.qpos.dtype)
        if action.shape != (self.action_size,):
            raise JaxgapError(
                f"{self.task} takes an action of shape ({self.action_size},), not {action.shape}. "
                "Use jax.vmap for a batch."
            )
        fields = self.shift.apply("model", state.shift, state.fields, self.world)
        disturbance = None if noise is None else noise.transition
        qpos, qvel, inputs = self.world.move(state.replace(fields=fields), action, disturbance)
        rewards = jax.vmap(
            lambda row: self.shift.apply("reward", state.shift, self.world.reward(row))
        )(inputs)
        t, ended = state.t + 1, jnp.zeros((), bool)
        if self.world.terminates:  # Frames of the repeat that follow the end earn nothing.
            ends = jax.vmap(self.world.ends)(inputs)
            rewards, ended = jnp.where(jnp.cumsum(ends) > ends, 0.0, rewards), ends.any()
        numbers = jnp.concatenate([qpos, qvel, rewards])
        broken = ~jnp.isfinite(numbers).all() | jnp.isnan(action).any()
        moved = state.replace(
            qpos=qpos, qvel=qvel, t=t, terminated=ended | broken, truncated=t >= self.episode_steps
        )
        reward = jnp.where(broken, jnp.nan, sum(rewards))
        return jax.tree.map(
            lambda kept, new: jnp.where(state.done, kept, new),
            (state, 0.0, 0.0),
            (moved, reward, inputs),
        )

    def look(self, state: State) -> Any:
        """The appearance that this environment's shift gives to `state`."""
        return self.shift.apply("appearance", state.shift, self.appearance, state.t)

    def finish(self, state: State, frame: jax.Array) -> jax.Array:
        """Applies the shift's changes to the pixels of a drawn frame."""
        return self.shift.apply("pixels", state.shift, frame, state.t)

    def render(self, state: State, appearance: Any = None) -> jax.Array:
        """The frame of `state`, uint8 (H, W, 3). The shift acts on top of any `appearance`."""
        base = self.appearance if appearance is None else appearance
        look = self.shift.apply("appearance", state.shift, base, state.t)
        return self.finish(state, self.world.draw(state, look))

    def observe(self, state: State, observes: str) -> jax.Array:
        """The newest frame of a policy that `observes` `pixels`, `state` or `sensors`."""
        if observes == "pixels":
            return self.render(state)
        return state.vector if observes == "state" else self.world.sensors(state)

    def render_smooth(self, state: State) -> jax.Array:
        """`render` as floats on the same scale, with derivatives that see silhouettes move.

        A rasterised image is constant almost everywhere. Its derivative in each entry of `qpos` is
        therefore taken as the central difference over the step that moves the picture one pixel.
        """
        frozen, still = jax.lax.stop_gradient((self, state))
        steps = frozen.world.pixel_steps(still)
        return (
            self.render(state) if steps is None else _with_slopes(state.qpos, frozen, still, steps)
        )

    def from_dm_control(self, physics: Any, key: jax.Array | None = None) -> State:
        """The state of a live `dm_control` physics. `key` seeds the draws of shifts."""
        qpos, qvel, fields, frames = self.world.read_dm_control(physics)  # type: ignore[attr-defined]
        key = jax.random.key(0) if key is None else key
        shift, no = ShiftNoise(raw_key(stream(key, "shift")), jnp.int32(-1)), jnp.zeros((), bool)
        t = jnp.int32(frames // self.action_repeat)
        return State(qpos, qvel, fields, shift, t, no, t >= self.episode_steps)

    def check(self, policy: Policy) -> None:
        """Refuses a policy that expects other observations than this environment gives."""
        if policy.observes not in (kinds := ("pixels", "state", "sensors")):
            raise unknown("kind of observation", policy.observes, kinds)
        policy.expect(self, domain(policy.task or self.task) == domain(self.task))


@jax.custom_jvp
def _with_slopes(qpos: jax.Array, env: Env, state: State, steps: jax.Array) -> jax.Array:
    return env.render(state.replace(qpos=qpos)).astype(jnp.float32)


@_with_slopes.defjvp
def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    qpos, env, state, steps = primals
    nudged = qpos + jnp.concatenate([jnp.diag(steps), -jnp.diag(steps)]) / 2
    frames = jax.vmap(_with_slopes, (0, None, None, None))(nudged, env, state, steps)
    ahead, behind = jnp.split(frames, 2)
    return _with_slopes(*primals), jnp.tensordot(tangents[0] / steps, ahead - behind, 1)
