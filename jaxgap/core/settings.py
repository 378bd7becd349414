"""Every setting of a run, and how presets, agents, tasks and users' overrides combine."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from jaxgap.core import recipes, registry, values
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
        weak = _weak_names(self.augmentation, self.candidates)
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


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Settings)} | {
    "agent_steps": 0
}
_NAMED = {
    "task": "task",
    "agent": "agent",
    "encoder": "encoder",
    "selector": "selector",
}
LISTS = ("shifts", "candidates")
_RECIPES = ("augmentation", "strong_augmentation", "feature_augmentation", "acting_augmentation")


def check_range(name: str, value: float, lo: float, hi: float = math.inf) -> None:
    if not lo <= value <= hi:
        allowed = f"at least {lo:,}" if hi == math.inf else f"between {lo:,} and {hi:,}"
        raise JaxgapError(f"{name} must be {allowed}, not {value:,}.")


def _typed(key: str, value: Any) -> Any:
    if key == "candidates":
        return ",".join(map(recipes.canonical, values.names(value)))
    value = values.coerce(key, value, _DEFAULTS[key])
    if key in _RECIPES:
        return recipes.canonical(value)
    return registry.find(_NAMED[key], value).name if key in _NAMED else value


def key_of(typed: str, also: tuple[str, ...] = ()) -> str:
    """The name of a setting, or one of `also`, whatever its case and hyphens."""
    if (key := typed.strip().lower().replace("-", "_")) not in (known := (*_DEFAULTS, *also)):
        raise unknown("setting", typed, known)
    return key


def parse(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the keys of one layer of settings and gives its values their types. None is unset."""
    layer = {}
    for typed, value in raw.items():
        key = key_of(typed)
        if value is not None:
            layer[key] = _typed(key, value)
    if "frames" in layer and "agent_steps" in layer:
        raise JaxgapError("Give the budget as frames or as agent_steps, not both.")
    return layer


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combines layers of settings, lowest first. A later budget replaces one in either unit."""
    merged: dict[str, Any] = {}
    for layer in map(parse, layers):
        if "frames" in layer or "agent_steps" in layer:
            merged = {k: v for k, v in merged.items() if k not in ("frames", "agent_steps")}
        merged |= layer
    return merged


def completed(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A run's recorded identity. A setting that it lacks had the value that is now its default."""
    return Settings().identity() | dict(identity)


def privileged(settings: Mapping[str, Any]) -> bool:
    """Whether a run with these recorded settings learned from what a camera does not show."""
    return any(settings.get(name) for name in ("privileged", "state_size", "sensor_size"))


def restore(stored: Mapping[str, Any]) -> Settings:
    """Settings as a folder recorded them. No preset or default of today's changes them."""
    return Settings(**parse(stored))


def cropped(preset: Mapping[str, Any]) -> dict[str, Any]:
    """Renders 100 pixels for every 84 that the preset's networks take."""
    size = preset["image_size"]
    return {"augmentation": "crop", "crop_size": size, "image_size": round(size * 100 / 84)}


def _weak_names(augmentation: str, candidates: str) -> set[str]:
    names = recipes.names(augmentation)
    return names | recipes.names(*values.names(candidates) * (recipes.SELECTED in names))


def _fitted_to_recipe(merged: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Turns cropping on or off for a user's own `augmentation`, keeping the networks' input."""
    size = merged["crop_size"] or merged["image_size"]
    if "crop" not in _weak_names(merged["augmentation"], merged["candidates"]):
        return {"crop_size": 0, "image_size": chosen.get("image_size", size)}
    if "image_size" in chosen:
        return {"crop_size": merged["crop_size"] or round(size * 84 / 100)}
    return {"crop_size": size, "image_size": cropped({"image_size": size})["image_size"]}


def resolve(**overrides: Any) -> Settings:
    """Applies, from low to high: the preset, the agent, the task and `overrides`."""
    chosen = parse(overrides)
    preset, agent, task = (
        registry.find(kind, chosen.get(kind, _DEFAULTS[kind]))
        for kind in ("preset", "agent", "task")
    )
    source = task.load()
    own = merge(source.defaults, getattr(source, "by_preset", {}).get(preset.name, {}))
    for name in ("discrete", "channels"):
        if chosen.get(name, fact := (_DEFAULTS | own)[name]) != fact:
            raise JaxgapError(f"{task.name} has {name}={fact}. Leave {name} unset.")
    method = agent.load().suited(own.get("discrete", False), agent.name, task.name)
    base = parse(preset.load()) | {"preset": preset.name}
    base = merge(base, method.learner_defaults(_DEFAULTS | base))
    context = _DEFAULTS | base | own
    for_task = own, method.task_settings(context, task.name)
    merged = merge(base, method.defaults(context), *for_task, chosen, {"preset": preset.name})
    if chosen.keys() & {"augmentation", "candidates"} and "crop_size" not in chosen:
        merged = merge(merged, _fitted_to_recipe(_DEFAULTS | merged, chosen))
    if "agent_steps" in merged:
        repeat = merged.get("action_repeat", _DEFAULTS["action_repeat"])
        check_range("agent_steps", merged["agent_steps"], 1)
        merged["frames"] = merged.pop("agent_steps") * repeat
    return Settings(**merged | parse(method.derived(_DEFAULTS | merged, chosen)))


def resolve_again(given: Mapping[str, Any], record: Mapping[str, Any]) -> Settings:
    """`resolve` for a folder whose `record` may hold a run already.

    That run keeps each value that it took from a default, whatever the default is now. What its
    command chose, or this one does, is resolved afresh, so that a change to it shows.
    """
    chosen = parse(given)
    if record.get("kind") != "run":
        return resolve(**chosen)
    stored = dataclasses.asdict(restore(record["settings"]))
    preset = registry.find("preset", chosen.get("preset", _DEFAULTS["preset"])).name
    fixed = Settings().identity().keys() & chosen.keys()
    if preset != stored["preset"] or any(stored[key] != chosen[key] for key in fixed):
        return resolve(**chosen)
    afresh = {*record.get("chosen", ()), "shifts", "bounds", "stages"}
    afresh |= {"frames"} if "agent_steps" in afresh else set()
    return resolve(**merge({k: v for k, v in stored.items() if k not in afresh}, chosen))
