"""Shifts with a strength, one for each term of the theory: `name:strength`."""

import math

import jax
import jax.numpy as jnp

from jaxgap.augment.pixels import like, to_float
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import static
from jaxgap.envs.shift import Limits, Request, Shift
from jaxgap.envs.state import Fields, State
from jaxgap.envs.world import World


def _direction(key: jax.Array, size: int) -> jax.Array:
    draw = jax.random.normal(key, (size,), jnp.float32)
    return draw / jnp.linalg.norm(draw)


class Scaled(Shift):
    """Multiplies model fields by a factor."""

    factor: float = static(1.0)
    names: tuple[str, ...] = static(())

    def model(self, draw: None, fields: Fields, world: World) -> Fields:
        current = world.model_fields(self.names) | fields
        return fields | {name: current[name] * self.factor for name in self.names}


class Drift(Shift):
    """Adds to each transition a fixed vector of norm ζ, drawn per episode."""

    zeta: float = static(0.0)

    def sample(self, key: jax.Array) -> jax.Array:
        return key

    def model(self, draw: jax.Array, fields: Fields, world: World) -> Fields:
        current = (world.model_fields(("drift",)) | fields)["drift"]
        return fields | {"drift": current + self.zeta * _direction(draw, len(current))}

    def limits(self, frame_values: int) -> Limits:
        return Limits(zeta=self.zeta)


class Start(Shift):
    """Moves the initial state vector by ε, in a direction drawn per episode."""

    epsilon: float = static(0.0)

    def sample(self, key: jax.Array) -> jax.Array:
        return key

    def initial_state(self, draw: jax.Array, state: State) -> State:
        return state.with_vector(state.vector + self.epsilon * _direction(draw, len(state.vector)))

    def limits(self, frame_values: int) -> Limits:
        return Limits(epsilon=self.epsilon)


class Reward(Shift):
    """Adds a constant to each frame's reward, within the reward's range."""

    change: float = static(0.0)
    bounds: tuple[float, float] = static((0.0, 1.0))

    def reward(self, draw: None, reward: jax.Array) -> jax.Array:
        return jnp.clip(reward + self.change, *self.bounds)

    def limits(self, frame_values: int) -> Limits:
        return Limits(epsilon_r=abs(self.change))


class PixelNoise(Shift):
    """Adds `offset`, uniform noise within ±`bound` and Gaussian noise of deviation `deviation`.

    Strengths are per value, with images in [0, 1]. Images are then clipped and rounded.
    """

    offset: float = static(0.0)
    bound: float = static(0.0)
    deviation: float = static(0.0)

    def sample(self, key: jax.Array) -> jax.Array:
        return key

    def pixels(self, draw: jax.Array, frame: jax.Array, t: jax.Array) -> jax.Array:
        key = jax.random.fold_in(draw, t)
        values = to_float(frame, jnp.result_type(frame, jnp.float32))
        values += self.offset
        if self.bound:
            values += jax.random.uniform(key, frame.shape, jnp.float32, -self.bound, self.bound)
        if self.deviation:
            values += self.deviation * jax.random.normal(key, frame.shape, jnp.float32)
        return like(frame, jnp.clip(values, 0, 1) if frame.dtype == jnp.uint8 else values)

    def limits(self, frame_values: int) -> Limits:
        scale = math.sqrt(frame_values)
        return Limits(eta=(abs(self.offset) + self.bound) * scale, sigma=self.deviation * scale)


def _scaled(request: Request, *names: str) -> Scaled:
    request.expect_fields(names)
    return Scaled(factor=request.strength(0.01, 100), names=names)


def mass(request: Request) -> Scaled:
    return _scaled(request, "body_mass", "body_inertia")


def friction(request: Request) -> Scaled:
    return _scaled(request, "geom_friction")


def gain(request: Request) -> Scaled:
    return _scaled(request, "actuator_gear")


def drift(request: Request) -> Drift:
    request.expect_fields(("drift",))
    return Drift(zeta=request.strength(0, 100))


def init(request: Request) -> Start:
    if request.world.discrete_states:
        raise JaxgapError("The shift init needs continuous states, and this task's are discrete.")
    return Start(epsilon=request.strength(0, 100))


def reward(request: Request) -> Reward:
    return Reward(change=request.strength(-100, 100), bounds=request.world.reward_range)


def offset(request: Request) -> PixelNoise:
    return PixelNoise(offset=request.strength(-1, 1))


def uniform_noise(request: Request) -> PixelNoise:
    return PixelNoise(bound=request.strength(0, 1))


def gaussian_noise(request: Request) -> PixelNoise:
    return PixelNoise(deviation=request.strength(0, 1))
