"""Test sets: DMC-GB's files and keying, users' clips, and graded shifts."""

import dataclasses
import pickle
from pathlib import Path

import av
import chex
import jax
import numpy as np
import pytest
from PIL import Image

import jaxgap
from experiments import fidelity, peer
from jaxgap.core import pickles
from jaxgap.shifts import clips, download
from jaxgap.shifts.videos import chroma_key
from jaxgap.study.folder import Folder


@pytest.fixture(scope="module")
def env():
    return jaxgap.make("walker-walk", 24, episode_frames=80)


def start(env, seed=0, episode=-1):
    return env.init(env.sample_init(jax.random.key(seed), episode))


def write_clip(path, levels, size=(32, 48)):
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("h264", 10, {"qp": "0"})
        stream.codec_context.height, stream.codec_context.width = size
        for level in levels:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((*size, 3), level, np.uint8)))
            )
        container.mux(stream.encode())


def test_the_chroma_key_is_the_benchmarks_rule():
    edges = [
        (0, 70, 0),
        (0, 69, 0),
        (175, 255, 175),
        (176, 255, 176),
        (50, 150, 0),
        (51, 150, 0),
        (0, 110, 120),
        (0, 109, 120),
    ]
    colors = np.vstack([np.random.default_rng(0).integers(0, 256, (30_000, 3)), edges]).astype(
        np.uint8
    )
    np.testing.assert_array_equal(chroma_key(colors), peer.keyed(colors))
    assert chroma_key(colors[-8:]).tolist() == [True, False] * 4


@pytest.mark.parametrize("task", peer.DOMAINS)
def test_keyed_pixels_are_those_of_opengl(opengl, task):
    agreement, overlap = fidelity.keying_scores(task, "synth_video_hard", count=2)
    assert agreement >= 0.98 and overlap >= 0.85


@pytest.mark.parametrize("name", ["color_easy", "color_hard"])
def test_official_colours_match_a_recompiled_model(opengl, assets, name):
    assert (
        jaxgap.make("walker-walk").with_shift(name, assets).shift.assets
        == f"DMC-GB {name}: 100 palettes"
    )
    assert fidelity.color_score("walker-walk", name, assets, count=2) > 35


def test_official_videos_take_turns_from_clip_one_and_say_that_they_are_partial(
    env, assets, tmp_path
):
    data = tmp_path / "src" / "env" / "data" / "video_easy"
    data.mkdir(parents=True)
    for number in range(3):
        (data / f"video{number}.mp4").symlink_to(assets / "video_easy" / f"video{number}.mp4")
    test = env.with_shift("Video-Easy", tmp_path)
    assert test.shift.assets == "DMC-GB video_easy, partial: 3 of 10 clips"
    for episode, number in enumerate([1, 2, 0, 1]):
        with av.open(str(data / f"video{number}.mp4")) as container:
            decoded = [
                frame.to_ndarray(format="rgb24")
                for frame, _ in zip(container.decode(video=0), range(8), strict=False)
            ]
        expected = jax.image.resize(
            decoded[7].astype(np.float32), (24, 24, 3), "linear", antialias=False
        )
        frame = test.render(start(test, episode, episode).replace(t=np.int32(7)))
        np.testing.assert_allclose(frame[0, :4], np.floor(expected[0, :4]), atol=1)


def test_resizing_is_bilinear_without_antialiasing_and_truncates():
    image = np.zeros((4, 8, 3), np.uint8)
    image[:, 1], image[:, 0], image[:, 5] = 101, 255, 7
    assert clips.resize(image, 2)[0, :, 0].tolist() == [50, 3]


def test_a_users_folder_works_as_people_keep_it(env, tmp_path):
    folder = tmp_path / "my clips + more@2x"
    (folder / "été" / ".thumbnails").mkdir(parents=True)
    write_clip(folder / "clip10.MP4", [40, 200])
    Image.new("L", (7, 31), 90).save(folder / "clip2.PNG")
    Image.new("RGBA", (50, 50), (9, 8, 7, 255)).save(folder / "été" / "a b.png")
    Image.fromarray(np.full((5, 5), 120 * 256, np.uint16)).save(folder / "deep.tif")
    for stray in ("notes.txt", "._clip10.MP4", "été/.thumbnails/x.png"):
        (folder / stray).write_text("not a picture")
    test = env.with_shift(f"video:{folder}+reward:0.1")
    assert test.shift.parts[0].source.names == (
        "clip2.PNG",
        "clip10.MP4",
        "deep.tif",
        "été/a b.png",
    )

    def corner(episode, t):
        return int(test.render(start(test, 0, episode).replace(t=np.int32(t)))[0, 0, 0])

    np.testing.assert_allclose([corner(0, t) for t in range(4)], [40, 200, 40, 200], atol=2)
    assert [corner(episode, 5) for episode in (1, 2, 3)] == [120, 9, 90]
    (folder / "broken.mp4").write_bytes(b"junk")
    with pytest.raises(jaxgap.JaxgapError, match="broken.mp4"):
        env.with_shift(f"video:{folder}")


