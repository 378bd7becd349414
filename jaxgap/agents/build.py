"""From a name and settings to an agent."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from jaxgap import augment
from jaxgap.agents.batch import Batch
from jaxgap.agents.context import Context
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings, resolve
from jaxgap.envs import AnyEnv


def from_settings(settings: Settings, action_size: int, assets: str | Path | None = None) -> Any:
    """The method's learner. Settings that its networks cannot take are refused here."""
    method = registry.find("agent", settings.agent).load()
    method = method.suited(settings.discrete, settings.agent, settings.task)
    if method.learner is None:
        raise JaxgapError(
            f"The agent {settings.agent} learns nothing. Use load_policy({settings.agent!r})."
        )
    agent = method.learner(settings, method, action_size, assets)
    agent.shapes()
    return agent


def _has_strong_view(agent: Any, key: jax.Array, batch: Batch, context: Context) -> bool:
    calls = []

    def noted(key: jax.Array, images: jax.Array) -> jax.Array:
        calls.append(images)
        return images

    s = context.settings
    weak = "crop" if s.crop_size else "translate" if s.translate_size else "identity"
    settings = dataclasses.replace(
        s, augmentation=weak, strong_augmentation="selected", candidates="identity"
    )
    context, method = context._replace(settings=settings, selected=noted), agent.method
    views = method.views(key, batch, context)
    if method.auxiliary is not None and not calls:
        method.auxiliary.loss(key, batch, views, context)
    if method.reward is not None and not calls:
        method.reward.change(key, batch, views, context)
    return bool(calls)


def for_training(settings: Settings, action_size: int, assets: str | Path | None = None) -> Any:
    """`from_settings`, once its weights and images have been read, and its augmentations tried."""
    agent = from_settings(settings, action_size, assets)

    def rehearse(key: jax.Array, supplies: dict[str, Any]) -> None:
        batch = agent.blank_batch()._replace(**supplies)
        context = agent.context(agent.init(key), batch)
        context.strong(key, context.weak(key, batch.obs))
        augment.parse(settings.acting_augmentation)(key, batch.obs)
        augment.parse(settings.feature_augmentation)(key, context.networks.blank(1))
        if settings.strong_augmentation != "identity" and not _has_strong_view(
            agent, key, batch, context
        ):
            raise JaxgapError(
                f"{settings.agent} has no strong view, so it would ignore strong_augmentation. Set "
                "augmentation, or choose an agent that has one, such as svea."
            )

    jax.eval_shape(rehearse, jax.random.key(0), agent.supplies())
    return agent


def expect_images(env: AnyEnv) -> None:
    if env.image_size is None:
        raise JaxgapError(
            f"Agents learn from images, and {env.task} has none. It comes with a policy: run "
            f"jaxgap bounds --policy={env.task}."
        )


def make_agent(name: str, env: AnyEnv, preset: str = "reference", **settings: Any) -> Any:
    """Returns an agent for `env`, with pure `init`, `act` and `update`.

    `settings` override the preset's. A method that crops needs the render size that it states.
    """
    expect_images(env)
    given = {
        "agent": name,
        "task": env.task,
        "preset": preset,
        "action_repeat": env.action_repeat,
    } | settings
    resolved = resolve(**given)
    if not resolved.crop_size:
        resolved = resolve(**({"image_size": env.image_size} | given))
    if resolved.image_size != env.image_size:
        raise JaxgapError(
            f"{resolved.agent} needs frames of {resolved.image_size} pixels, but the environment "
            f"draws {env.image_size}. Use jaxgap.make({env.task!r}, "
            f"image_size={resolved.image_size})."
        )
    return for_training(resolved, env.action_size)
