"""A student's teacher: which one it is, what it has cost, and whether it fits."""

import jax
import jax.numpy as jnp

from jaxgap import envs
from jaxgap.agents import build
from jaxgap.agents.method import Layer
from jaxgap.agents.store import Stored, open_policy
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import Policy, first_stack
from jaxgap.core.settings import Settings, resolve
from jaxgap.envs import Env, Task
from jaxgap.envs.world import ExactTask

_SENSOR_WEIGHT = 1.0
_LARGEST_SHARE = 0.75  # Of a budget that the user gives, for a teacher that is yet to be trained.
_UNSHIFTED = {"shifts": (), "bounds": False, "eval_every_steps": 0}
_SHARED = ("preset", "task", "seed", "action_repeat", "episode_frames", "actuator_noise")


def default_run(student: Layer) -> dict[str, object]:
    """The settings of the run that teaches a student whose own settings name no `teacher`."""
    own = {"agent": "state-sac", "frames": student["teacher_frames"] or None}
    return {name: student[name] for name in _SHARED} | own | _UNSHIFTED


def is_trained_for(student: Settings) -> bool:
    """Whether jaxgap trains a teacher for this run."""
    return bool(student.teacher_frames) and not student.teacher


def open_teacher(source: str) -> Stored:
    try:
        return open_policy(source)
    except JaxgapError as error:
        raise JaxgapError(f"Cannot open the teacher. {error}") from None


def is_privileged(teacher: Stored) -> bool:
    return teacher.privileged or teacher.policy.observes != "pixels"


def derived(settings: Layer, chosen: Layer) -> Layer:
    """A student's settings that follow from its teacher. Its budget includes the teacher's."""
    task, repeat = settings["task"], settings["action_repeat"]
    source = registry.find("task", task).load()
    if isinstance(source, ExactTask):  # No other agent would do either.
        build.expect_images(envs.make(task))
    if not isinstance(source, Task):
        raise JaxgapError(f"Students learn MuJoCo tasks, and {task} is none. Choose another agent.")
    budgeted = "frames" in chosen or "agent_steps" in chosen
    privileged = True
    if not settings["teacher"]:
        spent = resolve(**default_run(settings)).frames
        if budgeted:
            spent = min(spent, max(int(_LARGEST_SHARE * settings["frames"] / repeat), 1) * repeat)
    elif "teacher_frames" in chosen and "privileged" in chosen:  # As a stored run has them.
        spent, privileged = chosen["teacher_frames"], chosen["privileged"]
    else:
        teacher = open_teacher(settings["teacher"])
        spent, privileged = teacher.frames, is_privileged(teacher)
    spent = chosen.get("teacher_frames", spent)
    frames = settings["frames"] if budgeted else spent + settings["frames"]
    half = max((frames - spent) // repeat // 2, 1)
    weight = chosen.get("sensor_weight", _SENSOR_WEIGHT if privileged else 0.0)
    return {
        "teacher_frames": spent,
        "frames": frames,
        "warmup_steps": chosen.get("warmup_steps", min(settings["warmup_steps"], half)),
        "sensor_weight": weight,
        "sensor_size": envs.make(task, settings["image_size"]).sensor_size if weight else 0,
    } | ({"privileged": True} if privileged else {})


def environment(teacher: Policy, student: Settings) -> Env:
    """The student's environment as the teacher sees it: unshifted, and at its own image size."""
    arguments = dict(envs.arguments(student))
    if teacher.observes == "pixels" and teacher.image_size:
        arguments["image_size"] = teacher.image_size
    return envs.make(**arguments)


def check(teacher: Stored, student: Settings) -> None:
    """Refuses a teacher that cannot act in the student's episodes, or whose cost goes unstated."""
    policy, name = teacher.policy, f"The teacher {student.teacher}"
    if policy.task and registry.find("task", policy.task).name != student.task:
        raise JaxgapError(
            f"{name} is for {policy.task}, not {student.task}. Name one for this task, or leave "
            "teacher unset to train one."
        )
    if policy.action_repeat not in (None, student.action_repeat):
        raise JaxgapError(
            f"{name} has action_repeat={policy.action_repeat}, and the student has "
            f"{student.action_repeat}. Set action_repeat={policy.action_repeat}."
        )
    if policy.one_at_a_time:
        raise JaxgapError(f"{name} runs one episode at a time. Name one without a reset function.")
    if student.teacher_frames < teacher.frames:
        raise JaxgapError(
            f"{name} took {teacher.frames:,} frames, more than teacher_frames. Leave that unset."
        )
    if is_privileged(teacher) and not student.privileged:
        raise JaxgapError(f"{name} is privileged, and so is its student. Leave privileged unset.")
    env, key = environment(policy, student), jax.random.key(0)
    env.check(policy)
    frame = jax.eval_shape(lambda: env.observe(env.init(env.sample_init(key)), policy.observes))
    obs = first_stack(jnp.zeros(frame.shape, frame.dtype), policy.frame_stack)

    def act() -> jax.Array:
        return policy.step(policy.init(key), obs, jnp.zeros(env.action_size))[1]

    # A Python policy shows the size of its actions only when it is called.
    shape = (jax.eval_shape(act) if policy.differentiable else act()).shape
    if shape != (env.action_size,):
        raise JaxgapError(
            f"{name} gives actions of shape {shape}, and {student.task} takes "
            f"({env.action_size},). Name a teacher for this task."
        )
