"""MJX behind the native engine's interface, for rollouts that stay on the device."""

import copy
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from jaxgap.core.errors import JaxgapError
from jaxgap.core.runtime import on_cpu
from jaxgap.envs.state import Fields
from jaxgap.envs.task import Task, control_ranges

_NO_CONTACT = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)


class MjxEngine:
    """Maps (qpos, qvel, action) to (qpos, qvel, reward inputs), at the model's solver settings.

    Derivatives are MJX's own, in forward mode only: its solver's loop cannot be reversed.
    """

    def __init__(self, model: mujoco.MjModel, task: Task, action_repeat: int):
        self.model, self._substeps, self._repeat = model, task.substeps, action_repeat
        self._probes = [(probe.field, probe.address(model)) for probe in task.probes]
        self._before = np.array([probe.before for probe in task.probes])
        model = copy.copy(model)
        # MJX refuses this flag, which only reports the energy.
        model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)
        if model.opt.disableflags & _NO_CONTACT:  # MJX would still refuse some pairs of shapes.
            model.geom_contype[:] = model.geom_conaffinity[:] = 0
        try:
            with jax.ensure_compile_time_eval():
                self._model, self._data = mjx.put_model(model), mjx.make_data(model)
        except NotImplementedError as error:
            raise JaxgapError(f"MJX cannot run this model: {error} Use physics='native'.") from None
        # On CPU, two batched factorisations can wait for each other's threads for ever.
        in_turn = jax.custom_jvp(jax.custom_batching.sequential_vmap(self._advance).__call__)
        in_turn.defjvp(functools.partial(jax.jvp, self._advance))
        self.advance = jax.jit(in_turn if on_cpu() else self._advance)

    def _advance(self, inputs: jax.Array, fields: Fields) -> jax.Array:
        model = self._model.replace(**fields)
        qpos, qvel, action = jnp.split(inputs, [model.nq, model.nq + model.nv])
        centres, widths = control_ranges(self.model)

        def read(data: mjx.Data) -> jax.Array:
            # A step leaves derived fields one substep old. XLA drops all that no probe reads.
            fresh = mjx.forward(model, data)
            return jnp.stack([getattr(fresh, f).ravel()[at] for f, at in self._probes])

        def frame(data: mjx.Data, _: None) -> tuple[mjx.Data, jax.Array]:
            before = read(data) if self._before.any() else 0.0
            data = jax.lax.fori_loop(0, self._substeps, lambda _, d: mjx.step(model, d), data)
            return data, jnp.where(self._before, before, read(data))

        with jax.default_matmul_precision("highest"):
            start = self._data.replace(qpos=qpos, qvel=qvel, ctrl=centres + widths * action)
            data, readings = jax.lax.scan(frame, start, length=self._repeat)
        return jnp.concatenate([data.qpos, data.qvel, readings.ravel()])
