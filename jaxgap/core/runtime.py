"""How jaxgap runs JAX: compiler options, precision, the disk cache and keys."""

import contextlib
import ctypes
import functools
import platform
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxgap.core import files

# With asynchronous dispatch, a host callback can deadlock on a single core. Without it, two Python
# threads also run their programs side by side. JAX reads this when it first uses the CPU.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@functools.cache
def _compiler_options() -> dict[str, Any] | None:
    if not on_cpu():
        return None
    wide = {"xla_cpu_prefer_vector_width": 512}
    # YNNPACK's convolutions take up to ten times as long as Eigen's, so it gets only the products.
    options: Any = wide | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}
    try:
        jax.jit(lambda: None).lower().compile(options)
    except jax.errors.JaxRuntimeError:  # A later XLA may drop an experimental option.
        return wide
    return options


def full_precision() -> contextlib.AbstractContextManager[None]:
    """Products traced within it keep all of float32's bits, where a GPU would round to TF32."""
    return contextlib.nullcontext() if on_cpu() else jax.default_matmul_precision("highest")


def program(fn: Callable[..., Any], **jit_options: Any) -> Callable[..., Any]:
    """`jax.jit` for an outermost program, with the options and precision that suit jaxgap's."""

    @functools.cache
    def compiled() -> Callable[..., Any]:  # On first use, so that importing starts no backend.
        return jax.jit(fn, compiler_options=_compiler_options(), **jit_options)

    def call(*arguments: Any) -> Any:
        with full_precision():
            return compiled()(*arguments)

    return call


@jax.custom_jvp
def _stored(arrays: Any) -> Any:
    _, arrays = jax.lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (~carry[0], jax.tree.map(lambda x: x + x, carry[1])),
        (jax.lax.optimization_barrier(jnp.zeros((), bool)), arrays),
    )
    return arrays


# The loop has no reverse mode, so derivatives pass it by.
_stored.defjvp(lambda primals, tangents: (_stored(*primals), tangents[0]))


def once(tree: Any) -> Any:
    """The identity, which makes XLA compute the arrays of `tree` once and store them.

    On CPU, XLA copies a chain of cheap operations into each of its consumers, however long the
    chain, and fuses across optimisation barriers. It cannot fuse across a loop, even one that
    never runs.
    """
    if not on_cpu():
        return tree
    leaves, structure = jax.tree.flatten(tree)
    arrays = _stored({i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)})
    return jax.tree.unflatten(structure, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])


def same_structure(a: Any, b: Any) -> bool:
    structure: Any = jax.tree.structure(a)
    return structure == jax.tree.structure(b)


def compute_dtype(precision: str) -> Any:
    """The dtype of a network's arithmetic. `auto` is bfloat16 where the device has it natively."""
    if precision == "auto":
        device = jax.devices()[0]
        native = device.platform == "tpu" or (
            device.platform == "gpu" and str(device.compute_capability).split(".")[0] not in "567"
        )
        precision = "bfloat16" if native else "float32"
    return jnp.dtype(precision)


def cache_programs_on_disk() -> None:
    """Turns on JAX's compilation cache in the user's cache folder, unless one is already set."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = files.cache_folder() / "programs"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def reuse_freed_memory() -> None:
    """Has glibc keep large blocks, for this whole process.

    XLA allocates a CPU program's scratch memory at each call. glibc maps a block above 32 MB anew
    every time, and the page faults double the cost of an update.
    """
    if on_cpu() and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, libc = -1, -4, ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)  # Never: a large batch needs gigabytes of scratch.


def stream(key: jax.Array, name: str) -> jax.Array:
    """An independent key for a named purpose, so that a new purpose disturbs no other."""
    return jax.random.fold_in(key, zlib.crc32(name.encode()))


def key_from(noise: jax.Array) -> jax.Array:
    """A key for further draws, decided by the bits of some float32 `noise`."""
    return jax.random.wrap_key_data(noise[jnp.array([0, -1])].view(jnp.uint32), impl="threefry2x32")


def raw_key(key: jax.Array) -> jax.Array:
    """A key of either style as plain uint32 data, which can be stored and selected."""
    return jax.random.key_data(key)
