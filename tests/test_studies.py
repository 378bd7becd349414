"""Studies in one process, on workers, as an array and on a Ray cluster."""

import csv
import re
import shutil
import signal
import socket

import cluster
import psutil
import pytest
from commands import PLUGIN, SMALL, finish, flags, outcome, start, until

import jaxgap
from jaxgap.cli.main import main
from jaxgap.study import workers
from jaxgap.study.folder import Folder

FRAMES = 6000
GRID = {"tasks": "cart-park", "agents": "mine", "seeds": "0,1"}
RUN = "cart-park/mine/seed0"


def study(out, **changes):
    jaxgap.load_plugin(PLUGIN)
    return jaxgap.study(out, progress=False, **SMALL | GRID | {"frames": FRAMES} | changes)


def command(out, *more, **changes):
    return ["study", f"--out={out}", *flags(**GRID | {"frames": FRAMES} | changes), *more]


def results(folder):
    return (folder / "results.csv").read_text(), (folder / "episodes.csv").read_text()


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/*/**/[!.]*")}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return study(tmp_path_factory.mktemp("alone")).folder


@pytest.fixture
def copied(alone, tmp_path):
    return shutil.copytree(alone, tmp_path / "copy")


def training(folder):
    return lambda: any(log.stat().st_size > 2000 for log in folder.glob("*/*/*/metrics.jsonl"))


def test_a_new_variant_or_shift_runs_only_what_is_missing(copied):
    before, name = stamps(copied), "=<i>a/b_$1$"
    done = study(
        copied,
        seeds="0",
        variants={"default": {}, name: {"discount": 0.5, "frames": 99}},
        frames=None,
    )
    assert [run.settings.discount for run in done.runs] == [0.99, 0.5, 0.99]
    with (copied / "results.csv").open(newline="") as file:
        assert {row["variant"] for row in csv.DictReader(file)} == {"default", f"'{name}"}
    for shown in ((copied / "report.html").read_text(), done._repr_html_()):
        assert "&lt;i&gt;a/b_$1$" in shown and "<i>a/b" not in shown
    assert r"=$<$i$>$a/b\_\$1\$" in (copied / "summary.tex").read_text()
    study(copied, shifts="dusk,offset:0.1")
    after = stamps(copied)
    stored = [p for p in before if p.is_file() and not p.parent.name.startswith("seed")]
    assert len(stored) > 20 and all(after[path] == before[path] for path in stored)
    study(copied, shifts="dusk,offset:0.1")
    assert stamps(copied) == after


def test_a_dry_run_writes_nothing_and_foresees_the_disk(alone, tmp_path, capsys):
    main(command(tmp_path / "new", "--dry-run", seeds="0,1,2"))
    assert "6 runs (--index=0 to 5); 6 with work left" in capsys.readouterr().out
    assert not (tmp_path / "new").exists()
    table = study(alone, dry_run=True, seeds="0,5")
    assert [row[-1] for row in table.rows] == ["done", "train", "done", "measure"]
    stored = sum(p.stat().st_size for p in (alone / RUN / "replay").iterdir())
    assert float(table.rows[0][7].split()[0]) * 1e6 == pytest.approx(stored, rel=0.15)


