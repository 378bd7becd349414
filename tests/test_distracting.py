"""The Distracting Control Suite, changes of view, fixed contexts, and clips on the device."""

import jax
import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import jaxgap
from experiments import peer
from jaxgap.augment import procedural_images


@pytest.fixture(scope="module")
def davis(tmp_path_factory):
    """Five clips of four frames, laid out as DAVIS is; the first is not a training clip."""
    root = tmp_path_factory.mktemp("assets") / "DAVIS"
    for clip, name in enumerate(["aardvark", "bear", "boat", "bus", "cat"]):
        (folder := root / "JPEGImages" / "480p" / name).mkdir(parents=True)
        for index in range(4):
            Image.fromarray(procedural_images(96, 20)[4 * clip + index]).save(
                folder / f"{index:05d}.png"
            )
    (root / "ImageSets" / "2017").mkdir(parents=True)
    (root / "ImageSets" / "2017" / "train.txt").write_text("bear\nboat\nbus\ncat\n")
    return root.parent


def looks(env, episodes=16, steps=None):
    """The appearance at each step of some episodes: (episodes, steps, ...)."""

    def one(key, t):
        return env.look(env.init(env.sample_init(key)).replace(t=t))

    keys = jax.random.split(jax.random.key(0), episodes)
    times = np.arange(steps or env.episode_steps)
    return jax.device_get(jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(keys, times))


@pytest.mark.parametrize("task", ["walker-walk", "cartpole-swingup", "reacher-easy"])
def test_a_distracted_frame_matches_an_edited_model_under_opengl(opengl, davis, task):
    env = jaxgap.make(task, 64).with_shift("distracting_cs:0.05", davis)
    assert env.shift.assets == "DAVIS-2017 train: 2 of 2 clips" and env.shift.parts[
        0
    ].source.names == ("bear", "boat")
    state = env.init(env.sample_init(jax.random.key(1))).replace(t=np.int32(9))
    look, model = jax.device_get(env.look(state)), env.world.task.spec().compile()
    model.tex_height[0] = 800
    model.tex_data[: 800 * 800 * 3] = np.ravel(Image.fromarray(look.sky_image).resize((800, 800)))
    model.mat_rgba[:, :3] = look.material_rgb
    model.material("grid").rgba[3] = {"walker-walk": 1, "cartpole-swingup": 0.3, "reacher-easy": 0}[
        task
    ]
    model.geom_pos[:] = state.fields.get("geom_pos", model.geom_pos)
    data = mujoco.MjData(model)
    data.qpos[:] = state.qpos
    mujoco.mj_forward(model, data)
    frame = data.cam_xmat[0].reshape(3, 3).copy()
    data.cam_xpos[0] += frame @ look.camera_offset
    data.cam_xmat[0] = (frame @ look.camera_rotation).ravel()
    with mujoco.Renderer(model, 64, 64) as renderer:
        renderer.update_scene(data, 0)
        assert peer.psnr(env.render(state), renderer.render()) > 30


def test_the_camera_stays_within_its_limits_and_faces_one_point():
    env = jaxgap.make("cartpole-swingup", 24, 2, episode_frames=120).with_shift("dcs_camera:0.3")
    s = 0.3
    look = looks(env)
    home, frame = np.array([0, -4, 1.0]), np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0.0]])
    place, rotation = home + look.camera_offset @ frame.T, frame @ look.camera_rotation
    radius = np.linalg.norm(place, axis=-1) / np.linalg.norm(home)
    assert 1 - 0.5 * s - 1e-4 <= radius.min() < 0.95 and 1.3 < radius.max() <= 1 + 1.5 * s + 1e-4
    assert (
        0.35 < np.abs(np.arctan2(place[..., 0], -place[..., 1])).max() <= s * np.pi / 2 + 1e-4
        and place[..., 2].min() > -1e-4
    )
    speed = np.linalg.norm(np.diff(place, axis=1), axis=-1)
    assert 0.9 < speed.max() / (0.4 * s * np.linalg.norm(home) / 4) < 1.05
    focus = home + [0, np.linalg.norm(home - [0, 0, 1 + 0.05 / 1.1]), 0]
    np.testing.assert_allclose(np.cross(rotation[..., 2], focus - place), 0, atol=1e-3)
    still = looks(jaxgap.make("reacher-easy", 24).with_shift("dcs_camera:0"), 1, 2)
    np.testing.assert_allclose(still.camera_rotation[0, 1], np.eye(3), atol=1e-5)


