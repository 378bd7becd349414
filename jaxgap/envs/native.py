"""MuJoCo's C engine as a pure, batched, differentiable JAX function."""

import functools
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from jaxgap.envs.state import Fields
from jaxgap.envs.task import Task, control_ranges

DIFFERENCE_STEP = 1e-8
_Stage = mujoco.mjtStage
_MAX_ROWS = 4096  # Simulations held at once.
_ROWS_PER_THREAD = 4
_BLOWN_UP = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{x}")) for x in ("QPOS", "QVEL", "QACC")]
# Fields from which MuJoCo derives constants, such as the softness of contacts.
_INERTIAL = {"body_mass", "body_inertia", "body_ipos", "body_pos", "dof_armature", "actuator_gear"}


class NativeEngine:
    """Maps (qpos, qvel, action) to (qpos, qvel, reward inputs of each frame), both flat.

    A simulation is wiped before it is used, so no result depends on an earlier call.
    """

    def __init__(self, model: mujoco.MjModel, task: Task, action_repeat: int):
        self.model, self._substeps, self._repeat = model, task.substeps, action_repeat
        self._probes = [(probe.field, probe.address(model)) for probe in task.probes]
        self._before = np.array([probe.before for probe in task.probes])
        self._centres, self._widths = control_ranges(model)
        forces = any(probe.needs_forces(model) for probe in task.probes)
        self._stage = (_Stage.mjSTAGE_ACC if forces else _Stage.mjSTAGE_VEL).value
        self._outputs = model.nq + model.nv + action_repeat * len(task.probes)
        self._lock = threading.Lock()
        self._batch = functools.lru_cache(maxsize=8)(self._new_batch)

        @jax.custom_jvp
        def advance(inputs: jax.Array, fields: Fields) -> jax.Array:
            return self._on_host(self.simulate, (self._outputs,), inputs, fields)

        @advance.defjvp
        def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
            shape = self._outputs, primals[0].shape[-1]
            jacobian = self._on_host(self.jacobian, shape, *primals)
            return advance(*primals), (jacobian * tangents[0]).sum(-1)

        self.advance = advance

    def simulate(self, inputs: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        """Steps rows of float64 inputs. A row that MuJoCo cannot simulate comes back as NaN."""
        if len(inputs) > _MAX_ROWS:
            halves = slice(len(inputs) // 2), slice(len(inputs) // 2, None)
            parts = [self.simulate(inputs[h], {k: v[h] for k, v in fields.items()}) for h in halves]
            return np.concatenate(parts)
        nq, nv = self.model.nq, self.model.nv
        broken = ~np.isfinite(inputs).all(axis=1)
        inputs = np.where(
            broken[:, None], np.r_[self.model.qpos0, np.zeros(inputs.shape[1] - nq)], inputs
        )
        with self._lock:
            batch = self._batch(len(inputs), tuple(fields))
            batch.reset(stage=_Stage.mjSTAGE_NONE.value)
            for name, value in fields.items():
                batch.expand(name)[:] = value
            if _INERTIAL & fields.keys():
                batch.set_const()
            batch.qpos, batch.qvel, actions = np.split(inputs, [nq, nq + nv], axis=1)
            batch.ctrl = self._centres + self._widths * actions

            def read_after(move: Callable[..., None], **options: int) -> np.ndarray:
                try:
                    move(stage=self._stage, **options)
                except SimulationError as error:
                    broken[error.ids] = True
                flat = (batch.bind(f).reshape(len(inputs), -1)[:, at] for f, at in self._probes)
                return np.column_stack(list(flat))

            readings, now = [], read_after(batch.forward) if self._before.any() else 0.0
            for _ in range(self._repeat):
                before, now = now, read_after(batch.step, nstep=self._substeps)
                readings.append(np.where(self._before, before, now))
            outputs = np.column_stack([batch.qpos, batch.qvel, *readings])
            broken |= batch.warning[:, _BLOWN_UP].reshape(len(inputs), -1).any(axis=1)
        return np.where(broken[:, None], np.nan, outputs)

    def jacobian(
        self, inputs: np.ndarray, fields: Mapping[str, np.ndarray], step: float = DIFFERENCE_STEP
    ) -> np.ndarray:
        """Central differences (rows, outputs, inputs), one-sided at the limits of the action."""
        rows, size = inputs.shape
        pairs = inputs[:, None, None] + step * np.stack([np.eye(size), -np.eye(size)])
        actions = pairs[..., size - self.model.nu :]
        np.clip(actions, -1, 1, out=actions)
        widths = np.diagonal(pairs[:, 0] - pairs[:, 1], axis1=1, axis2=2)
        repeated = {name: np.repeat(value, 2 * size, axis=0) for name, value in fields.items()}
        outputs = self.simulate(pairs.reshape(-1, size), repeated).reshape(rows, 2, size, -1)
        return (outputs[:, 0] - outputs[:, 1]).swapaxes(1, 2) / np.maximum(widths, step / 2)[
            :, None
        ]

    def _new_batch(self, rows: int, field_names: tuple[str, ...]) -> Batch:
        batch = Batch(self.model, rows, nthread=1 if rows < 2 * _ROWS_PER_THREAD else 0)
        for field, _ in self._probes:
            batch.bind(field)
        return batch

    def _on_host(
        self,
        fn: Callable[..., np.ndarray],
        shape: tuple[int, ...],
        inputs: jax.Array,
        fields: Fields,
    ) -> jax.Array:
        """Calls `fn` once for all the rows of any number of `vmap`s."""

        def flat(inputs: Any, fields: Any) -> np.ndarray:
            inputs = np.asarray(inputs)
            lead = inputs.shape[:-1]

            def rows(x: Any) -> np.ndarray:
                x = np.asarray(x)
                return x.astype(np.float64).reshape(math.prod(lead), *x.shape[len(lead) :])

            result = fn(rows(inputs), {name: rows(value) for name, value in fields.items()})
            return result.reshape(*lead, *shape).astype(inputs.dtype)

        result = jax.ShapeDtypeStruct(shape, inputs.dtype)
        return jnp.asarray(
            jax.pure_callback(flat, result, inputs, fields, vmap_method="broadcast_all")
        )
