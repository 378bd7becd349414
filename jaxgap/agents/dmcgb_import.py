"""Reads a run of the released DMC-GB code as a jaxgap policy, without PyTorch or that code."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgap.agents import build, store
from jaxgap.core import pickles
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings, resolve

_CLASSES = ("algorithms.", "torch.nn.modules.", "torch.optim.")


def _checkpoint(source: Path) -> Path:
    saved = (
        [source] if source.is_file() else [p for p in source.glob("model/*.pt") if p.stem.isdigit()]
    )
    if not saved or not saved[0].stem.isdigit():
        raise JaxgapError(
            f"{source} is not a DMC-GB run, or one of its model/STEP.pt files. Name the folder "
            "that holds info.log."
        )
    return max(saved, key=lambda path: int(path.stem))


def _settings(log: Path, steps: int) -> tuple[Settings, str]:
    try:
        args = json.loads(log.read_bytes())["args"]
        # Whether a method crops is all that acting needs to know of it.
        chosen = {
            "agent": "rad" if args["image_size"] != args["image_crop_size"] else "sac",
            "task": f"{args['domain_name']}-{args['task_name']}",
            "feature_size": args["projection_dim"],
            "hidden_size": args["hidden_dim"],
            "episode_frames": args["episode_length"],
            "crop_size": args["image_crop_size"],
        } | {name: args[name] for name in ("image_size", "action_repeat", "frame_stack", "seed")}
        algorithm, layers = args["algorithm"], args["num_shared_layers"] + args["num_head_layers"]
        channels = args["num_filters"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise JaxgapError(
            f"Cannot read the run's settings from {log} ({error!r}). Keep info.log beside model/."
        ) from None
    if (layers, channels) != (11, 32):
        raise JaxgapError(
            f"The run has {layers} convolutions of {channels} channels. Only the default, 11 of "
            "32, can be imported."
        )
    return resolve(**chosen, agent_steps=steps), algorithm


def _layers(module: Any) -> list[dict[str, np.ndarray]]:
    """The parameters of each layer under `module` that has any, in order."""
    own = {
        name: tensor.numpy() for name, tensor in module._parameters.items() if tensor is not None
    }
    return ([own] if own else []) + [
        layer for child in module._modules.values() for layer in _layers(child)
    ]


def _params(actor: Any) -> dict[str, Any]:
    *convolutions, linear, norm, first, second, output = _layers(actor)

    def dense(layer: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"kernel": layer["weight"].T, "bias": layer["bias"]}

    encoder: dict[str, np.ndarray] = {}
    for index, layer in enumerate(convolutions):
        encoder |= {
            f"kernel{index}": layer["weight"].transpose(2, 3, 1, 0),
            f"bias{index}": layer["bias"],
        }
    # PyTorch flattens channels first.
    features, channels = len(linear["weight"]), len(convolutions[-1]["bias"])
    linear["weight"] = (
        linear["weight"].reshape(features, channels, -1).swapaxes(1, 2).reshape(features, -1)
    )
    projection = {"linear": dense(linear), "norm": {"scale": norm["weight"], "bias": norm["bias"]}}
    mlp = {"hidden0": dense(first), "hidden1": dense(second), "output": dense(output)}
    return {"encoder": encoder, "actor": {"projection": projection, "mlp": mlp}}


def import_dmcgb(source: str | Path, out: str | Path) -> Path:
    """Converts a DMC-GB run folder's last checkpoint, or one `model/STEP.pt`, into `out`.

    Only the actor is converted, so an imported PAD agent does not adapt at test time.
    """
    checkpoint, folder = _checkpoint(Path(source).expanduser()), Path(out).expanduser()
    settings, algorithm = _settings(
        checkpoint.resolve().parents[1] / "info.log", int(checkpoint.stem)
    )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise JaxgapError(f"{folder} exists and is not empty. Choose a new folder for --out.")
    try:
        params = _params(pickles.load(checkpoint, _CLASSES).actor)
    except (AttributeError, KeyError, IndexError):
        raise JaxgapError(
            f"{checkpoint} does not hold an agent of DMC-GB. Name one that train.py saved."
        ) from None
    agent = build.from_settings(settings, len(params["actor"]["mlp"]["output"]["bias"]) // 2)
    if not store.fits(agent, params):
        raise JaxgapError(f"The networks in {checkpoint} are not those that info.log describes.")
    store.save_policy(
        folder,
        agent.policy(jax.device_put(params)),
        settings,
        settings.frames,
        f"dmcgb-{algorithm}",
    )
    return folder