def test_colours_walk_within_their_range_and_the_clip_plays_to_and_fro(davis):
    env = jaxgap.make("finger-spin", 24, episode_frames=40).with_shift(
        f"distracting_cs:0.2:{davis}/DAVIS/JPEGImages"
    )
    assert env.shift.assets == "own files, not DAVIS: 5 clips"
    look = looks(env)
    assert 0.19 < np.abs(look.material_rgb - env.appearance.material_rgb).max() <= 0.2 + 1e-6
    assert np.diff(look.material_rgb, axis=1).std() == pytest.approx(0.03 * 0.2, rel=0.1)
    frames = [frame.tobytes() for frame in env.shift.parts[0].source.frames]
    played = np.array(
        [[frames.index(image.tobytes()) for image in episode] for episode in look.sky_image]
    )
    assert (
        (np.abs(np.diff(played)) == 1).all()
        and (np.ptp(played, axis=1) == 3).all()
        and len(set(played[:, 0])) > 6
    )


def test_views_and_lights_change_by_their_strength():
    env = jaxgap.make("walker-walk", 24)
    turns = {
        name: Rotation.from_matrix(
            looks(env.with_shift(name), 200, 1).camera_rotation[:, 0]
        ).as_rotvec()
        for name in ("rotate:30", "translate:0.25")
    }
    np.testing.assert_allclose(np.degrees(np.abs(turns["rotate:30"]).max(0)), [0, 0, 30], atol=1)
    np.testing.assert_allclose(
        np.tan(np.abs(turns["translate:0.25"]).max(0)) / (2 * np.tan(np.pi / 8)),
        [0.25, 0.25, 0],
        atol=0.01,
    )
    factor = np.log(
        looks(env.with_shift("light:0.4"), 200, 1).light_diffuse / env.appearance.light_diffuse
    )
    assert 0.5 < np.abs(factor).max() <= 0.6


def test_fixed_contexts_repeat_the_same_few_draws():
    env = jaxgap.make("walker-walk", 24).with_shift("light:0.5#3")
    assert len(np.unique(looks(env, 60, 1).light_diffuse, axis=0)) == 3


def test_only_the_clips_in_use_go_to_the_device_and_decoding_is_cached(davis, monkeypatch):
    clean = jaxgap.make("walker-walk", 24, episode_frames=80)
    env = clean.with_shift(f"video:{davis}/DAVIS/JPEGImages")
    noise = jax.vmap(env.sample_noise)(jax.random.split(jax.random.key(0), 2), np.array([5, 11]))
    held = env.holding(noise)
    assert (
        isinstance(env.shift.parts[0].source.frames, np.ndarray)
        and held.shift.parts[0].source.frames.shape[0] == 2
    )
    states = jax.vmap(env.init)(noise.init)
    np.testing.assert_array_equal(*(jax.vmap(e.render)(states) for e in (env, held)))
    monkeypatch.setattr("jaxgap.shifts.clips.read", None)
    again = clean.with_shift(f"video:{davis}/DAVIS/JPEGImages")
    np.testing.assert_array_equal(
        again.shift.parts[0].source.frames, env.shift.parts[0].source.frames
    )


def test_training_on_contexts_is_one_setting_and_overlaps_are_flagged(davis, tmp_path):
    clips, overlays = davis / "DAVIS" / "JPEGImages" / "480p", tmp_path / "places"
    overlays.mkdir()
    (overlays / "copy.png").write_bytes((clips / "bear" / "00001.png").read_bytes())
    shifts = ["synth_color_hard", f"video:{clips}/bear", f"video:{clips}/boat"]
    options = {
        "preset": "smoke",
        "frames": 320,
        "num_envs": 8,
        "bounds": False,
        "overlay_folder": str(overlays),
        "progress": False,
    }
    results = jaxgap.train(
        "walker-walk",
        "svea-overlay",
        tmp_path / "run",
        train_shift="synth_color_hard#2",
        shifts=shifts,
        **options,
    ).results
    assert ["overlaps training" in results[shift].assets for shift in ("clean", *shifts)] == [
        False,
        True,
        True,
        False,
    ]
    assert (
        results["clean"].assets
        == "trained with overlays: own folder places; trained on synth_color_hard#2"
    )
    expected = results["synth_color_hard#2"]["return"].value - results[shifts[2]]["return"].value
    assert results[shifts[2]]["gap_from_training_contexts"].value == pytest.approx(expected)
    first = np.load(min((tmp_path / "run" / "replay").iterdir()))
    assert (
        len(np.unique(first["frame"][:, :, 0, 0].reshape(-1, 3), axis=0)) == 2
    )  # The sky's corner.
