"""Kills at every write, full disks, and the TensorBoard log that must survive them."""

import os
import signal

import numpy as np
import pytest
from commands import PLUGIN, SMALL, finish, flags, outcome, start, until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxgap
from jaxgap.core import files, signals
from jaxgap.study.folder import Folder
from jaxgap.training import log

OWN = {"frames": 480, "eval_every_steps": 60, "eval_episodes": 2, "stages": 2}
# Copies the folder just before each step that changes what a later process would find in it.
WITNESS = """
import os, shutil, sys, itertools, threading
numbers, busy = itertools.count(), threading.RLock()
def witness(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.truncate") and not busy._is_owned():
        if "/run/" in str(arguments[0]) or not os.path.isabs(str(arguments[0])):
            with busy:
                os.system(f"cp -r run moments/{next(numbers):04d} 2>/dev/null")
sys.addaudithook(witness)
"""


def train(out, **changes):
    jaxgap.load_plugin(PLUGIN)
    return jaxgap.train("cart-park", "mine", out, progress=False, **SMALL | OWN | changes).folder


def command(out, **changes):
    return ["train", "--task=cart-park", "--agent=mine", f"--out={out}", *flags(**OWN | changes)]


def scalars(folder):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if tag != "progress/seconds"]
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in tags}


def everything(folder):
    tables = [(folder / name).read_text() for name in ("results.csv", "episodes.csv")]
    return outcome(folder), tables, scalars(folder), list(folder.rglob("*.partial"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


def test_tensorboard_shows_the_log_against_frames(unbroken):
    lines, shown = log.read(unbroken), scalars(unbroken)
    losses = [(line["frames"], line["critic_loss"]) for line in lines if "critic_loss" in line]
    shifted = [(x["frames"], np.mean(x["returns"])) for x in lines if x.get("shift") == "dusk"]
    np.testing.assert_allclose(shown["learner/critic_loss"], losses, rtol=1e-6)
    np.testing.assert_allclose(shown["return/dusk"], shifted, rtol=1e-6)
    assert len(shifted) == 2 and {"return/training", "progress/updates"} < shown.keys()


@pytest.fixture(scope="module")
def moments(tmp_path_factory):
    """The folder as a SIGKILL would have left it, at each rename or removal of a run."""
    root = tmp_path_factory.mktemp("killed")
    (root / "moments").mkdir()
    finish(start(*command(root / "run", stages=3), before=WITNESS, cwd=root))
    return root / "run", sorted((root / "moments").iterdir())


@pytest.mark.parametrize("stride", [23, pytest.param(2, marks=pytest.mark.slow)])
def test_a_run_killed_at_any_write_ends_as_an_unbroken_one(moments, stride):
    whole, folders = moments
    assert len(folders) > 30
    for folder in folders[stride // 2 :: stride]:
        assert everything(train(folder, stages=3)) == everything(whole), folder


def test_work_cut_short_never_passes_for_done_under_a_handler_that_returns():
    heard = []
    before = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        with pytest.raises(KeyboardInterrupt), signals.deferred() as caught:
            signal.raise_signal(signal.SIGTERM)
            assert caught and not heard
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard == [signal.SIGTERM]


def test_ctrl_c_saves_first(tmp_path):
    process = start(*command(tmp_path, frames=50_000, stages=1))
    until(lambda: len(log.read(tmp_path)) > 3, process)
    os.kill(process.pid, signal.SIGINT)
    assert "Repeat the command to resume" in finish(process, 130)[1]
    (saved,) = (tmp_path / "checkpoints").iterdir()
    assert 2 * int(saved.name) >= log.read(tmp_path)[-1]["agent_steps"]


@pytest.mark.parametrize(
    ("limit", "place"),
    [pytest.param(20_000, "replay", marks=pytest.mark.slow), (60_000, "checkpoints")],
)
def test_a_full_disk_gets_one_message_and_leaves_the_last_good_state(tmp_path, limit, place):
    """No file can grow past `limit`, which fails a write as a full disk does."""
    wide = {"hidden_size": 256, "stages": 1}
    before = outcome(train(tmp_path / "run", frames=240, **wide))[0]
    full = f"""
import os, resource
os.environ["JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES"] = str(2**40)  # Spares the shared cache.
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
"""
    _, error = finish(start(*command(tmp_path / "run", **wide), before=full), 1)
    last = error.splitlines()[-1]
    assert "File too large" in last and place in last and "Nothing stored was lost" in last
    assert "Traceback" not in error and outcome(tmp_path / "run")[0] == before
    assert outcome(train(tmp_path / "run", **wide)) == outcome(train(tmp_path / "whole", **wide))


def test_checkpoints_that_are_all_truncated_are_named_and_left_alone(tmp_path, caplog):
    train(tmp_path)
    for path in filter(os.path.isfile, (tmp_path / "checkpoints").rglob("*")):
        os.truncate(path, path.stat().st_size // 2)
    before = outcome(tmp_path), sorted(tmp_path.glob("*/*"))
    with pytest.raises(jaxgap.JaxgapError, match="cannot be resumed: checkpoint .* is damaged"):
        train(tmp_path, frames=2000)
    assert (outcome(tmp_path), sorted(tmp_path.glob("*/*"))) == before


def test_only_jaxgaps_own_half_written_files_are_swept(tmp_path):
    foreign = [".dl/.movie.partial", ".dl/.movie.0123abcd.partial", ".movie.mp4.partial"]
    (tmp_path / ".dl").mkdir()
    for name in foreign:
        (tmp_path / name).write_text("mine")
    Folder(tmp_path).check("run", {})
    with pytest.raises(FileNotFoundError), files.replacing(tmp_path / "replay" / "chunk.npz"):
        Folder(tmp_path).sweep()
    assert [(tmp_path / name).read_text() for name in foreign] == ["mine"] * 3
    assert not list((tmp_path / "replay").iterdir())