def test_a_pickle_cannot_run_anything(env, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "color_hard.pt").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(jaxgap.JaxgapError, match="is not DMC-GB's color_hard.pt"):
        env.with_shift("color_hard", tmp_path)
    with pytest.raises(jaxgap.JaxgapError, match="allow-list"):
        pickles.load(tmp_path / "color_hard.pt")
    assert not (tmp_path / "ran").exists()


def test_only_dmcgbs_content_carries_its_name(env, tmp_path, monkeypatch):
    (tmp_path / "video_easy").mkdir()
    first, second = (tmp_path / "video_easy" / f"video{number}.mp4" for number in range(2))
    write_clip(first, [40])
    with pytest.raises(jaxgap.JaxgapError, match="is not DMC-GB's video_easy/video0.mp4"):
        env.with_shift("video_easy", tmp_path)
    ids = download.manifest() | {"video_easy/video0.mp4": download.git_id(first)}
    monkeypatch.setattr(download, "manifest", lambda: ids)
    label = env.with_shift("video_easy", tmp_path).shift.assets
    assert label == "DMC-GB video_easy, partial: 1 of 10 clips"
    second.write_bytes(first.read_bytes())
    with pytest.raises(jaxgap.JaxgapError, match="is not DMC-GB's video_easy/video1.mp4"):
        env.with_shift("video_easy", tmp_path)


def test_one_official_colour_file_cannot_stand_for_the_other(env, assets, tmp_path):
    for name in ("color_easy.pt", "color_hard.pt"):
        (tmp_path / name).write_bytes((assets / "color_easy.pt").read_bytes())
    assert env.with_shift("color_easy", tmp_path).shift.assets == "DMC-GB color_easy: 100 palettes"
    with pytest.raises(jaxgap.JaxgapError, match="is not DMC-GB's color_hard.pt"):
        env.with_shift("color_hard", tmp_path)


@pytest.mark.parametrize("onset", ["", "@0"])
@pytest.mark.parametrize("other", ["synth_color_hard", "offset:-0.5"])
def test_a_clip_covers_the_same_pixels_in_either_order(env, tmp_path, other, onset):
    Image.new("RGB", (4, 4), (255, 0, 255)).save(tmp_path / "magenta.png")
    video, state = f"video:{tmp_path}{onset}", start(env)
    alone, first, last = (
        np.asarray(env.with_shift(name).render(state))
        for name in (video, f"{video}+{other}", f"{other}+{video}")
    )
    np.testing.assert_array_equal(first, last)
    covered = [((frame[..., 2] > 120) & (frame[..., 1] == 0)).mean() for frame in (alone, first)]
    assert covered[0] > 0.8 and covered[1] == pytest.approx(covered[0], abs=0.02)


@pytest.mark.parametrize("ending", ["#2", "@2", "#2@3", "+light:1"])
def test_a_folder_whose_name_reads_as_more_is_never_mistaken_for_another(env, tmp_path, ending):
    for name in ("take", f"take{ending}"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / name / f"{name}.png")
    for shift in ("video", "distracting_cs:0.1"):
        with pytest.raises(jaxgap.JaxgapError, match="is ambiguous"):
            env.with_shift(f"{shift}:{tmp_path}/take{ending}")

    def read(text):
        (file,) = env.with_shift(f"video:{tmp_path}/{text}").shift.parts[0].files
        return Path(file).stem

    assert read(f"take/{ending}") == "take"
    assert read(f"take{ending}/") == f"take{ending}"


