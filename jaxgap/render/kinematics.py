"""Forward kinematics: where `qpos` puts each body, geom, site, camera and light."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

_JOINTS = [int(getattr(mujoco.mjtJoint, f"mjJNT_{n}")) for n in ("FREE", "BALL", "SLIDE", "HINGE")]
_Mode = mujoco.mjtCamLight
_SKEWS = np.cross(np.eye(3), np.eye(3)[:, None])  # The cross product with each axis, as a matrix.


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


def looking_along(forward: jax.Array) -> jax.Array:
    """The upright camera rotation that looks along `forward`."""
    back = -forward / jnp.linalg.norm(forward)
    right = jnp.cross(jnp.array([0.0, 0.0, 1.0]), back)
    norm = jnp.linalg.norm(right)
    right = jnp.where(norm > 1e-12, right / (norm + 1e-30), jnp.array([1.0, 0.0, 0.0]))
    return jnp.stack([right, jnp.cross(back, right), back], axis=1)


def _joints(model: mujoco.MjModel, qpos: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each joint's shift (joints, 3) and its turn about its anchor, a quaternion (joints, 4)."""
    free, ball, slide, hinge = (model.jnt_type[:, None] == kind for kind in _JOINTS)
    numbers = jnp.append(qpos, jnp.zeros(7))[model.jnt_qposadr[:, None] + np.arange(7)]
    travel = numbers[:, :1] - model.qpos0[model.jnt_qposadr, None]
    half, axis = travel * hinge / 2, np.pad(model.jnt_axis, ((0, 0), (1, 0)))
    turn = jnp.where(np.arange(4) == 0, jnp.cos(half), axis * jnp.sin(half))
    turn = jnp.where(free, numbers[:, 3:], jnp.where(ball, numbers[:, :4], turn))
    return jnp.where(free, numbers[:, :3], model.jnt_axis * slide * travel), turn


def _transforms(shift: jax.Array, quat: jax.Array, anchor: np.ndarray) -> jax.Array:
    """Matrices (frames, 4, 4) that turn about `anchor` and then shift."""
    w, v = quat[:, :1, None], quat[:, 1:]
    skew = (v[:, :, None, None] * _SKEWS).sum(1)
    square = v[:, :, None] * v[:, None] - (v * v).sum(1)[:, None, None] * np.eye(3)
    change = (w * skew + square) * (2 / (quat * quat).sum(1))[:, None, None]
    change = jnp.dstack([change, shift - apply(change, anchor[:, None])])
    return jnp.pad(change, ((0, 0), (0, 1), (0, 0))) + np.eye(4)


def _chained(transforms: jax.Array, parents: np.ndarray) -> jax.Array:
    """Each frame's transform to the world, frame 0. A round doubles the reach up the tree."""
    rounds = [parents]
    while (further := rounds[-1][rounds[-1]]).any():
        rounds.append(further)

    def extend(below: jax.Array, ancestors: jax.Array) -> tuple[jax.Array, None]:
        above = below.at[ancestors].get(mode="promise_in_bounds")
        terms = [above[..., k, None] * below[:, None, k] for k in range(4)]
        return sum(terms[1:], terms[0]), None

    return jax.lax.scan(extend, transforms, jnp.array(np.stack(rounds)))[0]


class Pose:
    """The frames of one model at one `qpos`, with per-episode `fields` replacing the model's.

    Bodies, joints and all that is attached are frames of one tree, which are placed together.
    """

    def __init__(self, model: mujoco.MjModel, qpos: jax.Array, fields: Mapping[str, jax.Array]):
        self._model, self._fields = model, fields
        # A body is placed in its parent, then moved by each joint. The last frame is its own.
        last = model.nbody + model.body_jntadr + model.body_jntnum - 1
        own = np.where(model.body_jntnum > 0, last, np.arange(model.nbody))
        joints, bodies = np.arange(model.njnt), model.jnt_bodyid
        before = np.where(model.body_jntadr[bodies] == joints, bodies, model.nbody + joints - 1)
        free = model.jnt_type == _JOINTS[0]
        parents = [own[model.body_parentid], np.where(free, 0, before)]
        places = [(self.field("body_pos"), self.field("body_quat")), _joints(model, qpos)]
        self._frames = {"body": own}
        for kind in ("geom", "site", "cam"):
            holders = own[getattr(model, f"{kind}_bodyid")]
            self._frames[kind] = sum(map(len, parents)) + np.arange(len(holders))
            parents.append(holders)
            places.append((self.field(f"{kind}_pos"), self.field(f"{kind}_quat")))
        shifts, quats = (jnp.concatenate(parts) for parts in zip(*places, strict=True))
        anchors = np.zeros(shifts.shape)
        anchors[model.nbody + joints[~free]] = model.jnt_pos[~free]
        self._world = _chained(_transforms(shifts, quats, anchors), np.concatenate(parents))

    def field(self, name: str) -> Any:
        return self._fields[name] if name in self._fields else getattr(self._model, name)

    def attached(self, kind: str, index: int | np.ndarray) -> Frame:
        """The world frame of a `body`, or of a `geom`, `site` or `cam` as fixed to its body.

        Several indices give as many frames, along a first axis.
        """
        transform = self._world[self._frames[kind][index]]
        return Frame(transform[..., :3, 3], transform[..., :3, :3])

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
        body = self.attached("body", model.light_bodyid[index])
        pos = body.pos + apply(body.rot, self.field("light_pos")[index])
        if (target := self._target("light", index)) is not None:
            return pos, (target - pos) / jnp.linalg.norm(target - pos)
        return pos, apply(body.rot, model.light_dir[index])

    def _center_of_mass(self, root: int) -> Any:
        model, subtree = self._model, [root]
        for body in range(root + 1, model.nbody):
            if model.body_parentid[body] in subtree:
                subtree.append(body)
        frames = self.attached("body", np.array(subtree))
        mass = self.field("body_mass")[np.array(subtree)]
        centers = frames.pos + apply(frames.rot, model.body_ipos[subtree, None])
        return apply(centers.T, mass / mass.sum())

    def _tracking(self, kind: str, index: int) -> Any | None:
        mode, body = self.field(f"{kind}_mode")[index], self.field(f"{kind}_bodyid")[index]
        if mode == _Mode.mjCAMLIGHT_TRACK:
            return self.attached("body", body).pos + self.field(f"{kind}_pos0")[index]
        if mode == _Mode.mjCAMLIGHT_TRACKCOM:
            return self._center_of_mass(body) + self.field(f"{kind}_poscom0")[index]
        return None

    def _target(self, kind: str, index: int) -> Any | None:
        mode, body = self.field(f"{kind}_mode")[index], self.field(f"{kind}_targetbodyid")[index]
        if mode == _Mode.mjCAMLIGHT_TARGETBODY:
            return self.attached("body", body).pos
        return self._center_of_mass(body) if mode == _Mode.mjCAMLIGHT_TARGETBODYCOM else None