def test_a_failed_run_spares_the_others_and_stays_in_the_report(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1 run"):
        main(command(tmp_path, agents="faulty", seeds="13,0", frames=99))
    assert "seed13 failed: RuntimeError" in capsys.readouterr().out
    assert "faulty,default,0," in (tmp_path / "results.csv").read_text()
    page = jaxgap.report(tmp_path).read_text()
    assert "faulty/seed13 failed: RuntimeError: &lt;b&gt;unlucky" in page
    assert "seed13 failed" in (tmp_path / "summary.md").read_text()


def test_a_study_without_any_result_still_reports_why(tmp_path):
    assert study(tmp_path, agents="faulty", seeds="13", index=0).failures
    page = jaxgap.report(tmp_path).read_text()
    assert "seed13 failed" in page and "random/seed13 has not started" in page


def test_an_array_gives_the_same_study(alone, tmp_path):
    study(tmp_path, index=3)
    assert not (tmp_path / "results.csv").exists()
    assert (
        "mine/seed1, cart-park/random/seed0 has not started" in jaxgap.report(tmp_path).read_text()
    )
    with (
        Folder(tmp_path / RUN).locked(),
        pytest.raises(jaxgap.JaxgapError, match="Another process"),
    ):
        study(tmp_path, index=0)
    beside = start(*command(tmp_path, "--index=1"))
    for index in (2, 0):
        study(tmp_path, index=index)
    finish(beside)
    assert results(tmp_path) == results(alone)
    assert "has not" not in (tmp_path / "report.html").read_text()
    with pytest.raises(jaxgap.JaxgapError, match="between 0 and 3"):
        study(tmp_path, index=4)


def test_merging_pools_seeds_and_flags_other_protocols(alone, tmp_path):
    other = study(tmp_path / "other", seeds="2", frames=99, batch_size=4, episodes=3).folder
    page = jaxgap.report(alone, other, out=tmp_path / "merged").read_text()
    for part in ("episodes is 2 in", f"frames is {FRAMES} in", f"batch_size is 8 in {alone}, 4 in"):
        assert part in page
    same = study(tmp_path / "same", seeds="2").folder
    page = jaxgap.report(alone, same, same, out=tmp_path / "pooled").read_text()
    assert "Protocols differ" not in page and "3 seeds" in page


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_workers_save_when_the_study_is_stopped_and_give_the_same_results(alone, tmp_path, how):
    process = start(*command(tmp_path, "--workers=2"))
    until(training(tmp_path), process)
    with pytest.raises(jaxgap.JaxgapError, match="Another process"):
        study(tmp_path)
    children = psutil.Process(process.pid).children()
    process.send_signal(how)
    _, error = finish(process, 130 if how == signal.SIGINT else -how)
    assert not psutil.wait_procs(children, 60)[1] or how == signal.SIGKILL
    assert "Traceback" not in error and list(tmp_path.glob("*/*/*/checkpoints/*"))
    finish(start(*command(tmp_path, "--workers=2")))
    assert results(tmp_path) == results(alone)


@pytest.mark.slow
def test_a_worker_that_keeps_dying_is_reported(tmp_path):
    done = study(tmp_path, agents="faulty", seeds="9", frames=99, workers=2)
    assert done.failures == {"cart-park/faulty/seed9": "Its process died 3 times (Killed)."}
    assert [run.settings.agent for run in done.runs] == ["random"]


class Reporting:
    """An order that fails with the GPU that it was given."""

    def __init__(self, name):
        self.name = name

    def carry_out(self):
        return psutil.Process().environ()["CUDA_VISIBLE_DEVICES"]


def test_each_worker_sees_one_gpu(monkeypatch):
    devices = [type("Device", (), {"local_hardware_id": i}) for i in range(2)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-b")
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setattr("jax.local_devices", lambda: devices)
    seen = {}
    workers.spread([Reporting("a"), Reporting("b")], 2, workers.local_gpus(), seen.__setitem__)
    assert seen == {"a": "5", "b": "GPU-b"}


@pytest.mark.slow
def test_a_cluster_loses_a_node_midway_and_gives_the_same_results(alone, tmp_path):
    def trainer():
        for process in psutil.process_iter(["name"]):
            if process.info["name"].startswith("ray::") and (tmp_path / RUN).exists():
                paths = [file.path for file in process.open_files()]
                if str(tmp_path / RUN / "metrics.jsonl") in paths:
                    return process.pid

    with cluster.running(2) as (address, kill_node_of):
        words = command(tmp_path, f"--cluster={address}", checkpoint_seconds=0.3)
        process = start(*words)
        until(lambda: list((tmp_path / RUN).glob("checkpoints/*0")), process)
        kill_node_of(until(trainer, process))
        assert not (tmp_path / RUN / "policy").exists()
        finish(process)
    assert results(tmp_path) == results(alone) and outcome(tmp_path / RUN) == outcome(alone / RUN)


@pytest.mark.slow
def test_ctrl_c_makes_a_clusters_runs_save(alone, tmp_path):
    with cluster.running(1) as (address, _):
        process = start(*command(tmp_path, f"--cluster={address}"))
        until(training(tmp_path), process)
        process.send_signal(signal.SIGINT)
        finish(process, 130)
    assert list(tmp_path.glob("*/*/*/checkpoints/*")) and not list(tmp_path.glob("*/*/*/policy"))
    assert results(study(tmp_path).folder) == results(alone)


def test_a_wrong_address_is_refused_at_once(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "head"):
            with pytest.raises(jaxgap.JaxgapError, match="No Ray cluster answers"):
                study(tmp_path / "new", cluster=address)
    assert not (tmp_path / "new").exists()


def test_a_plugins_policy_reloads_with_its_plugin_and_asks_for_it_otherwise(alone):
    words = ["evaluate", f"--policy={alone / RUN}", "--shifts=dusk", "--episodes=2"]
    assert "--plugin=FILE.py" in finish(start(*words), 2)[1]
    stored = Folder(alone / RUN).cells()[0].results["dusk"]["gap"].value
    again = jaxgap.evaluate(
        jaxgap.load_policy(alone / RUN),
        jaxgap.make("cart-park", 16, episode_frames=80),
        ["dusk"],
        2,
    )
    assert again["dusk"]["gap"].value == stored != 0
    assert re.search(r"<td>dusk</td><td>[0-9.]+", again._repr_html_())
