"""MuJoCo Warp's ray tracer on CPU, as a peer of jaxgap's. It needs `mujoco-mjx[warp]`."""

import contextlib
import importlib.util
import io
from collections.abc import Callable, Mapping

import mujoco
import numpy as np

AVAILABLE = importlib.util.find_spec("warp") is not None
_BARE = dict.fromkeys(
    ("use_textures", "enable_specular", "enable_emission", "enable_per_light_ambient"), False
)
# Options of its render context, cheapest first. It draws no reflections in any.
MODES: dict[str, dict[str, int]] = {
    "no textures, sky or highlights": _BARE,
    "textures and sky": {"render_skybox": True},
    "those, shadows and 4 samples": {
        "render_skybox": True,
        "use_shadows": True,
        "samples_per_pixel": 2,
    },
}


def drawing(
    model: mujoco.MjModel, qpos: np.ndarray, size: int, mode: Mapping[str, int]
) -> Callable[[], np.ndarray]:
    """A function that places the bodies of each row of `qpos`, and returns camera 0's frames."""
    with contextlib.redirect_stdout(io.StringIO()):
        import warp
        from mujoco.mjx.third_party import mujoco_warp

        warp.init()
        warp.set_device("cpu")
        placed, data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, nworld=len(qpos))
        data.qpos.assign(np.asarray(qpos, np.float32))
        cameras = [index == 0 for index in range(model.ncam)]
        context = mujoco_warp.create_render_context(
            model, len(qpos), (size, size), render_rgb=True, cam_active=cameras, **mode
        )

    def draw() -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):  # It announces each kernel that it loads.
            for stage in (mujoco_warp.kinematics, mujoco_warp.com_pos, mujoco_warp.camlight):
                stage(placed, data)
            mujoco_warp.refit_bvh(placed, data, context)
            mujoco_warp.render(placed, data, context)
        bgra = context.rgb_data.numpy().view(np.uint8).reshape(len(qpos), size, size, 4)
        return bgra[..., 2::-1]

    return draw
