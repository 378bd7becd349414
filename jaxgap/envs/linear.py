"""A linear system seen through a linear emission, whose constants are known exactly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgap.core.policy import Policy, static
from jaxgap.envs.state import Fields, State
from jaxgap.envs.world import ExactTask, Motion, World


def _norm(matrix: Any) -> float:
    return float(np.linalg.norm(np.atleast_2d(np.asarray(matrix, np.float64)), 2))


def _times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return (matrix * vector).sum(-1)  # A GPU would round a matmul.


class LinearWorld(World):
    """s' = A s + B a + noise_scale ξ, seen as E s, with r = clip(w_s·s + w_a·a, r_lo, r_hi).

    The start is `start + start_scale ξ`, and each ξ is standard normal. Actions are not clipped.
    """

    A: jax.Array
    B: jax.Array
    E: jax.Array
    w_s: jax.Array
    w_a: jax.Array
    start: jax.Array
    start_scale: float = static(0.0)
    noise_scale: float = static(0.0)
    r_lo: float = static(-1.0)
    r_hi: float = static(1.0)

    @property
    def action_size(self) -> int:
        return self.B.shape[1]

    @property
    def reward_range(self) -> tuple[float, float]:
        return self.r_lo, self.r_hi

    def model_fields(self, names: tuple[str, ...]) -> Fields:
        return {"drift": jnp.zeros_like(self.start)} if "drift" in names else {}

    def certified_constants(self) -> dict[str, float]:
        parts = {
            "L_t1": self.A,
            "L_t2": self.B,
            "L_r1": self.w_s,
            "L_r2": self.w_a,
            "L_render": self.E,
        }
        return {name: _norm(matrix) for name, matrix in parts.items()}

    def reward_change(self, inputs: np.ndarray, others: np.ndarray) -> np.ndarray:
        state, action = np.split(others - inputs, [len(self.start)], axis=-1)
        distances = np.linalg.norm(state, axis=-1), np.linalg.norm(action, axis=-1)
        return _norm(self.w_s) * distances[0] + _norm(self.w_a) * distances[1]

    def sample_start(self, key: jax.Array) -> tuple[jax.Array, jax.Array, Fields]:
        qpos = self.start + self.start_scale * self.sample_disturbance(key)
        return qpos, qpos[:0], {}

    def sample_disturbance(self, key: jax.Array) -> jax.Array:
        return jax.random.normal(key, self.start.shape, self.start.dtype)

    def move(self, state: State, action: jax.Array, disturbance: jax.Array | None) -> Motion:
        pushed = state.fields.get("drift", 0.0) + (
            0.0 if disturbance is None else self.noise_scale * disturbance
        )
        qpos = _times(self.A, state.qpos) + _times(self.B, action) + pushed
        return Motion(qpos, state.qvel, jnp.concatenate([state.qpos, action])[None])

    def reward(self, inputs: jax.Array) -> jax.Array:
        return jnp.clip(_times(jnp.concatenate([self.w_s, self.w_a]), inputs), self.r_lo, self.r_hi)

    def draw(self, state: State, appearance: Any) -> jax.Array:
        return _times(self.E, state.qpos)


class LinearPolicy(Policy, kw_only=True):
    """a = K (C obs). `params` holds `C` and `K`; a stacked `obs` is oldest first."""

    params: dict[str, jax.Array]
    frame_stack: int = static(1)

    @property
    def levels(self) -> tuple[str, ...]:
        return ("features",)

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        return _times(self.params["C"], obs)

    def head(self, features: jax.Array) -> jax.Array:
        return _times(self.params["K"], features)

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        return carry, self.head(self.features(obs))

    def certified_constants(self, radius: float | None = None) -> dict[str, float]:
        return {
            "L_enc": radius or _norm(self.params["C"]),
            "L_pi1": radius or _norm(self.params["K"]),
        }


def _regulator() -> LinearWorld:
    matrices = [[0.6, 0.1], [-0.1, 0.5]], [[0.1], [0.4]], np.eye(2), [0.8, 0.3], [0.2], [0.5, -0.3]
    A, B, E, w_s, w_a, start = (jnp.asarray(m, jnp.float32) for m in matrices)
    return LinearWorld(A, B, E, w_s, w_a, start, start_scale=0.1, noise_scale=0.02)


def regulator_policy() -> LinearPolicy:
    return LinearPolicy(
        params={"C": jnp.eye(2), "K": jnp.array([[-0.3, -0.4]])}, task="linear-regulator"
    )


REGULATOR = ExactTask(
    _regulator,
    100,
    ("offset:0.05", "gaussian_noise:0.05", "offset:0.05+drift:0.01+init:0.1+reward:0.01"),
)
