import colorsys

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage, special, stats

import jaxgap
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
    np.testing.assert_allclose(
        augment.linear_conv(KEY, augment.to_float(images)), expected / 27**0.5, atol=1e-5
    )
    rounded = augment.random_conv(KEY, images)
    assert rounded.dtype == np.uint8
    np.testing.assert_allclose(rounded, 255 * special.expit(expected), atol=0.51)


def test_rotation_matches_scipy():
    images = np.float32(stacks(2, 11) / 255)
    angles = np.asarray(jax.random.uniform(KEY, (2,), minval=-180, maxval=180))
    for shared in (False, True):
        expected = [
            ndimage.rotate(
                image, angles[0 if shared else i], reshape=False, order=1, mode="nearest"
            )
            for i, image in enumerate(images)
        ]
        np.testing.assert_allclose(augment.rotate(KEY, images, shared=shared), expected, atol=1e-4)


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


POOL = np.random.default_rng(1).integers(0, 256, (50, 18, 18, 3), dtype=np.uint8)
IN_FEATURE_SPACE = ("mixstyle", "clop")


@pytest.mark.parametrize(
    "name", [n for n in jaxgap.names("augmentations") if n not in IN_FEATURE_SPACE]
)
def test_each_is_pure_per_sample_alike_across_a_stack_and_takes_both_dtypes(name):
    function = augment.parse(name, outside=POOL, crop_size=9)
    images = np.tile(stacks(1, 12)[..., :3], (16, 1, 1, 3))
    whole, again, real = (
        jax.jit(function)(KEY, x) for x in (images, images, np.float32(images / 255))
    )
    assert (whole.dtype, real.dtype) == (np.uint8, np.float32)
    np.testing.assert_array_equal(whole, again)
    np.testing.assert_allclose(
        whole, 255 * np.clip(real, 0, 1), atol=1.6 if name == "sada_mix" else 0.51
    )
    assert (len(np.unique(whole, axis=0)) > 1) == (name not in ("identity", "grayscale"))
    sliding = name in ("moving_overlay", "swap_background")
    assert np.array_equal(whole[..., :6], whole[..., 3:]) == (not sliding)
    gradient = jax.jit(jax.grad(lambda x: function(KEY, x).sum()))(np.float32(images / 255))
    assert np.isfinite(gradient).all() and gradient.any()


def test_translate_places_the_whole_image_on_black():
    images = stacks(200, 4)
    placed = np.asarray(augment.translate(KEY, images, 6))
    assert len(set(corners(placed, images))) == 9
    np.testing.assert_array_equal(placed.sum((1, 2, 3)), images.sum((1, 2, 3)))


def test_flips_and_quarter_turns_are_numpys():
    images = stacks(400, 5)

    def shares(results, options):
        matches = np.array([(np.asarray(results) == x).all((1, 2, 3)) for x in options])
        assert (matches.sum(0) == 1).all()
        return matches.mean(1)

    flipped = augment.flip(KEY, images, 0.2)
    np.testing.assert_allclose(shares(flipped, [images, images[:, ::-1]]), [0.8, 0.2], atol=0.06)
    np.testing.assert_array_equal(augment.flip(KEY, flipped, 0.2), images)
    np.testing.assert_array_equal(augment.flip(KEY, images, 1, vertical=False), images[:, :, ::-1])
    turns = [np.rot90(images, k, (1, 2)) for k in range(4)]
    np.testing.assert_allclose(shares(augment.rotate90(KEY, images), turns), 0.25, atol=0.06)


def box_of(changed):
    """The height and width of a mask that must be one filled rectangle."""
    (where,) = ndimage.find_objects(changed.astype(int))
    assert changed[where].all()
    return changed[where].shape


