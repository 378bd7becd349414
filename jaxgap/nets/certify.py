"""Proven upper bounds on the Lipschitz constants of an encoder and actor, layer by layer.

They bound the network in exact arithmetic. ReLU, tanh and cropping have constant one.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxgap.nets.encoders import ConvEncoder
from jaxgap.nets.heads import NORM_EPSILON

_ROUNDING = 1 + 1e-9  # Covers the float64 error of a singular value.


def conv_norm(kernel: np.ndarray, stride: int, side: int) -> float:
    """Bounds the operator norm of an unpadded convolution (k, k, in, out) on side x side inputs.

    Folding each stride x stride block of pixels into channels leaves a convolution of stride one.
    That is a submatrix of the circular convolution on a torus that holds the input, whose singular
    values are those of its Fourier coefficients.
    """
    taps = math.ceil(len(kernel) / stride)
    spare = taps * stride - len(kernel)
    padded = np.pad(np.asarray(kernel, np.float64), [(0, spare)] * 2 + [(0, 0)] * 2)
    folded = padded.reshape(taps, stride, taps, stride, *kernel.shape[2:]).swapaxes(1, 2)
    torus = (side - len(kernel)) // stride + taps
    spectrum = np.fft.rfft2(
        folded.reshape(taps, taps, -1, kernel.shape[-1]), (torus, torus), (0, 1)
    )
    return float(np.linalg.svd(spectrum, compute_uv=False).max()) * _ROUNDING


class _Chain(NamedTuple):
    """Bounds for the layers so far.

    Attributes:
      size: on the norm of their output.
      in_input: on their constant in the input.
      in_parameters: on their constant in their own parameters.
    """

    size: float
    in_input: float = 1.0
    in_parameters: float = 0.0

    def then(self, gain: float, own: float, size: float) -> "_Chain":
        """Appends a layer with constant `gain` in its input and `own` in its parameters."""
        return _Chain(size, self.in_input * gain, math.hypot(self.in_parameters * gain, own))

    def affine(self, norm: float, bias: float, overlap: int = 1, positions: int = 1) -> "_Chain":
        """A linear map that reads each input at most `overlap`² times, plus a repeated bias."""
        spread = math.sqrt(positions)
        return self.then(
            norm, math.hypot(overlap * self.size, spread), norm * self.size + spread * bias
        )


def actor_constants(
    encoder: ConvEncoder,
    params: Mapping[str, Any],
    shape: tuple[int, int, int],
    actions: int,
    radius: float | None,
) -> dict[str, float]:
    """`L_enc` from pixels in [0, 1] to the projection, `L_pi1` from there to the action, `L_pi2`.

    Without a `radius`, `L_pi2` bounds the Jacobian at these parameters only.
    """

    def norm(array: Any, order: Any = None) -> float:
        return radius or float(np.linalg.norm(np.asarray(array, np.float64), order)) * _ROUNDING

    side = shape[0]
    chain = _Chain(math.sqrt(math.prod(shape)) * max(encoder.offset, 1 - encoder.offset))
    for index, (_, size, stride) in enumerate(encoder.layers):
        kernel, bias = (params["encoder"][f"{name}{index}"] for name in ("kernel", "bias"))
        overlap = math.ceil(size / stride)
        gain = overlap * radius if radius else conv_norm(np.asarray(kernel), stride, side)
        side = (side - size) // stride + 1
        copies = shape[2] // 3 if index < encoder.per_frame else 1
        chain = chain.affine(gain, norm(bias), overlap, copies * side * side)

    def normalized(chain: _Chain, layer: Mapping[str, np.ndarray]) -> _Chain:
        # Normalising divides by at least sqrt(epsilon), and leaves a vector of norm below sqrt(n).
        width, scale = math.sqrt(len(layer["scale"])), norm(layer["scale"], np.inf)
        size = scale * width + norm(layer["bias"])
        return chain.then(scale / math.sqrt(NORM_EPSILON), math.hypot(width, 1), size)

    linear, layer_norm = (params["actor"]["projection"][name] for name in ("linear", "norm"))
    chain = normalized(chain.affine(norm(linear["kernel"], 2), norm(linear["bias"])), layer_norm)
    chain = chain._replace(size=math.sqrt(len(layer_norm["scale"])))  # After the tanh.

    encoder_constant, chain = chain.in_input, chain._replace(in_input=1.0)
    for name in ("hidden0", "hidden1", "output"):
        kernel, bias = (params["actor"]["mlp"][name][part] for part in ("kernel", "bias"))
        used = actions if name == "output" else len(bias)  # The mean, not the deviation.
        chain = chain.affine(norm(kernel[:, :used], 2), norm(bias[:used]))
        if (own := name.replace("hidden", "norm")) != name and own in params["actor"]["mlp"]:
            chain = normalized(chain, params["actor"]["mlp"][own])
    return {"L_enc": encoder_constant, "L_pi1": chain.in_input, "L_pi2": chain.in_parameters}
