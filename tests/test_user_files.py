"""Clips and images as people have them."""

import json
import unicodedata

import av
import numpy as np
import pytest
from PIL import Image

import jaxgap
from jaxgap.agents import annotations
from jaxgap.core.settings import resolve
from jaxgap.shifts import clips


def film(path, frames, codec="h264", size=(34, 50), **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.codec_context.height, stream.codec_context.width = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.uint8(frame))))
        container.mux(stream.encode())


def loaded(folder):
    return clips.load(clips.one_each(folder, clips.find(folder)), 16, 100)


def test_one_grey_picture_reads_alike_in_every_form(tmp_path):
    root, elsewhere = tmp_path / "Mes vidéos", tmp_path / "elsewhere"
    for folder in (root / "a" / "b c", root / "__MACOSX", root / "@eaDir", elsewhere):
        folder.mkdir(parents=True)
    grey = Image.new("L", (33, 1), 100)
    forms = {"L": "x.PNG", "LA": "la.png", "P": "p.Gif", "CMYK": "k.JPG"}
    forms |= {"RGBA": "a/b c/y.WEBP", "RGB": unicodedata.normalize("NFD", "é 1.2.avif")}
    for mode, name in forms.items():
        grey.convert(mode).save(root / name)
    grey.save(elsewhere / "linked.bmp")
    (root / "link").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(root)
    film(root / "one frame.MOV", [np.full((34, 50, 3), 100)])
    film(root / "odd.avi", [np.full((31, 45, 3), 100)] * 3, "mpeg4", (31, 45))
    for stray in ("Thumbs.db", ".DS_Store", "__MACOSX/._x.PNG", "@eaDir/thumb.jpg", "a/README"):
        (root / stray).write_text("not a picture")
    (root / "folder.mp4").mkdir()
    found = loaded(root)
    assert sorted(found.lengths.tolist()) == [1] * 8 + [3] and "link/linked.bmp" in found.names
    np.testing.assert_allclose(found.frames, 100, atol=3)


@pytest.mark.parametrize(
    "name", ["cut.mp4", "cut.png", "empty.mp4", "phone.HEIC", "gone.mp4", "big.png"]
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(20, 34, 50, 3))
    Image.new("RGB", (4, 4)).save(tmp_path / "fine.png")
    if name == "cut.mp4":  # Its index comes first, so it opens, and fails only midway.
        film(path, noise, movflags="faststart")
    elif name == "cut.png":
        Image.fromarray(np.uint8(noise[0])).save(path)
    elif name == "big.png":
        Image.new("1", (9000, 9000)).save(path)
    elif name == "gone.mp4":
        path.symlink_to(tmp_path / "moved" / name)
    else:
        path.touch()
    if name.startswith("cut"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(jaxgap.JaxgapError, match=name):
        loaded(tmp_path)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.apng", "a.tif", "a.gif", "a.ts", "a.m2ts"])
def test_every_frame_of_a_moving_picture_is_read(tmp_path, name):
    levels = [40, 120, 200]
    if name.endswith("ts"):
        film(tmp_path / name, [np.full((34, 50, 3), level) for level in levels])
    else:
        first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in levels)
        first.save(tmp_path / name, save_all=True, append_images=rest)
    np.testing.assert_allclose(loaded(tmp_path).frames.mean((1, 2, 3)), levels, atol=3)


def test_posters_previews_and_thumbnails_are_not_frames(tmp_path):
    grey, black = Image.new("RGB", (8, 8), (100,) * 3), Image.new("RGB", (8, 8))
    grey.save(tmp_path / "camera.jpg", "MPO", save_all=True, append_images=[black])
    grey.save(tmp_path / "scan.tif", save_all=True, append_images=[black.resize((2, 2))])
    black.save(tmp_path / "poster.png", save_all=True, append_images=[grey], default_image=True)
    found = loaded(tmp_path)
    assert found.lengths.tolist() == [1, 1, 1]
    np.testing.assert_allclose(found.frames, 100, atol=2)


def test_deep_greys_keep_their_brightness_or_are_refused(tmp_path):
    scales = [(1, np.float32), (255, np.float32), (65535, np.float32), (65535, np.int32)]
    for number, (white, dtype) in enumerate(scales):
        Image.fromarray(np.full((5, 5), 0.4 * white, dtype)).save(tmp_path / f"{number}.tif")
    np.testing.assert_array_equal(loaded(tmp_path).frames, 102)
    Image.fromarray(np.full((5, 5), np.nan, np.float32)).save(tmp_path / "holes.tif")
    with pytest.raises(jaxgap.JaxgapError, match="holes.tif .its values are not on a scale"):
        loaded(tmp_path)


def test_animations_count_towards_the_limit_on_memory(tmp_path, monkeypatch):
    first, *rest = (Image.new("L", (8, 8), level) for level in (1, 2, 3))
    first.save(tmp_path / "a.png", save_all=True, append_images=rest)
    monkeypatch.setattr(clips, "MAX_BYTES", 2 * 16 * 16 * 3)
    with pytest.raises(jaxgap.JaxgapError, match="Use fewer clips"):
        loaded(tmp_path)


@pytest.mark.parametrize("part", ["frames", "lengths"])
@pytest.mark.parametrize("kept", [0, 20, -2])
def test_a_truncated_cache_is_rebuilt(tmp_path, monkeypatch, part, kept):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    Image.new("L", (4, 4), 77).save(tmp_path / "a.png")
    loaded(tmp_path)
    (cached,) = (tmp_path / ".cache").rglob(f"*-{part}.npy")
    whole = cached.read_bytes()
    cached.write_bytes(whole[:kept])
    np.testing.assert_array_equal(loaded(tmp_path).frames, 77)
    assert cached.read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": [["1", "1", "5", "5"]]}, 'four numbers.* not ."1"'),
        ({"boxes": [[1, None, 5, 5]]}, "four numbers.* not .1, null"),
        ({"boxes": [[1, 1, 5, float("inf")]]}, "four numbers"),
        ({"boxes": [None]}, "four numbers.* not null"),
        ({"boxes": None}, "boxes must be a list"),
        ({"frames": [None]}, "names of files"),
    ],
)
def test_text_or_null_in_an_annotation_is_named(tmp_path, change, cause):
    Image.new("RGB", (24, 24)).save(tmp_path / "a.png")
    line = {"frames": ["a.png"], "action": 0, "feedback": "good", "boxes": []}
    (path := tmp_path / "feedback.jsonl").write_text(json.dumps(line | change))
    settings = resolve(task="toy-catch", agent="expand", preset="smoke", annotations=path)
    with pytest.raises(jaxgap.JaxgapError, match=f"line 1: .*{cause}"):
        annotations.read(settings)


def test_too_many_clips_are_refused_before_any_is_read(tmp_path):
    for number in range(clips.MAX_CLIPS + 1):
        (tmp_path / f"{number}.mp4").touch()
    with pytest.raises(jaxgap.JaxgapError, match="more than 10,000"):
        loaded(tmp_path)
    some = clips.one_each(tmp_path, clips.find(tmp_path, None)[:5000])
    with pytest.raises(jaxgap.JaxgapError, match="limit is 8 GiB"):
        clips.load(some, 84, 251)
