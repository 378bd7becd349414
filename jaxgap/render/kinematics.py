"""Forward kinematics: where `qpos` puts each body, geom, site, camera and light."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

_Joint = mujoco.mjtJoint
_Mode = mujoco.mjtCamLight


class Frame(NamedTuple):
    """A position (3,) and a rotation (3, 3) whose columns are the frame's axes."""

    pos: Any
    rot: Any

    def child(self, pos: Any, rot: Any) -> "Frame":
        """The world frame of something placed at `pos` and `rot` in this frame."""
        return Frame(self.pos + apply(self.rot, pos), compose(self.rot, rot))


# Products are spelt out, because a GPU would round a float32 matmul to 10 bits.
def apply(rot: Any, v: Any) -> Any:
    return (rot * v).sum(-1)


def compose(a: Any, b: Any) -> Any:
    return (a[:, :, None] * b[None]).sum(1)


def from_quaternion(quat: Any) -> Any:
    """The rotation of a (w, x, y, z) quaternion; a NumPy argument stays a constant."""
    xp: Any = np if isinstance(quat, np.ndarray) else jnp
    w, x, y, z = quat / xp.sqrt((quat * quat).sum())
    skew = xp.array([[0 * w, -z, y], [z, 0 * w, -x], [-y, x, 0 * w]])
    return np.eye(3) + 2 * w * skew + 2 * compose(skew, skew)


def from_rotation_vector(v: jax.Array) -> jax.Array:
    angle = jnp.sqrt((v * v).sum() + 1e-30)
    return from_quaternion(jnp.append(jnp.cos(angle / 2), v * (jnp.sin(angle / 2) / angle)))


def _about(axis: np.ndarray, angle: jax.Array) -> jax.Array:
    along = np.outer(axis, axis)
    return along + jnp.cos(angle) * (np.eye(3) - along) + jnp.sin(angle) * np.cross(np.eye(3), axis)


def looking_along(forward: jax.Array) -> jax.Array:
    """The upright camera rotation that looks along `forward`."""
    back = -forward / jnp.linalg.norm(forward)
    right = jnp.cross(jnp.array([0.0, 0.0, 1.0]), back)
    norm = jnp.linalg.norm(right)
    right = jnp.where(norm > 1e-12, right / (norm + 1e-30), jnp.array([1.0, 0.0, 0.0]))
    return jnp.stack([right, jnp.cross(back, right), back], axis=1)


class Pose:
    """The frames of one model at one `qpos`, with per-episode `fields` replacing the model's."""

    def __init__(self, model: mujoco.MjModel, qpos: jax.Array, fields: Mapping[str, jax.Array]):
        self._model, self._fields = model, fields
        self._bodies = [Frame(np.zeros(3), np.eye(3))]
        for body in range(1, model.nbody):
            frame = self._placed("body", body, model.body_parentid[body])
            first = model.body_jntadr[body]
            for joint in range(first, first + model.body_jntnum[body]):
                frame = self._moved(frame, joint, qpos)
            self._bodies.append(frame)

    def field(self, name: str) -> Any:
        return self._fields[name] if name in self._fields else getattr(self._model, name)

    def attached(self, kind: str, index: int) -> Frame:
        """The world frame of a `geom`, `site` or `cam`, as fixed to its body."""
        return self._placed(kind, index, getattr(self._model, f"{kind}_bodyid")[index])

    def camera(self, index: int) -> Frame:
        frame = self.attached("cam", index)
        if (pos := self._tracking("cam", index)) is not None:
            return Frame(pos, self._model.cam_mat0[index].reshape(3, 3))
        if (target := self._target("cam", index)) is not None:
            return Frame(frame.pos, looking_along(jnp.asarray(target - frame.pos)))
        return frame

    def light(self, index: int) -> tuple[Any, Any]:
        """A light's position and unit direction."""
        model = self._model
        if (pos := self._tracking("light", index)) is not None:
            return pos, model.light_dir0[index]
        body = self._bodies[model.light_bodyid[index]]
        pos = body.pos + apply(body.rot, self.field("light_pos")[index])
        if (target := self._target("light", index)) is not None:
            return pos, (target - pos) / jnp.linalg.norm(target - pos)
        return pos, apply(body.rot, model.light_dir[index])

    def _placed(self, kind: str, index: int, body: int) -> Frame:
        rot = from_quaternion(self.field(f"{kind}_quat")[index])
        return self._bodies[body].child(self.field(f"{kind}_pos")[index], rot)

    def _moved(self, frame: Frame, joint: int, qpos: jax.Array) -> Frame:
        model = self._model
        at, kind, axis = model.jnt_qposadr[joint], model.jnt_type[joint], model.jnt_axis[joint]
        if kind == _Joint.mjJNT_FREE:
            return Frame(qpos[at : at + 3], from_quaternion(qpos[at + 3 : at + 7]))
        travel = qpos[at] - model.qpos0[at]
        if kind == _Joint.mjJNT_SLIDE:
            return Frame(frame.pos + apply(frame.rot, axis) * travel, frame.rot)
        turn = (
            from_quaternion(qpos[at : at + 4])
            if kind == _Joint.mjJNT_BALL
            else _about(axis, travel)
        )
        anchor = model.jnt_pos[joint]
        return frame.child(anchor - apply(turn, anchor), turn)

    def _center_of_mass(self, root: int) -> Any:
        model, subtree = self._model, [root]
        for body in range(root + 1, model.nbody):
            if model.body_parentid[body] in subtree:
                subtree.append(body)
        mass = self.field("body_mass")
        moment = sum(
            mass[b] * (self._bodies[b].pos + apply(self._bodies[b].rot, model.body_ipos[b]))
            for b in subtree
        )
        return moment / sum(mass[b] for b in subtree)

    def _tracking(self, kind: str, index: int) -> Any | None:
        mode, body = self.field(f"{kind}_mode")[index], self.field(f"{kind}_bodyid")[index]
        if mode == _Mode.mjCAMLIGHT_TRACK:
            return self._bodies[body].pos + self.field(f"{kind}_pos0")[index]
        if mode == _Mode.mjCAMLIGHT_TRACKCOM:
            return self._center_of_mass(body) + self.field(f"{kind}_poscom0")[index]
        return None

    def _target(self, kind: str, index: int) -> Any | None:
        mode, body = self.field(f"{kind}_mode")[index], self.field(f"{kind}_targetbodyid")[index]
        if mode == _Mode.mjCAMLIGHT_TARGETBODY:
            return self._bodies[body].pos
        return self._center_of_mass(body) if mode == _Mode.mjCAMLIGHT_TARGETBODYCOM else None
