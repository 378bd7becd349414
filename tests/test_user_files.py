"""Clips and images as people have them."""

import unicodedata

import av
import numpy as np
import pytest
from PIL import Image

import jaxgap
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


def test_too_many_clips_are_refused_before_any_is_read(tmp_path):
    for number in range(clips.MAX_CLIPS + 1):
        (tmp_path / f"{number}.mp4").touch()
    with pytest.raises(jaxgap.JaxgapError, match="more than 10,000"):
        loaded(tmp_path)
    some = clips.one_each(tmp_path, clips.find(tmp_path, None)[:5000])
    with pytest.raises(jaxgap.JaxgapError, match="limit is 8 GiB"):
        clips.load(some, 84, 251)