@pytest.mark.parametrize(
    ("name", "sides"), [("cutout", (10, 29)), ("cutout_color", (10, 29)), ("cutmix", (17, 50))]
)
def test_a_box_is_replaced_and_the_rest_is_untouched(name, sides):
    images = np.full((150, 84, 84, 3), 0.5, np.float32)
    results = np.asarray(
        augment.parse(name, outside=np.full((1, 9, 9, 3), 51, np.uint8))(KEY, images)
    )
    changed = (results != images).any(-1)
    found = [box_of(own) for own in changed]
    assert (np.min(found), np.max(found)) == sides and changed[:, -1].any() and changed[:, 0].any()
    colors = np.unique(results[changed], axis=0)
    if name == "cutout_color":
        assert len(colors) == 150
    else:
        np.testing.assert_allclose(colors, [[0.2 * (name == "cutmix")] * 3], atol=1e-6)


def test_a_window_keeps_its_interior():
    images = np.maximum(stacks(20, 12), 1)
    results = np.asarray(augment.window(KEY, images))
    kept = results.any(-1)
    assert {box_of(own) for own in kept} == {(9, 9)}
    np.testing.assert_array_equal(results[kept], images[kept])


def test_grayscale_is_pillows():
    image = stacks(1, 8)[..., :3]
    expected = Image.fromarray(image[0]).convert("L").convert("RGB")
    np.testing.assert_allclose(augment.grayscale(KEY, image)[0], np.int32(expected), atol=1)


def test_color_jitter_is_pillows_then_a_turn_of_hue():
    images = stacks(6, 8)[..., :3]
    draws = np.asarray(jax.random.uniform(KEY, (4, 6), minval=-1)).T
    plain = np.asarray(augment.color_jitter(KEY, np.float32(images / 255), hue=0))
    turned = augment.color_jitter(KEY, np.float32(images / 255))
    for i, draw in enumerate(draws):
        picture = Image.fromarray(images[i])
        for kind, own in zip(("Brightness", "Contrast", "Color"), draw, strict=False):
            picture = getattr(ImageEnhance, kind)(picture).enhance(1 + 0.4 * own)
        np.testing.assert_allclose(
            255 * plain[i], picture, atol=4
        )  # Pillow truncates at each step.
        hsv = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in plain[i].reshape(-1, 3)])
        expected = [colorsys.hsv_to_rgb((h + 0.5 * draw[3]) % 1, s, v) for h, s, v in hsv]
        np.testing.assert_allclose(turned[i].reshape(-1, 3), expected, atol=1e-4)
    np.testing.assert_array_equal(augment.color_jitter(KEY, images, 0.0), images)


def test_intensity_and_noise_have_their_stated_sizes():
    grey = np.full((500, 8, 8, 3), 0.5, np.float32)
    gains = np.asarray(augment.intensity(KEY, grey)).reshape(500, -1) / 0.5
    expected = 1 + 0.05 * np.clip(jax.random.normal(KEY, (500, 1)), -2, 2)
    np.testing.assert_allclose(gains, np.broadcast_to(expected, gains.shape), atol=1e-6)
    np.testing.assert_allclose([gains.min(), gains.max()], [0.9, 1.1], atol=1e-6)
    noise = np.asarray(augment.gaussian_noise(KEY, grey, 0.1)) - 0.5
    np.testing.assert_allclose(
        [noise.mean(), noise.std(), (abs(noise) < 0.1).mean()], [0, 0.1, 0.683], atol=0.005
    )
    levels, counts = np.unique(augment.impulse_noise(KEY, grey, 0.2).mean(-1), return_counts=True)
    assert levels.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(counts / counts.sum(), [0.1, 0.8, 0.1], atol=0.01)


def test_chain_choice_and_probability():
    def adding(amount):
        return lambda key, images: images + amount

    zeros = np.zeros((4000, 1, 1, 3), np.float32)
    either = augment.choice(adding(1), augment.probability(adding(2), 0.25), weights=(1, 4))
    doubled = augment.chain(either, lambda key, images: 2 * images)
    levels, counts = np.unique(doubled(KEY, zeros).mean(-1), return_counts=True)
    assert levels.tolist() == [0, 2, 4]
    np.testing.assert_allclose(counts / 4000, [0.6, 0.2, 0.2], atol=0.03)


