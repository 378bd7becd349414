"""Policies that jaxgap did not train: JAX functions, and any Python callable."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.experimental import io_callback

from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy, static


@dataclasses.dataclass(frozen=True)
class Convention:
    """How a user's function wants its observation."""

    layout: str
    value_range: tuple[float, float]

    def __post_init__(self) -> None:
        if self.layout not in ("hwc", "chw"):
            raise unknown("layout", self.layout, ("hwc", "chw"))

    def __call__(self, obs: Any) -> Any:
        if obs.ndim != 3:  # A vector needs no conversion.
            return obs
        lo, hi = self.value_range
        obs = obs.astype(np.float32)
        obs = obs if (lo, hi) == (0, 255) else lo + obs * np.float32((hi - lo) / 255)
        return obs.transpose(2, 0, 1) if self.layout == "chw" else obs


def _expect_numbers(result: object, source: str) -> None:
    """Refuses what is neither an array nor a list of numbers, such as `(action, state)`."""
    if result is None:
        raise JaxgapError(f"The {source} returned None. Make it return an array of numbers.")
    if _shape(result) is None:
        kind = type(result).__name__
        if isinstance(result, tuple | list):
            kind += f" of {', '.join(type(part).__name__ for part in result)}"
        raise JaxgapError(
            f"The {source} returned a {kind}, not an array of numbers. Pick the array from it, as "
            "in lambda obs: model.predict(obs)[0]."
        )


def _shape(value: object) -> tuple[int, ...] | None:
    """That of an array, a number or nested lists of them; None for anything else."""
    if isinstance(value, tuple | list):
        shapes = set(map(_shape, value))
        inner = shapes.pop() if len(shapes) == 1 else None
        return None if inner is None else (len(value), *inner)
    return () if isinstance(value, int | float) else getattr(value, "shape", None)


class JaxPolicy(Policy):
    params: Any
    fn: Callable[..., jax.Array] = struct.field(pytree_node=False)
    encoder: Callable[..., jax.Array] | None = struct.field(pytree_node=False)
    convention: Convention = struct.field(pytree_node=False)

    @property
    def levels(self) -> tuple[str, ...]:
        return ("features",) if self.encoder else ()

    def features(self, obs: jax.Array, level: str | None = None) -> jax.Array:
        if self.encoder is None:
            return super().features(obs)
        return self._call(self.encoder, self.convention(obs)).ravel()

    def head(self, features: jax.Array) -> jax.Array:
        return self._call(self.fn, features)

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        return carry, self.head(self.features(obs) if self.encoder else self.convention(obs))

    def _call(self, fn: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
        result = fn(x) if self.params is None else fn(self.params, x)
        _expect_numbers(result, "policy" if fn is self.fn else "encoder")
        return jnp.asarray(result)


class PythonPolicy(Policy):
    fn: Callable[[np.ndarray], Any] = struct.field(pytree_node=False)
    convention: Convention = struct.field(pytree_node=False)
    reset: Callable[[], Any] | None = static(None)

    @property
    def differentiable(self) -> bool:
        return False

    @property
    def one_at_a_time(self) -> bool:
        return self.reset is not None

    def init(self, key: jax.Array) -> Any:
        """With a `reset`, the carry says whether the episode has begun."""
        return jnp.zeros((), bool) if self.reset else ()

    def step(self, carry: Any, obs: jax.Array, noise: jax.Array | None) -> tuple[Any, jax.Array]:
        def on_host(begun: Any, obs: Any) -> np.ndarray:
            if self.reset and not np.asarray(begun):
                self.reset()
            action = self.fn(np.ascontiguousarray(self.convention(np.array(obs))))
            _expect_numbers(action, "policy")
            action = np.asarray(
                action.detach().cpu() if hasattr(action, "detach") else action, np.float32
            ).ravel()
            if noise is not None and action.shape != noise.shape:
                raise JaxgapError(
                    f"The policy returns {action.size} numbers, but the task takes {noise.size}."
                )
            return action

        begun, after = (carry, jnp.ones((), bool)) if self.reset else (True, ())
        if not isinstance(obs, jax.core.Tracer):
            return after, jnp.asarray(on_host(begun, obs))
        if noise is None:
            raise JaxgapError(
                "Inside jit or vmap, call step with noise, whose shape is the action's."
            )
        shape = jax.ShapeDtypeStruct(noise.shape, jnp.float32)
        if self.reset:
            return after, io_callback(on_host, shape, begun, obs)
        return after, jax.pure_callback(on_host, shape, begun, obs, vmap_method="sequential")


def jax_policy(
    fn: Callable[..., jax.Array],
    *,
    encoder: Callable[..., jax.Array] | None = None,
    params: Any = None,
    layout: str = "hwc",
    value_range: tuple[float, float] = (0, 255),
    **observes: Any,
) -> Policy:
    """Wraps a JAX function of one observation.

    Args:
      fn: from an observation to an action in [-1, 1]; with an `encoder`, from its flattened output.
      encoder: from an observation to features.
      params: trained arrays. If given, both functions take them as their first argument.
      layout: `hwc` or `chw`. Frames are joined on the channel axis, oldest first.
      value_range: what black and white become in the float32 observation.
      **observes: `image_size`, `action_repeat`, `frame_stack`, `observes` and `task`; see `Policy`.
    """
    return JaxPolicy(params, fn, encoder, Convention(layout, tuple(value_range)), **observes)  # type: ignore[arg-type]


def python_policy(
    fn: Callable[[np.ndarray], Any],
    *,
    reset: Callable[[], Any] | None = None,
    layout: str = "hwc",
    value_range: tuple[float, float] = (0, 255),
    **observes: Any,
) -> Policy:
    """Wraps any callable from one NumPy observation to an action, such as a PyTorch model.

    A callable with memory needs `reset`, which is called before each episode. The other arguments
    are those of `jax_policy`.
    """
    return PythonPolicy(fn, Convention(layout, tuple(value_range)), reset=reset, **observes)  # type: ignore[arg-type]
