"""Policies on disk, and by name."""

import contextlib
import dataclasses
import hashlib
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from jaxgap.agents import build
from jaxgap.agents.actor import ActorPolicy
from jaxgap.agents.descent import flat
from jaxgap.core import files, registry
from jaxgap.core.errors import JaxgapError, unknown
from jaxgap.core.policy import Policy, TrainingDraws
from jaxgap.core.settings import Settings, privileged, restore

RECORD, WEIGHTS = "policy.json", "weights.safetensors"
_KEYS = "training_keys"


class Stored(NamedTuple):
    """A policy with what is known of its origin. `settings` is None if jaxgap did not train it."""

    policy: Policy
    name: str
    settings: Settings | None = None
    frames: int = 0
    variant: str = "default"

    @property
    def privileged(self) -> bool:
        """Whether it learned from what a camera does not show."""
        trained = self.settings is not None and privileged(vars(self.settings))
        return trained or self.policy.observes == "sensors"


def fingerprint(tree: Any) -> str:
    """A short hash of a pytree's arrays."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()[:16]


def save_policy(
    folder: Path, policy: ActorPolicy, settings: Settings, frames: int, name: str | None = None
) -> None:
    """Writes a folder that `load_policy` opens alone, on any device."""
    arrays = traverse_util.flatten_dict(policy.params, sep="/")
    arrays |= {_KEYS: policy.training.keys} if policy.training else {}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    files.write_record(
        folder / RECORD,
        name=name or settings.agent,
        settings=dataclasses.asdict(settings),
        action_size=policy.networks.action_size,
        versions=files.versions(),
    )
    # The frame count travels with the weights, so that no crash can separate the two.
    with files.replacing(folder / WEIGHTS) as file:
        file.write(safetensors.numpy.save(arrays, {"frames": str(frames)}))


def copy_policy(source: Path, folder: Path) -> None:
    """The weights come last, since they are what marks a policy as present."""
    for name in (RECORD, WEIGHTS):
        with files.replacing(folder / name) as file:
            file.write((source / name).read_bytes())


@contextlib.contextmanager
def _weights(folder: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            yield file
    except (safetensors.SafetensorError, OSError) as error:
        raise JaxgapError(
            f"Cannot read {folder / WEIGHTS} ({error}). Restore it from a copy."
        ) from None


def frames_behind(folder: Path) -> int:
    """How many frames the policy in `folder` was trained on; 0 if there is none."""
    if not (folder / WEIGHTS).is_file():
        return 0
    with _weights(folder) as file:
        return int(file.metadata()["frames"])


def fits(agent: Any, params: Any) -> bool:
    """Whether `params` have the names and shapes of the agent's policy."""
    expected = agent.policy(agent.shapes().params).params
    return {k: x.shape for k, x in flat(params).items()} == {
        k: x.shape for k, x in flat(expected).items()
    }


def variants(folder: Path) -> list[Stored]:
    """Each variant of the policy in a run's folder or its `policy/`, the default first."""
    folder = folder if (folder / RECORD).is_file() else folder / "policy"
    if not (folder / RECORD).is_file():
        inside = next(folder.parent.glob(f"*/*/*/policy/{RECORD}"), None)
        remedy = (
            f"Name one run, such as {inside.parents[1]}"
            if inside
            else "Name a finished run's folder"
        )
        raise JaxgapError(f"{folder.parent} holds no policy. {remedy}.")
    record = files.read_record(folder / RECORD)
    try:
        settings = restore(record["settings"])
    except JaxgapError as error:
        raise JaxgapError(
            f"{error} If a plugin registered it, load that: --plugin=FILE.py."
        ) from None
    agent = build.from_settings(settings, record["action_size"])
    with _weights(folder) as file:
        arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    frames = frames_behind(folder)
    keys = arrays.pop(_KEYS, None)
    params = traverse_util.unflatten_dict(arrays, sep="/")
    if not fits(agent, params):
        raise JaxgapError(
            f"The weights in {folder} do not fit its settings. Restore both files from a copy."
        )
    draws = None if keys is None else TrainingDraws(keys, radius=settings.parameter_radius)
    policies = agent.variants(jax.device_put(params))
    return [
        Stored(policy.replace(training=draws), record["name"], settings, frames, variant)
        for variant, policy in policies.items()
    ]


def _from_script(file: Path, name: str) -> Stored:
    if not file.is_file():
        raise JaxgapError(
            f"{file} does not exist. Write FILE.py:NAME for a policy that a file defines."
        )
    defined = runpy.run_path(str(file))
    policies = [key for key, value in defined.items() if isinstance(value, Policy)]
    if name in defined and name not in policies:
        raise JaxgapError(
            f"{name} in {file} is not a Policy. Wrap it with jaxgap.jax_policy or "
            "jaxgap.python_policy."
        )
    if name not in policies:
        raise unknown(f"policy in {file}", name, policies)
    return Stored(defined[name], name)


def open_policy(source: str | Path | Policy, variant: str | None = None) -> Stored:
    found = {stored.variant: stored for stored in _open(source)}
    if variant is not None and variant not in found:
        raise unknown("variant", variant, found)
    return found[variant] if variant else next(iter(found.values()))


def _open(source: str | Path | Policy) -> list[Stored]:
    if isinstance(source, Policy):
        return [Stored(source, "custom")]
    text, path = str(source), Path(source).expanduser()
    script, _, name = text.rpartition(":")
    if path.is_dir():
        return variants(path)
    if script.endswith(".py") or text.endswith(".py"):
        return [_from_script(Path(script).expanduser(), name) if script else _from_script(path, "")]
    if not registry.has("policy", text):
        names = ", ".join(registry.names("policy"))
        raise JaxgapError(
            f"{text} is neither a folder nor a policy's name. Give a run's folder, FILE.py:NAME, "
            f"or one of: {names}."
        )
    entry = registry.find("policy", text)
    if isinstance(made := entry.load(), Path):
        return variants(made)
    return [Stored(made if isinstance(made, Policy) else made(), entry.name)]


def shipped(name: str) -> Path:
    """The folder of a trained policy that comes with jaxgap."""
    return Path(__file__).parent / "shipped" / name


def load_policy(folder_or_name: str | Path, variant: str | None = None) -> Policy:
    """Opens a run's folder, its `policy/`, `FILE.py:NAME`, or a registered policy.

    PAD has the variants `not-adapted`, which is the default, and `adapted`.
    """
    return open_policy(folder_or_name, variant).policy
