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


def test_rotation_matches_scipy():
    images = np.float32(stacks(2, 11) / 255)
    angle = float(jax.random.uniform(KEY, minval=-180, maxval=180))
    expected = ndimage.rotate(images, angle, axes=(1, 2), reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose(augment.rotate(KEY, images), expected, atol=1e-4)


def test_an_overlay_is_the_mean_with_one_outside_image_per_stack():
    images, levels = stacks(40, 6), np.arange(0, 200, 20, dtype=np.uint8)
    outside = np.broadcast_to(levels[:, None, None, None], (10, 9, 9, 3))
    added = (2 * augment.overlay(KEY, augment.to_float(images), outside) * 255 - images).reshape(
        40, -1
    )
    assert np.ptp(added, axis=1).max() < 1e-3 and set(np.rint(added[:, 0]).tolist()) == set(
        levels.tolist()
    )


def test_a_moving_overlay_slides_at_a_constant_speed():
    layers = np.asarray(
        augment.moving_overlay(
            KEY, np.zeros((30, 28, 28, 9), np.float32), augment.procedural_images(42, 4)
        )
    )
    speeds = set()
    for first, second, third in layers.reshape(30, 28, 28, 3, 3).transpose(0, 3, 1, 2, 4):
        ((y, x),) = corners([first], [second[2:-2, 2:-2]])
        assert corners([second], [third[2:-2, 2:-2]]) == [(y, x)]
        speeds.add((y, x))
    assert len(speeds) > 10


def test_sada_draws_each_of_its_six_about_equally():
    images = np.full((600, 21, 21, 3), 0.5, np.float32)
    images[:, 10, 10] = 1
    mixed = np.asarray(augment.sada_mix(KEY, images, np.zeros((1, 9, 9, 3), np.uint8)))
    geometric = np.isclose(mixed[:, 0, 0], 0.5).all(1)
    overlaid, stayed = np.isclose(mixed[:, 0, 0], 0.25).all(1), mixed[:, 10, 10, 0] > 0.99
    np.testing.assert_allclose(
        [geometric.mean(), overlaid.mean(), (geometric & stayed).mean()],
        [1 / 2, 1 / 6, 1 / 6],
        atol=0.06,
    )
