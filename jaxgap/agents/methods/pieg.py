"""PIE-G (Yuan et al., 2022): DrQ-v2 above a frozen ImageNet ResNet, with overlays."""

from jaxgap.agents.ddpg import Ddpg
from jaxgap.agents.method import Layer, Method, published, split_views
from jaxgap.agents.methods import drqv2


def settings(preset: Layer) -> Layer:
    own = {"encoder": "resnet18", "freeze_encoder": True, "strong_augmentation": "overlay"}
    sizes = (
        {"neck_size": 1024, "feature_size": 256}
        if published(preset)
        else {"neck_size": preset["hidden_size"]}
    )
    return drqv2.settings(preset) | own | sizes


METHOD = Method(Ddpg, split_views, settings=settings, task_settings=drqv2.task_settings)