def test_a_recipe_is_its_composition():
    def shift(key, images):
        return augment.shift(key, images, 2)

    spelt = augment.chain(
        shift, augment.choice(augment.probability(augment.cutout, 0.5), augment.flip)
    )
    typed = augment.parse(" Shift:2 + cutout@.5 | FLIP")
    np.testing.assert_array_equal(typed(KEY, stacks(8, 12)), spelt(KEY, stacks(8, 12)))
    assert augment.parse("crop:8|cutout")(KEY, stacks(8, 12)).shape == (8, 8, 8, 9)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("cutuot", "Did you mean cutout"),
        ("shift+", "Unknown augmentation ''"),
        ("shift:1.5", "whole number"),
        ("shift:-1", "between 0 and"),
        ("flip@2", "between 0 and 1"),
        ("grayscale:1", "takes no value"),
        ("overlay", "needs outside="),
        ("translate:5", "between 12 and"),
        ("selected", "needs an agent's selector"),
    ],
)
def test_a_wrong_recipe_is_refused(recipe, cause):
    with pytest.raises(jaxgap.JaxgapError, match=cause):
        augment.parse(recipe)(KEY, stacks(2, 12))


def test_mixstyle_blends_statistics_and_keeps_the_normalised_features():
    maps = np.float32(
        np.random.default_rng(0).normal(np.arange(6)[:, None, None, None], 2, (6, 5, 5, 4))
    )
    mixed, keys = np.asarray(augment.mixstyle(KEY, maps)), jax.random.split(KEY)
    weight = np.asarray(jax.random.beta(keys[0], 0.3, 0.3, (6, 1)))
    partner = np.asarray(jax.random.permutation(keys[1], 6))
    for statistic in (np.mean, np.std):
        own = statistic(maps, (1, 2))
        np.testing.assert_allclose(
            statistic(mixed, (1, 2)), weight * own + (1 - weight) * own[partner], atol=1e-4
        )
    np.testing.assert_allclose(
        *(stats.zscore(x.reshape(6, -1, 4), 1) for x in (maps, mixed)), atol=1e-4
    )


def test_clop_moves_whole_vectors_a_little_and_alike_in_the_batch():
    places = np.arange(400).reshape(1, 20, 20, 1)
    maps = np.float32(places + 1000 * np.arange(6).reshape(2, 1, 1, 3))
    swapped = np.asarray(augment.clop(KEY, maps))
    source = swapped[0, ..., 0].astype(int)
    assert sorted(source.ravel()) == list(range(400))
    np.testing.assert_array_equal(swapped, maps.reshape(2, 400, 3)[:, source])
    travelled = np.abs(np.divmod(source, 20) - np.indices((20, 20))).sum(0)
    assert 0.5 < travelled.mean() < 1.2
    np.testing.assert_array_equal(augment.clop(KEY, maps, 0.0), maps)


def test_latent_augmentations():
    codes = np.float32([[0, 0], [1, 0], [1, 3]])
    share = 0.5 * np.asarray(jax.random.uniform(KEY, (3, 1)))
    expected = codes + share * (codes[[1, 0, 1]] - codes)
    np.testing.assert_allclose(augment.latent_interpolation(KEY, codes), expected, atol=1e-6)
    assert float(
        augment.latent_noise(KEY, np.zeros((100, 100), np.float32), 0.3).std()
    ) == pytest.approx(0.3, 0.03)


def test_mixreg_blends_supervision_and_takes_the_heavier_action():
    mixture = augment.Mixture(np.array([1, 2, 0]), np.float32([1, 0.25, 0.75]))
    obs, target = mixture.blend((np.uint8([[0], [255], [51]]), np.float32([4, 8, 0])))
    np.testing.assert_allclose([obs[:, 0], target], [[0, 0.4, 0.15], [4, 2, 1]], atol=1e-6)
    assert mixture.heavier(np.array([10, 11, 12])).tolist() == [10, 12, 12]
    drawn = augment.mixreg(KEY, 2000)
    assert sorted(drawn.partner.tolist()) == list(range(2000))
    assert np.mean(drawn.weight < 0.1) == pytest.approx(stats.beta.cdf(0.1, 0.2, 0.2), abs=0.04)
