import jax
import numpy as np
import pytest
from scipy import ndimage, special

from jaxgap import augment

KEY = jax.random.key(0)


def corners(images, windows):
    """Where each window lies in its image, which must be in exactly one place."""
    found = []
    for image, window in zip(images, np.asarray(windows), strict=True):
        views = np.lib.stride_tricks.sliding_window_view(image, window.shape)[:, :, 0]
        (place,) = np.argwhere((views == window).all(axis=(2, 3, 4)))
        found.append(tuple(place))
    return found


def stacks(count, size):
    return np.random.default_rng(0).integers(0, 256, (count, size, size, 9), dtype=np.uint8)


def test_a_crop_reaches_every_offset_and_a_stack_shares_one():
    images = stacks(64, 5)
    assert set(corners(images, augment.crop(KEY, images, 4))) == {(0, 0), (0, 1), (1, 0), (1, 1)}
    np.testing.assert_array_equal(augment.crop(KEY, images, 5), images)
    np.testing.assert_array_equal(augment.crop(KEY, images, 5, last_offset=False), images)
    with pytest.raises(ValueError, match="Cannot crop"):
        augment.crop(KEY, images, 6)


def test_dmcgbs_crop_misses_the_last_offset():
    images = stacks(200, 7)
    assert np.max(corners(images, augment.crop(KEY, images, 4, last_offset=False))) == 2


def test_shift_is_edge_padding_then_a_crop():
    images = stacks(400, 6)
    padded = np.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0)), mode="edge")
    assert len(set(corners(padded, augment.shift(KEY, images, 2)))) == 25
    np.testing.assert_array_equal(augment.shift(KEY, images, 0), images)


def test_random_conv_matches_scipy():
    images = stacks(3, 8)
    kernels = np.asarray(jax.random.normal(KEY, (3, 3, 3, 3, 3)))
    expected = np.zeros(images.shape)
    for sample, frame, out, source in np.ndindex(3, 3, 3, 3):
        plane = images[sample, ..., 3 * frame + source] / 255
        expected[sample, ..., 3 * frame + out] += ndimage.correlate(
            plane, kernels[sample, ..., source, out], mode="nearest"
        )
    np.testing.assert_allclose(
        augment.random_conv(KEY, augment.to_float(images)), special.expit(expected), atol=1e-5
    )
    rounded = augment.random_conv(KEY, images)
    assert rounded.dtype == np.uint8
    np.testing.assert_allclose(rounded, 255 * special.expit(expected), atol=0.51)
