"""Every setting of a run."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from jaxgap.core import recipes, values
from jaxgap.core.errors import JaxgapError, unknown

IMAGE_SIZES = (16, 512)
MAX_EPISODES = 100_000
MAX_EPISODE_FRAMES = 108_000
MAX_LEVELS = 1_000_000
MIN_BINS = 8
SYNTHETIC_SHIFTS = ("synth_color_easy", "synth_color_hard", "synth_video_easy", "synth_video_hard")
# The eight among which UCB-DrAC chooses.
_CANDIDATES = "shift,grayscale,cutout,cutout_color,flip,rotate90,linear_conv,color_jitter"


def _setting(default: Any, lo: float = 0, hi: float = math.inf, identity: bool = True) -> Any:
    return dataclasses.field(default=default, metadata={"range": (lo, hi), "identity": identity})


def _free(default: Any, lo: float = 0, hi: float = math.inf) -> Any:
    """A setting that may change when a run is resumed."""
    return _setting(default, lo, hi, identity=False)


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run, fully resolved. docs/settings.md describes each field.

    A *frame* is one control step of dm_control. A *step* is one action of the agent.
    """

    task: str = _setting("walker-walk")
    agent: str = _setting("drq")
    seed: int = _setting(0, 0, 2**31 - 1)
    preset: str = _free("reference")
    frames: int = _free(500_000, 1, 2**31 - 1)

    image_size: int = _setting(84, *IMAGE_SIZES)
    action_repeat: int = _setting(4, 1, 1000)
    frame_stack: int = _setting(3, 1, 16)
    episode_frames: int = _setting(1000, 1, MAX_EPISODE_FRAMES)
    actuator_noise: float = _setting(0.0)
    train_shift: str = _setting("clean")
    discrete: bool = _setting(False)
    channels: int = _setting(3, 1, 3)
    train_levels: int = _setting(0, 0, MAX_LEVELS)
    clip_rewards: bool = _setting(False)
    life_ends_returns: bool = _setting(False)

    num_envs: int = _setting(8, 1, 4096)
    policy_lag: int = _setting(1, 0, 1)
    warmup_steps: int = _setting(1000, 1)
    warmup_updates: int = _setting(1000)
    updates_per_step: float = _setting(1.0, 1e-3, 100)
    replay_steps: int = _setting(0)

    encoder: str = _setting("dmcgb")
    feature_size: int = _setting(100, 2, 16_384)
    hidden_size: int = _setting(1024, 1, 16_384)
    layer_norm: bool = _setting(False)
    neck_size: int = _setting(0, 0, 16_384)
    encoder_weights: str = _setting("")
    freeze_encoder: bool = _setting(False)
    detach_encoder: bool = _setting(False)
    state_size: int = _setting(0, 0, 65_536)
    running_statistics: bool = _setting(False)
    precision: str = _setting("auto")

    batch_size: int = _setting(128, 1, 65_536)
    discount: float = _setting(0.99, 0, 1)
    n_step: int = _setting(1, 1, 100)
    learning_rate: float = _setting(1e-3, 0, 1)
    actor_learning_rate: float = _setting(0.0, 0, 1)
    temperature: float = _setting(0.1, 1e-8)
    temperature_learning_rate: float = _setting(1e-4, 0, 1)
    temperature_momentum: float = _setting(0.5, 0, 0.9999)
    noise_steps: int = _setting(100_000, 1)
    actor_every: int = _setting(2, 1)
    critic_tau: float = _setting(0.01, 0, 1)
    encoder_tau: float = _setting(0.05, 0, 1)
    target_encoder: bool = _setting(True)
    reuse_features: bool = _setting(False)
    weight_decay: float = _setting(0.0, 0, 10)
    average_critics: bool = _setting(False)
    average_policy: bool = _setting(False)
    critic_bins: int = _setting(0, 0, 1000)
    lowest_value: float = _setting(0.0, -math.inf)
    highest_value: float = _setting(0.0, -math.inf)

    adam_epsilon: float = _setting(1e-8, 1e-12, 1)
    gradient_norm: float = _setting(10.0, 1e-6)

    rollout_steps: int = _setting(256, 2, 100_000)
    epochs: int = _setting(3, 1, 1000)
    gae_lambda: float = _setting(0.95, 0, 1)
    clip_range: float = _setting(0.2, 1e-6)
    value_weight: float = _setting(0.5)
    entropy_weight: float = _setting(0.01)
    scale_rewards: bool = _setting(True)
    acting_augmentation: str = _setting("identity")
    acting_draws: int = _setting(10, 1, 100)

    target_every: int = _setting(1, 1)
    double: bool = _setting(True)
    dueling: bool = _setting(True)
    atoms: int = _setting(1, 1, 1000)
    value_limit: float = _setting(10.0, 1e-6)
    noisy: float = _setting(0.0)
    prioritized: bool = _setting(False)
    epsilon: float = _setting(0.1, 0, 1)
    evaluation_epsilon: float = _setting(0.001, 0, 1)
    rescale_maps: bool = _setting(False)
    finetune_encoder: float = _setting(1.0)
    finetune_layer: float = _setting(1.0)

    augmentation: str = _setting("identity")
    strong_augmentation: str = _setting("identity")
    critic_views: int = _setting(1, 1, 16)
    target_views: int = _setting(1, 1, 16)
    overlay_folder: str = _setting("")
    overlay_images: int = _setting(10_000, 1, 200_000)
    shift_pad: int = _setting(4, 0, 128)
    crop_size: int = _setting(0, 0, IMAGE_SIZES[1])
    crop_last_offset: bool = _setting(True)
    translate_size: int = _setting(0, 0, IMAGE_SIZES[1])
    feature_augmentation: str = _setting("identity")
    feature_layer: int = _setting(0, 0, 1000)
    feature_span: int = _setting(1, 1, 1000)
    mixreg: float = _setting(0.0, 0, 1000)
    latent_noise: float = _setting(0.0)
    latent_interpolation: float = _setting(0.0, 0, 1)
    selector: str = _setting("ucb")
    selector_every: int = _setting(100, 1)
    ucb_weight: float = _setting(0.1)
    candidates: str = _setting(_CANDIDATES)

    auxiliary_every: int = _setting(2, 1)
    auxiliary_weight: float = _setting(1.0)
    auxiliary_learning_rate: float = _setting(1e-3, 0, 1)
    auxiliary_batch_size: int = _setting(0, 0, 65_536)
    auxiliary_tau: float = _setting(0.005, 0, 1)
    auxiliary_warmup: int = _setting(0)
    sequence_batch_size: int = _setting(0, 0, 65_536)
    sequence_length: int = _setting(2, 2, 1000)
    goal_steps: int = _setting(0, 0, 1000)
    stage_frames: int = _setting(0, 0, 2**31 - 1)
    intrinsic_weight: float = _setting(0.2)
    saliency_stride: int = _setting(7, 1, IMAGE_SIZES[1])
    cube_depth: int = _setting(8, 1, 1000)
    mask_threshold: float = _setting(0.2, 0, 1)
    target_shift: str = _setting("")
    adaptation_batch_size: int = _setting(32, 1, 4096)
    saliency_quantile: float = _setting(0.9, 0, 1)
    decoder_channels: int = _setting(32, 1, 512)
    adversarial_steps: int = _setting(50, 1, 1000)
    adversarial_warmup: int = _setting(50)
    annotations: str = _setting("")
    sensitivity_power: float = _setting(1.0, 0, 4)
    lipschitz_weight: float = _setting(0.01)
    penalise_encoder: bool = _setting(True)

    teacher: str = _setting("")
    teacher_frames: int = _setting(0, 0, 2**31 - 1)
    teacher_noise: float = _setting(0.8)
    student_noise: float = _setting(0.4)
    sensor_weight: float = _setting(0.0)
    sensor_size: int = _setting(0, 0, 65_536)
    privileged: bool = _setting(False)

    parameter_radius: float = _setting(1000.0, 1e-6)

    shifts: tuple[str, ...] = _free(SYNTHETIC_SHIFTS)
    episodes: int = _free(100, 1, MAX_EPISODES)
    bounds: bool = _free(True)
    switch_points: int = _free(10, 1, 1000)
    linearized_episodes: int = _free(2, 1, 1000)
    stages: int = _free(1, 1, 100)
    eval_every_steps: int = _free(25_000)
    eval_episodes: int = _free(10, 1, MAX_EPISODES)
    log_every_steps: int = _free(1000, 1)
    checkpoint_seconds: float = _free(60.0)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if not isinstance(field.default, str | tuple):
                check_range(field.name, getattr(self, field.name), *field.metadata["range"])
        if self.precision not in (precisions := ("auto", "float32", "bfloat16")):
            raise unknown("precision", self.precision, precisions)
        if self.crop_size > self.image_size:
            raise JaxgapError(
                f"crop_size ({self.crop_size}) exceeds image_size ({self.image_size}). Set both."
            )
        if self.frames <= self.teacher_frames:
            raise JaxgapError(
                f"A student's budget counts its teacher's {self.teacher_frames:,} frames, so "
                f"{self.frames:,} leave it none. Raise frames."
            )
        self._check_bins()
        self._check_augmentations()
        shortest = 2 * self.num_envs * (self.frame_stack + self.n_step)
        if 0 < self.replay_steps < shortest:
            raise JaxgapError(f"replay_steps must be at least {shortest}, or 0 to keep every step.")

    def _check_bins(self) -> None:
        if 0 < self.critic_bins < MIN_BINS:
            raise JaxgapError(f"critic_bins must be at least {MIN_BINS}, or 0 for a plain Q-value.")
        if self.critic_bins and self.lowest_value >= self.highest_value:
            raise JaxgapError(
                "critic_bins needs the range of the discounted return. Set lowest_value and a "
                "larger highest_value, or critic_bins=0."
            )

    def _check_augmentations(self) -> None:
        used, candidates = self.augmentations, values.names(self.candidates)
        if not candidates or recipes.SELECTED in recipes.names(*candidates):
            raise JaxgapError("candidates must list augmentations, and `selected` is not one.")
        weak = weak_names(self.augmentation, self.candidates)
        smaller = self.input_size < self.image_size
        if ("crop" in weak) != smaller and self.crop_size != self.image_size:
            raise JaxgapError("augmentation=crop and crop_size go together. Set both, or neither.")
        if "crop" in recipes.names(self.strong_augmentation) or (
            "crop" in used and not self.crop_size
        ):
            raise JaxgapError(
                "strong_augmentation must keep the image's size, so it cannot be crop."
            )
        if self.translate_size and (self.crop_size or "translate" not in weak):
            raise JaxgapError("translate_size needs augmentation=translate, and no crop_size.")
        if self.state_size and self.encoder not in ("none", "standardize"):
            raise JaxgapError(f"{self.agent} needs encoder=none or standardize. Leave it unset.")
        if self.state_size and used != {"identity"}:
            raise JaxgapError(f"{self.agent} observes no images, so it takes no augmentation.")

    @property
    def agent_steps(self) -> int:
        """The agent's own; a student's `frames` also count its teacher's."""
        return math.ceil((self.frames - self.teacher_frames) / self.action_repeat)

    def frames_after(self, agent_steps: int) -> int:
        """How much of the budget that many of its own steps have used."""
        return self.teacher_frames + agent_steps * self.action_repeat

    @property
    def input_size(self) -> int:
        """The side of the images that the networks see."""
        return self.crop_size or self.translate_size or self.image_size

    @property
    def observes(self) -> str:
        return "sensors" if self.state_size else "pixels"

    @property
    def selects(self) -> bool:
        """Whether an augmentation is left to the selector."""
        return recipes.SELECTED in recipes.names(self.augmentation, self.strong_augmentation)

    @property
    def augmentations(self) -> set[str]:
        """The names of all that may be applied to images."""
        texts = self.augmentation, self.strong_augmentation, *values.names(self.candidates)
        used = self.acting_augmentation, *texts[: None if self.selects else 2]
        return recipes.names(*used) - {recipes.SELECTED}

    def agent_step(self, step: Any) -> Any:
        """The agent step of an update's `step`, which after the warm-up counts updates."""
        return self.warmup_steps + (step - self.warmup_steps) / self.updates_per_step

    def identity(self) -> dict[str, Any]:
        """The settings that a resumed run must keep."""
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if f.metadata["identity"]}


def check_range(name: str, value: float, lo: float, hi: float = math.inf) -> None:
    if not lo <= value <= hi:
        allowed = f"at least {lo:,}" if hi == math.inf else f"between {lo:,} and {hi:,}"
        raise JaxgapError(f"{name} must be {allowed}, not {value:,}.")


def weak_names(augmentation: str, candidates: str) -> set[str]:
    names = recipes.names(augmentation)
    return names | recipes.names(*values.names(candidates) * (recipes.SELECTED in names))


def completed(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A run's recorded identity. A setting that it lacks had the value that is now its default."""
    return Settings().identity() | dict(identity)


def privileged(settings: Mapping[str, Any]) -> bool:
    """Whether a run with these recorded settings learned from what a camera does not show."""
    return any(settings.get(name) for name in ("privileged", "state_size", "sensor_size"))
