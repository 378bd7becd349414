"""Named bundles of settings. `Settings` itself defaults to DMC-GB's published values."""

from typing import Any

REFERENCE: dict[str, Any] = {"crop_last_offset": False}

DMCGB = REFERENCE | {"agent_steps": 500_000, "eval_every_steps": 10_000, "eval_episodes": 30}

FAST: dict[str, Any] = {
    "encoder": "drqv2",
    "feature_size": 50,
    "hidden_size": 512,
    "batch_size": 256,
    "target_encoder": False,
    "reuse_features": True,
    "num_envs": 32,
    "warmup_steps": 4_000,
    "warmup_updates": 0,
    "updates_per_step": 0.5,
}

QUICK = FAST | {
    "frames": 100_000,
    "image_size": 48,
    "shift_pad": 2,
    "encoder": "small",
    "hidden_size": 256,
    "batch_size": 64,
    "num_envs": 10,
    "warmup_steps": 2_500,
    "n_step": 3,
    "noise_steps": 20_000,
    "decoder_channels": 2,
    "adaptation_batch_size": 8,
    "critic_tau": 0.02,
    "temperature_learning_rate": 1e-3,
    "episodes": 10,
    "switch_points": 5,
    "linearized_episodes": 1,
    "eval_every_steps": 8_400,
}

SMOKE = QUICK | {
    "frames": 480,
    "image_size": 24,
    "episode_frames": 80,
    "feature_size": 8,
    "hidden_size": 16,
    "batch_size": 8,
    "num_envs": 2,
    "warmup_steps": 20,
    "episodes": 2,
    "switch_points": 10,
    "linearized_episodes": 2,
    "log_every_steps": 20,
    "overlay_images": 16,
}

# What `state-sac` takes in place of a preset's values: much fresh data, and few small updates.
_FROM_SENSORS: dict[str, Any] = {
    "encoder": "standardize",
    "layer_norm": True,
    "critic_bins": 51,
    "average_critics": True,
    "average_policy": True,
    "n_step": 1,
    "discount": 0.97,
    "learning_rate": 2e-3,
    "weight_decay": 0.01,
    "critic_tau": 0.03,
    "encoder_tau": 0.03,
    "temperature": 0.01,
    "temperature_learning_rate": 2e-3,
}
_QUICK_FROM_SENSORS = _FROM_SENSORS | {
    "frames": 560_000,
    "replay_steps": 80_000,
    "feature_size": 64,
    "hidden_size": 128,
    "batch_size": 128,
    "num_envs": 64,
    "warmup_steps": 4_000,
    "updates_per_step": 0.125,
    "eval_every_steps": 35_000,
    "log_every_steps": 4_000,
}
FROM_SENSORS = {
    "smoke": _FROM_SENSORS,
    "quick": _QUICK_FROM_SENSORS,
    "fast": _QUICK_FROM_SENSORS,
}

# The same for students. Their budgets here are their own, without the teacher's.
STUDENT: dict[str, Any] = {
    "average_policy": True,
    "layer_norm": True,
    "weight_decay": 0.01,
    "n_step": 1,
    "warmup_updates": 0,
    "actor_every": 1,
}
_FAST_STUDENT = STUDENT | {
    "agent_steps": 120_000,
    "num_envs": 32,
    "warmup_steps": 24_000,
    "updates_per_step": 0.5,
}
STUDENTS = {
    "smoke": STUDENT | {"encoder": "student"},
    "quick": _FAST_STUDENT
    | {
        "agent_steps": 30_000,
        "warmup_steps": 15_000,
        "updates_per_step": 0.4,
        "encoder": "student",
        "feature_size": 192,
        "hidden_size": 192,
        "learning_rate": 2e-3,
        "eval_every_steps": 0,
    },
    "fast": _FAST_STUDENT,
}
