"""`swap_background`, on pictures whose body is known."""

import jax
import numpy as np
import pytest
from scipy import spatial

from jaxgap import augment
from jaxgap.augment import scenery

KEY, SIDE, COUNT = jax.random.key(0), 32, 48
SKY, FLOOR, BODY = (40, 70, 100), (20, 30, 50), (230, 160, 80)
OUTSIDE = np.full((2, 48, 48, 3), (250, 0, 250), np.uint8)


def stacks(seed, at_border=0):
    """A box that moves in front of a sky and a floor, and in some stacks lies across the border."""
    rng = np.random.default_rng(seed)
    frames = np.empty((COUNT, SIDE, SIDE, 3, 3), np.uint8)
    frames[:, :20], frames[:, 20:] = SKY, FLOOR
    body = np.zeros(frames.shape[:-1], bool)
    for sample, frame in np.ndindex(COUNT, 3):
        top, left = (10, 0) if sample < at_border else rng.integers(3, SIDE - 10, 2)
        body[sample, top : top + 6, left : left + 6, frame] = True
    frames[body] = BODY
    return frames.reshape(COUNT, SIDE, SIDE, 9), body


def by_frame(images):
    return np.asarray(images).reshape(COUNT, SIDE, SIDE, 3, 3).astype(int)


swap = jax.jit(augment.swap_background, static_argnames=("share", "tint"))


def test_distances_are_those_to_the_nearest_colour_of_the_border():
    rng = np.random.default_rng(0)
    palette = rng.integers(0, 256, (5, 3))
    frames = np.broadcast_to(palette[rng.integers(5, size=(12, 12))], (3, 12, 12, 3)).copy()
    frames[:, 2:-2, 2:-2] = rng.integers(0, 256, (3, 8, 8, 3))
    colors = rng.integers(0, 256, (500, 3))
    found = scenery.distance(scenery.distance_table(frames), list(jax.numpy.asarray(colors.T)))
    expected = 8 * spatial.distance.cdist(colors // 8, palette // 8).min(1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(("seed", "at_border"), [(0, 0), (1, COUNT // 4)])
def test_the_body_stays_and_the_scenery_goes(seed, at_border):
    images, body = stacks(seed, at_border)
    swapped = by_frame(swap(jax.random.key(seed), images, OUTSIDE, share=1.0, tint=0.0))
    assert (swapped[body] == BODY).all()
    changed = (swapped != by_frame(images)).any(-1)
    assert changed[:, 0][~body[:, 0]].mean() > 0.95  # Some stacks keep their lower part.
    assert 0.8 < changed[~body].mean() < 1
    assert (swapped[~body] == OUTSIDE[0, 0, 0]).all(-1).mean() > 0.4  # The rest is clutter.


def test_with_no_share_and_no_tint_nothing_changes_in_either_dtype():
    images, _ = stacks(2)
    np.testing.assert_array_equal(swap(KEY, images, OUTSIDE, share=0.0, tint=0.0), images)
    as_bytes, as_floats = swap(KEY, images, OUTSIDE), swap(KEY, np.float32(images / 255), OUTSIDE)
    assert (as_bytes.dtype, as_floats.dtype) == (np.uint8, np.float32)
    np.testing.assert_allclose(as_floats * 255, as_bytes, atol=1.01)


def test_a_background_slides_at_a_constant_speed():
    images = np.broadcast_to(np.uint8(SKY * 3), (COUNT, SIDE, SIDE, 9))
    pool = augment.procedural_images(48, 4)
    swapped, speeds = by_frame(swap(KEY, images, pool, share=1.0, tint=0.0)), set()
    for stack in swapped[(swapped[:, -1] != SKY).any((1, 2, 3))]:
        first, second, third = np.moveaxis(stack, 2, 0)
        speeds |= (
            found := {
                (y, x)
                for y, x in np.ndindex(3, 3)
                if (first[y : y + 30, x : x + 30] == second[1:-1, 1:-1]).all()
                and (second[y : y + 30, x : x + 30] == third[1:-1, 1:-1]).all()
            }
        )
        assert found
    assert len(speeds) >= 5
