"""DrQ-v2 (Yarats et al., 2022): DDPG with n-step returns on randomly shifted frames."""

from typing import Any

from jaxgap.agents.ddpg import Ddpg
from jaxgap.agents.method import Layer, Method, published

_PUBLISHED = {
    "encoder": "drqv2",
    "feature_size": 50,
    "batch_size": 256,
    "n_step": 3,
    "learning_rate": 1e-4,
    "warmup_steps": 2000,
    "warmup_updates": 0,
    "updates_per_step": 0.5,
    "actor_every": 1,
    "encoder_tau": 0.01,
    "target_encoder": False,
    "reuse_features": True,
}


def shared(preset: Layer) -> dict[str, Any]:
    """What other learners take from DrQ-v2."""
    return {"augmentation": "shift"} | (_PUBLISHED if published(preset) else {})


def settings(preset: Layer) -> dict[str, Any]:
    # With no entropy to hold it back, a faster actor drives its tanh into saturation for good.
    return shared(preset) | ({} if published(preset) else {"actor_learning_rate": 1e-4})


def task_settings(preset: Layer, task: str) -> Layer:
    if not published(preset):
        return {}
    walker = {"batch_size": 512, "n_step": 1} if task.startswith("walker") else {}
    slow = {"noise_steps": 500_000} if task.startswith(("cheetah", "reacher")) else {}
    return {"action_repeat": 2} | walker | slow


METHOD = Method(Ddpg, settings=settings, task_settings=task_settings)
