"""SAC on the task's sensors: what an agent could learn if it had no picture to understand."""

from jaxgap.agents.method import Layer, Method
from jaxgap.agents.sac import Sac
from jaxgap.envs import make


def task_settings(preset: Layer, task: str) -> Layer:
    return {"state_size": make(task, preset["image_size"]).sensor_size}


METHOD = Method(
    Sac, settings={"frame_stack": 1}, task_settings=task_settings, requires={"encoder": "none"}
)
