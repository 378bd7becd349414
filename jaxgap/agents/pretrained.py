"""Weights that an encoder starts from: a file, a run's folder, or a model on the hub."""

import functools
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from jaxgap.core import files
from jaxgap.core.errors import JaxgapError
from jaxgap.core.settings import Settings, privileged

_FILES = ("model.safetensors", "weights.safetensors", "policy/weights.safetensors")
_GROUPS = ("encoder", "statistics")


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if found := next(
        (file for file in (path, *(path / name for name in _FILES)) if file.is_file()), None
    ):
        return found
    remedy = (
        "Set encoder_weights to a .safetensors file, or to a folder that holds model.safetensors."
    )
    if (
        path.exists()
        or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
        or path.suffix == ".safetensors"
    ):
        raise JaxgapError(f"There are no encoder weights at {source}. {remedy}")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source, _FILES[0]))
    except Exception as error:  # The hub's client raises its own errors and its transport's.
        raise JaxgapError(
            f"{source} is not on disk, and the model hub did not supply it "
            f"({type(error).__name__}). {remedy}"
        ) from None


def is_privileged(source: str) -> bool:
    """Whether these are the weights of a privileged run of jaxgap's."""
    path = Path(source).expanduser()
    folder = path.parent if path.is_file() else path
    records = (folder / name for name in ("policy.json", "policy/policy.json"))
    return bool(source) and any(
        privileged(files.read_record(record)["settings"]) for record in records if record.is_file()
    )


@functools.lru_cache(maxsize=2)
def _read(source: str) -> dict[str, np.ndarray]:
    path = _locate(source)
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise JaxgapError(
            f"Cannot read {path} ({error}). Give an intact .safetensors file."
        ) from None


def weights(settings: Settings, encoder: Any) -> dict[str, Any]:
    """The `encoder` and `statistics` to start from; never none if it has `hub_weights`."""
    if not (source := settings.encoder_weights or getattr(encoder, "hub_weights", "")):
        return {}
    arrays = _read(source)
    own = {name: array for name, array in arrays.items() if name.split("/")[0] in _GROUPS}
    if not (found := own or getattr(encoder, "renamed", lambda _: {})(arrays)):
        raise JaxgapError(f"{source} holds no weights for the encoder {settings.encoder}.")
    return traverse_util.unflatten_dict(found, sep="/")


def fitted(loaded: dict[str, Any], params: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """`loaded` as float32 arrays, if it replaces the whole of the encoder in `params`."""
    expected = {group: params[group] for group in _GROUPS if group in params}
    if loaded and jax.tree.map(np.shape, loaded) != jax.tree.map(lambda x: x.shape, expected):
        raise JaxgapError(
            f"The weights in {settings.encoder_weights} do not fit the encoder {settings.encoder}. "
            "Use the encoder and frame_stack that they were made for."
        )
    return jax.tree.map(lambda x: jax.numpy.asarray(x, np.float32), loaded)
