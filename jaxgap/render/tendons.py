"""The path and colour that MuJoCo gives a spatial tendon."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

_SEGMENTS = 10  # Of equal length along a hanging string.


def hanging_length(model: mujoco.MjModel, tendon: int) -> float | None:
    """The length at which a tendon stops sagging, or None if it is always drawn straight."""
    falls = model.opt.gravity.any() and not model.opt.disableflags & int(
        mujoco.mjtDisableBit.mjDSBL_GRAVITY
    )
    driven = (model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON)) & (
        model.actuator_trnid[:, 0] == tendon
    )
    loaded = driven.any() or model.tendon_damping[tendon] or model.tendon_frictionloss[tendon]
    if not falls or loaded or model.tendon_num[tendon] != 2:
        return None
    if model.tendon_stiffness[tendon]:
        lower, upper = model.tendon_lengthspring[tendon]
    else:
        lower, upper = model.tendon_range[tendon] * model.tendon_limited[tendon]
    return float(upper) if lower == 0 and upper > 0 else None


def catenary(start: jax.Array, end: jax.Array, length: float, gravity: np.ndarray) -> jax.Array:
    """Points (n, 3) on a string of `length` hung between two points; straight when it is taut."""
    up = -gravity / np.linalg.norm(gravity)
    rise = ((end - start) * up).sum()
    sideways = end - start - rise * up
    span = jnp.maximum(jnp.linalg.norm(sideways), 1e-4 * length)
    # With z = span / 2a for the curve a cosh(x / a), sinh(z) / z equals `ratio`.
    ratio = jnp.maximum(jnp.sqrt(jnp.maximum(length**2 - rise**2, 0.0)) / span, 1 + 1e-5)
    z = jnp.where(ratio < 3, jnp.sqrt(6 * (ratio - 1)), jnp.log(2 * ratio * jnp.log(2 * ratio)))
    for _ in range(3):
        z -= jnp.log(jnp.sinh(z) / (z * ratio)) / jnp.maximum(1 / jnp.tanh(z) - 1 / z, 1e-3)
    a = span / (2 * z)
    fraction = np.linspace(0, 1, _SEGMENTS + 1)
    # Arc length is measured from the lowest point, which gets a vertex of its own.
    arc = a * jnp.sinh(jnp.arctanh(jnp.clip(rise / length, -0.99999, 0.99999)) - z)
    arc = arc + length * fraction
    inner = (fraction > 0) & (fraction < 1)
    arc = jnp.where(inner & (jnp.abs(arc) <= 0.5 * length / _SEGMENTS), 0.0, arc)
    x, y = a * jnp.arcsinh(arc / a), jnp.hypot(a, arc)
    slack = start + ((x - x[0]) / span)[:, None] * sideways + (y - y[0])[:, None] * up
    taut = start + fraction[:, None] * (end - start)
    return jnp.where(jnp.linalg.norm(end - start) < 0.9999 * length, slack, taut)


def limit_impedance(model: mujoco.MjModel, tendon: int, length: jax.Array) -> jax.Array:
    """How firmly the tendon's limit holds, in [0, 1). MuJoCo reddens a tendon by this much."""
    lower, upper = model.tendon_range[tendon]
    excess = jnp.maximum(lower - length, length - upper) + model.tendon_margin[tendon]
    least, most, width, midpoint, power = model.tendon_solimp_lim[tendon]
    x = jnp.clip(excess / width, 0, 1)
    rising = x**power / midpoint ** (power - 1)
    y = jnp.where(x < midpoint, rising, 1 - (1 - x) ** power / (1 - midpoint) ** (power - 1))
    return jnp.where(
        (excess > 0) & bool(model.tendon_limited[tendon]), least + y * (most - least), 0
    )
