"""The numbers of a MuJoCo simulation that a reward reads."""

from typing import NamedTuple

import mujoco
import numpy as np

from jaxgap.core.errors import unknown

# Each field of `MjData` that can be read, and the kind of thing that owns a part of it.
OWNERS = {
    "qpos": "joint",
    "qvel": "joint",
    "ctrl": "actuator",
    "sensordata": "sensor",
    **dict.fromkeys(("xpos", "xquat", "xmat", "xipos", "subtree_com"), "body"),
    **{f"{kind}_{part}": kind for kind in ("geom", "site") for part in ("xpos", "xmat")},
}
_COUNTS = {"joint": "njnt", "actuator": "nu"}


def span(model: mujoco.MjModel, field: str, name: str) -> range:
    """Where the flattened `field` holds the numbers of `name`; all of it if `name` is empty."""
    if field not in OWNERS:
        raise unknown("field", field, OWNERS)
    data, kind = mujoco.MjData(model), OWNERS[field]
    whole = getattr(data, field)
    if not name:
        return range(whole.size)
    count = getattr(model, _COUNTS.get(kind, f"n{kind}"))
    if name not in (names := [getattr(model, kind)(i).name for i in range(count)]):
        raise unknown(kind, name, filter(None, names))
    whole.flat = np.arange(whole.size)
    own = np.ravel(getattr(getattr(data, kind)(name), field.removeprefix(kind).lstrip("_")))
    return range(int(own[0]), int(own[-1]) + 1)


class Probe(NamedTuple):
    """One number that a reward reads: `Probe("xpos", "torso", 2)` is the torso's height.

    It is read after each frame, or with `before`, as the frame begins.
    """

    field: str
    name: str
    component: int = 0
    before: bool = False

    def address(self, model: mujoco.MjModel) -> int:
        """The position of the number in the flattened `MjData` field."""
        return span(model, self.field, self.name)[self.component]

    def needs_forces(self, model: mujoco.MjModel) -> bool:
        """Whether it is of a sensor such as touch, which MuJoCo computes last."""
        if self.field != "sensordata":
            return False
        sensor = np.searchsorted(model.sensor_adr, self.address(model), "right") - 1
        return model.sensor_needstage[sensor] == int(mujoco.mjtStage.mjSTAGE_ACC)


def each(
    field: str, names: tuple[str, ...], components: range | tuple[int, ...]
) -> tuple[Probe, ...]:
    return tuple(Probe(field, name, component) for name in names for component in components)


def controls(count: int) -> tuple[Probe, ...]:
    return each("ctrl", ("",), range(count))