def test_a_label_says_how_many_clips_were_played(tmp_path):
    blind = jaxgap.jax_policy(lambda obs: np.zeros(1), observes="state", frame_stack=1)
    env = jaxgap.make("cartpole-balance", 24, episode_frames=16)
    shifts = ["synth_video_hard", "synth_video_easy", "synth_color_hard+synth_video_hard@1"]
    results = jaxgap.evaluate(blind, env, shifts, 10)
    assert [results[shift].assets for shift in shifts] == [
        "synthetic: 100 clips, 10 played",
        "synthetic: 10 clips",
        "synthetic: 100 palettes + synthetic: 100 clips, 10 played",
    ]
    assert len(set(results["synth_video_hard"].episodes["draw"])) == 10
    for shift in shifts:
        found, folder = results[shift], Folder(tmp_path)
        for stored in (found.assets, env.with_shift(shift).shift.assets):
            folder.save_findings("stored", dataclasses.replace(found, assets=stored))
            assert folder.load_findings("stored").assets == found.assets


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("video-hrad", "Did you mean video_hard"),
        ("video_hard", "--assets.*synth_video_hard"),
        ("video", "video:DIR"),
        ("video:/no/such/folder", "not a folder"),
        ("mass", "needs a strength"),
        ("mass:0", "between 0.01 and 100"),
        ("gain:lots", "finite number"),
        ("clean:2", "no argument"),
        ("drift:0.1", "this task lacks"),
        ("mass:2@5", "Only visual"),
        ("distracting_cs:0.1", "needs backgrounds"),
        ("distracting_cs:0.11:.", "has the intensities"),
        ("synth_color_hard#0", "number of contexts"),
        ("offset:0.1@999", "between 0 and 19"),
    ],
)
def test_a_wrong_shift_is_refused(env, name, message):
    with pytest.raises(jaxgap.JaxgapError, match=message):
        env.with_shift(name)


def test_synthetic_sets_are_labelled_and_vary_over_episodes_and_time(env):
    test = env.with_shift("synth_video_hard")
    assert test.shift.assets == "synthetic: 100 clips"
    frames = [
        test.render(start(test, 0, e).replace(t=np.int32(t))) for e in range(3) for t in (0, 9)
    ]
    assert len({frame.tobytes() for frame in frames}) == 6
    palettes = np.asarray(env.with_shift("synth_color_easy").shift.parts[0].palettes)
    np.testing.assert_allclose(palettes[:, 2].mean(0), [0.7, 0.5, 0.3], atol=0.03)
    np.testing.assert_allclose(palettes[:, 2].std(0), 0.1, atol=0.02)


def test_a_combined_shift_keeps_each_parts_draws(env):
    state = start(env, 4)
    alone = [
        env.with_shift(name).shift.draws(state.shift)[0]
        for name in ("synth_color_hard", "synth_video_hard")
    ]
    assert env.with_shift("synth_color_hard+synth_video_hard").shift.draws(state.shift) == alone


def test_a_delayed_shift_starts_at_its_step(env):
    late, always = env.with_shift("synth_video_hard@5"), env.with_shift("synth_video_hard")
    before, after = (start(env).replace(t=np.int32(t)) for t in (4, 5))
    chex.assert_trees_all_equal(
        (late.render(before), late.render(after)), (env.render(before), always.render(after))
    )


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("mass", ("body_mass", "body_inertia")),
        ("friction", ("geom_friction",)),
        ("gain", ("actuator_gear",)),
    ],
)
def test_dynamics_shifts_match_an_edited_dm_control(env, name, fields):
    import mujoco
    from dm_control import suite

    reference, action = suite.load("walker", "walk", {"random": 0}), np.full(6, 0.5, np.float32)
    reference.reset()
    for _ in range(40):
        reference.step(-action)
    physics = reference.physics
    state = env.from_dm_control(reference.physics).replace(t=0, truncated=np.False_)
    for field in fields:
        getattr(physics.model, field)[:] *= 0.5
    mujoco.mj_setConst(physics.model.ptr, physics.data.ptr)
    physics.set_state(np.asarray(state.vector))
    physics.forward()
    for _ in range(4):
        reference.step(action)
    shifted, clean = (e.step(state, action)[0].vector for e in (env.with_shift(f"{name}:0.5"), env))
    np.testing.assert_allclose(shifted, physics.get_state(), atol=1e-3)
    assert np.abs(shifted - clean).max() > 0.1


def test_graded_shifts_have_their_stated_size(env):
    noise = env.sample_noise(jax.random.key(0))
    state, action = env.init(noise.init), np.zeros(6)
    assert np.linalg.norm(
        env.with_shift("init:0.25").init(noise.init).vector - state.vector
    ) == pytest.approx(0.25, rel=1e-5)
    assert env.with_shift("reward:0.1").step(state, action)[1] - env.step(state, action)[
        1
    ] == pytest.approx(0.4, rel=1e-5)
    change = {
        n: env.with_shift(f"{n}:0.04").render(state).astype(float) - env.render(state)
        for n in ("offset", "uniform_noise", "gaussian_noise")
    }
    assert np.median(change["offset"]) == 10 == np.abs(change["uniform_noise"]).max()
    assert change["gaussian_noise"].std() == pytest.approx(10.2, rel=0.06)
