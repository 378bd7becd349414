"""Reads files written by `torch.save` without PyTorch, and without running anything in them."""

import collections
import io
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxgap.core.errors import JaxgapError

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Byte": "u1",
}


class Record:
    """Stands in for an object of an allowed class. It keeps the attributes and runs nothing."""

    def __init__(self, *arguments: Any):
        pass

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state if isinstance(state, dict) else {})


class Tensor(Record):
    """A view of a storage, whose numbers may come later in the file than the tensor does."""

    def __init__(
        self, storage: list[np.ndarray], offset: int, shape: Any, strides: Any, *rest: Any
    ):
        self._storage, self._offset, self._shape, self._strides = storage, offset, shape, strides

    def numpy(self) -> np.ndarray:
        grids = np.indices(self._shape, sparse=True)
        index = sum(grid * stride for grid, stride in zip(grids, self._strides, strict=True))
        return self._storage[0][self._offset + index]


def _latin1(text: str, encoding: str) -> bytes:
    return text.encode("latin1")


_NUMPY: dict[str, Any] = {
    "_reconstruct": np.empty(0).__reduce__()[0],
    "scalar": np.float64(0).__reduce__()[0],
}
_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    **{
        f"numpy.{core}.multiarray.{n}": fn for core in ("core", "_core") for n, fn in _NUMPY.items()
    },
    "_codecs.encode": _latin1,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    **{f"{module}.{t.__name__}": t for module in ("builtins", "__builtin__") for t in (dict, set)},
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor_v2": Tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *rest: tensor,
    **{f"torch.{name}Storage": np.dtype(code) for name, code in _STORAGES.items()},
}


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], records: tuple[str, ...], storages: dict[str, Any]):
        super().__init__(file)
        self._records, self._storages = records, storages

    def find_class(self, module: str, name: str) -> Any:
        if (full := f"{module}.{name}") in _ALLOWED:
            return _ALLOWED[full]
        if full.startswith(self._records):
            return type(name, (Record,), {})
        raise pickle.UnpicklingError(f"it refers to {full}, which is not on the allow-list")

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # The oldest format stores each module's source beside it.
            return reference[1]
        _, dtype, key, *_ = reference
        return self._storages.setdefault(key, [np.empty(0, dtype)])


def load(path: Path, records: tuple[str, ...] = ()) -> Any:
    """Reads `path`. Classes whose names start with one of `records` become `Record`s."""
    storages: dict[str, list[np.ndarray]] = {}
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                folder = archive.namelist()[0].split("/")[0]
                value = _Reader(
                    io.BytesIO(archive.read(f"{folder}/data.pkl")), records, storages
                ).load()
                for key, storage in storages.items():
                    storage[0] = np.frombuffer(
                        archive.read(f"{folder}/data/{key}"), storage[0].dtype
                    )
            return value
        with path.open("rb") as file:
            # Five pickles: a magic number, a version, the system, the value, the storages' keys.
            if _Reader(file, (), {}).load() != _MAGIC:
                raise pickle.UnpicklingError("it was not written by torch.save")
            _, _, value, keys = (_Reader(file, records, storages).load() for _ in range(4))
            for storage in (storages[key] for key in keys):
                size = int.from_bytes(file.read(8), "little") * storage[0].itemsize
                storage[0] = np.frombuffer(file.read(size), storage[0].dtype)
            return value
    except Exception as error:  # A damaged pickle can raise anything.
        raise JaxgapError(f"Cannot read {path}: {error}. Get an intact copy of the file.") from None
