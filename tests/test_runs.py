"""Run folders: resuming, extending, refusing, and opening what was stored."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from commands import outcome

import jaxgap
from jaxgap.study.folder import Folder

FIXTURE = Path(__file__).parent / "format1"
BASE = {"preset": "smoke", "frames": 1600, "shifts": "synth_color_hard", "bounds": False}


def train(out, **changes):
    return jaxgap.train("walker-walk", "svea", out, progress=False, **(BASE | changes))


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken")).folder


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_ends_bit_for_bit_as_an_unbroken_one(unbroken, tmp_path, how):
    flags = [f"--set={key}={value}" for key, value in BASE.items()]
    every = f"--set=checkpoint_seconds={0 if how == signal.SIGKILL else 1000}"
    command = [
        sys.executable,
        "-m",
        "jaxgap",
        "train",
        "--task=walker-walk",
        "--agent=svea",
        f"--out={tmp_path}",
        every,
        *flags,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        log = tmp_path / "metrics.jsonl"
        while not (log.exists() and log.read_text().count("\n") >= 3):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(how)
    assert process.returncode == -how
    assert any((tmp_path / "checkpoints").iterdir()) and not (tmp_path / "results.csv").exists()
    train(tmp_path)
    assert outcome(tmp_path) == outcome(unbroken)
    assert (tmp_path / "results.csv").read_text() == (unbroken / "results.csv").read_text()


def test_a_longer_budget_extends_a_run_and_evaluating_changes_nothing(unbroken, tmp_path):
    train(tmp_path, frames=700, eval_every_steps=50, eval_episodes=2)
    chunks = {path: path.read_bytes() for path in (tmp_path / "replay").iterdir()}
    train(tmp_path)
    assert outcome(tmp_path) == outcome(unbroken)
    assert all(path.read_bytes() == data for path, data in chunks.items())
    assert {row["frames"] for row in table(tmp_path / "results.csv")} == {"704", "1600"}
    last = outcome(tmp_path)[1][-1]
    assert (last["frames"], last["agent_steps"], last["updates"]) == (1600, 400, 189)
    assert (tmp_path / "metrics.jsonl").read_text().count('"evaluation"') == 3 * 2


@pytest.mark.parametrize("damaged", ["checkpoints", "replay"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(unbroken, tmp_path, damaged):
    train(tmp_path, frames=400)
    train(tmp_path, frames=800)
    newest = max((tmp_path / damaged).iterdir())
    for path in [newest] if newest.is_file() else filter(Path.is_file, newest.rglob("*")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    train(tmp_path)
    assert outcome(tmp_path) == outcome(unbroken)


def test_a_wrapped_replay_resumes_and_keeps_the_disk_flat(tmp_path):
    train(tmp_path / "whole", replay_steps=40)
    for frames in (500, 1000, 1600):
        train(tmp_path / "parts", replay_steps=40, frames=frames)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    assert (
        sum(len(np.load(path)["t"]) for path in (tmp_path / "parts" / "replay").iterdir()) == 2 * 20
    )


def test_repeating_a_run_does_only_what_is_missing(unbroken, tmp_path):
    folder = Path(shutil.copytree(unbroken, tmp_path / "moved"))
    kept = [*(folder / "measurements").iterdir(), *(folder / "policy").iterdir()]
    before = [path.stat().st_mtime_ns for path in kept]
    train(folder, shifts="offset:0.1", frames=800)
    assert [path.stat().st_mtime_ns for path in kept] == before
    assert {row["shift"] for row in table(folder / "results.csv")} == {
        "clean",
        "synth_color_hard",
        "offset:0.1",
    }


def test_nothing_stored_is_overwritten(unbroken, tmp_path):
    before = {
        path: path.read_bytes()
        for path in unbroken.rglob("*")
        if path.is_file() and path.name != ".lock"
    }
    with pytest.raises(jaxgap.JaxgapError, match="batch_size=8, not 4"):
        train(unbroken, batch_size=4)
    with pytest.raises(jaxgap.JaxgapError, match="holds a jaxgap run"):
        jaxgap.study(unbroken, preset="smoke")
    with Folder(unbroken).locked(), pytest.raises(jaxgap.JaxgapError, match="Another process"):
        train(unbroken)
    assert all(path.read_bytes() == data for path, data in before.items())
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(jaxgap.JaxgapError, match="did not write"):
        train(tmp_path)


def test_a_run_without_its_checkpoints_is_measured_but_never_trained_over(unbroken, tmp_path):
    folder = Path(
        shutil.copytree(
            unbroken, tmp_path / "slim", ignore=shutil.ignore_patterns("checkpoints", "replay")
        )
    )
    train(folder)
    with pytest.raises(jaxgap.JaxgapError, match="no checkpoints"):
        train(folder, frames=2000)
    assert outcome(folder) == outcome(unbroken)


def test_a_replay_that_cannot_fit_is_refused_with_its_size(tmp_path):
    with pytest.raises(jaxgap.JaxgapError, match=r"Replay needs [0-9,]{15,} bytes"):
        train(tmp_path / "run", frames="2000m")
    assert not (tmp_path / "run").exists()


def test_a_run_of_format_1_opens_reports_and_resumes(tmp_path):
    folder = Path(shutil.copytree(FIXTURE, tmp_path / "run"))
    expected = json.loads((FIXTURE.parent / "format1_action.json").read_text())
    policy = jaxgap.load_policy(shutil.copytree(folder / "policy", tmp_path / "alone"))
    obs = np.arange(16 * 16 * 9).reshape(16, 16, 9).astype(np.uint8)
    np.testing.assert_allclose(policy(obs), expected, atol=1e-5)

    stored = table(folder / "results.csv")
    jaxgap.report(folder)
    assert table(folder / "results.csv") == stored
    settings = Folder(folder).record()["settings"] | {"frames": 320, "bounds": False}
    with pytest.raises(
        jaxgap.JaxgapError, match="mixreg=0.0, not 0.2"
    ):  # Its record has no mixreg.
        jaxgap.train(out=folder, mixreg=0.2, **settings)
    jaxgap.train(out=folder, progress=False, **settings)
    assert table(folder / "results.csv")[: len(stored)] == stored
    assert outcome(folder)[1][: len(outcome(FIXTURE)[1])] == outcome(FIXTURE)[1]
    assert outcome(folder)[1][-1]["frames"] == 320


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "jaxgap.json").write_text('{"format_version": 99}')
    with pytest.raises(jaxgap.JaxgapError, match="Upgrade jaxgap"):
        jaxgap.report(tmp_path)
