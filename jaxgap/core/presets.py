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
    "log_every_steps": 20,
    "overlay_images": 16,
}
