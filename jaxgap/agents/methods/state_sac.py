"""SAC on the task's sensors: what an agent could learn if it had no picture to understand."""

from jaxgap.agents.method import Layer, Method
from jaxgap.agents.sac import Sac
from jaxgap.core import presets
from jaxgap.envs import make


def settings(preset: Layer) -> Layer:
    return {"frame_stack": 1, "encoder": "none"} | presets.FROM_SENSORS.get(preset["preset"], {})


def task_settings(preset: Layer, task: str) -> Layer:
    return {"state_size": make(task, preset["image_size"]).sensor_size}


METHOD = Method(Sac, settings=settings, task_settings=task_settings)
