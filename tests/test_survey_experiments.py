"""The binaries that measure invariance, probe an encoder, and print the survey's tables."""

import contextlib
import csv
import dataclasses
import io
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import reference as ref

import jaxgap
from experiments import invariance, probe, survey, survey_games, survey_table1, survey_table4
from jaxgap.agents import build
from jaxgap.core.settings import resolve
from jaxgap.measure.findings import Row
from jaxgap.report.cells import Cell
from jaxgap.study.folder import Folder


def binary(name, *flags):
    command = [sys.executable, "-m", f"experiments.{name}", *flags]
    return subprocess.run(
        command, cwd=Path(__file__).parents[1], check=True, capture_output=True, text=True
    ).stdout


def test_invariance_reads_q_v_and_the_policy_as_numpy_does():
    agent, rng = build.from_settings(resolve(preset="smoke"), 2), np.random.default_rng(0)
    params = jax.tree.map(lambda x: np.float32(rng.normal(0, 0.2, x.shape)), agent.shapes().params)
    obs, actions = rng.integers(0, 256, (3, 2, 24, 24, 9), np.uint8), rng.uniform(-1, 1, (3, 1, 2))
    features = ref.encode(params, obs[:, 0] / 255)
    chosen = np.tanh(
        ref.mlp(params["actor"]["mlp"], ref.project(params["actor"]["projection"], features))[:, :2]
    )
    expected = *(ref.q_values(params, features, a).min(0) for a in (actions[:, 0], chosen)), chosen
    for ours, theirs in zip(invariance.values(agent, params, obs, actions), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
def test_only_the_identity_is_exactly_invariant(smoke_run, tmp_path):
    binary(
        "invariance",
        f"--study={smoke_run.folder}",
        f"--out={tmp_path}",
        "--augmentations=identity,flip:1",
        "--samples=8",
    )
    with (tmp_path / "invariance-walker-walk.csv").open() as file:
        same, flipped = (
            [float(row[m]) for m in invariance.METRICS] for row in csv.DictReader(file)
        )
    assert max(same) == 0 < min(flipped) and (tmp_path / "invariance-walker-walk.png").exists()


def test_a_probe_explains_what_is_linear_and_nothing_else():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 20, 8))
    targets = np.stack([features @ rng.normal(size=8) + 3, rng.normal(size=(50, 20))], -1)
    assert [probe.explained(features, targets[..., [i]]) for i in (0, 1)] == pytest.approx(
        [1, 0], abs=0.03
    )


def test_a_table_shows_our_seeds_beside_the_published_figure(smoke_run):
    (cell,), row = (
        Folder(smoke_run.folder).cells(),
        {"frames": "100000", "shift": "clean", "agent": "drq"},
    )
    value, published = cell.results["clean"]["return"].value, dataclasses.asdict(resolve())

    def like(seed, frames, **record):
        return dataclasses.replace(
            cell, label=cell.label._replace(seed=seed, frames=frames), record=cell.record | record
        )

    cells = [
        like(0, 100_000),
        like(0, 500_000),
        *(like(s, 100_032, settings=published, identity={}) for s in (1, 2)),
    ]
    texts = [f"**{value:.0f}** (1 seed, other settings)", f"**{value:.0f} ± 0** (2 seeds)"]
    assert survey.ours(cells, row, "walker-walk") == (texts, 2)


def test_the_tables_mark_doubtful_cells_and_cost_the_rest(tmp_path):
    (tmp_path / "times.csv").write_text("part,name,value\nupdates,drq,3.6\n")
    second = binary("survey_table2", f"--bench={tmp_path / 'times.csv'}")
    # Ten seeds of 500k frames: finger at a repeat of 2, cartpole at 8, and four tasks at 4.
    assert "863 ± 9 ?" in second and "| drq | 60 | 8,125,000 | 8.1 |" in second
    fifth = binary("survey_table5")
    assert "81 ± 38 ?" in fifth and "not timed" in fifth
    agents = (text.partition("--agents=")[2].strip().split(",") for text in (second, fifth))
    assert {name for names in agents for name in names} <= set(jaxgap.names("agents"))


def test_the_tables_of_games_show_ours_at_any_budget_and_mark_doubtful_cells(tmp_path):
    jaxgap.train("atari-pong", "random", tmp_path / "run", preset="smoke", shifts=[])
    (cell,) = Folder(tmp_path / "run").cells()
    cell.results["clean"].rows[:] = [Row("return", value=4.0), Row("human_normalized", value=0.7)]

    def like(task, agent, frames, shift="clean", **settings):
        label = cell.label._replace(task=task, agent=agent, frames=frames)
        record = {"settings": settings, "identity": settings, "measurements": {"": [frames]}}
        return Cell(label, {shift: cell.results["clean"]}, record=record)

    cells = [like("atari-pong", "spr", 400_000), like("atari-pong", "drq", 8000)]
    assert [survey_table1.normalized(cells, agent) for agent in ("spr", "drq")] == [[0.7], []]
    with contextlib.redirect_stdout(io.StringIO()) as text:
        rows = [row for row in survey.published("atari") if row["game"] == "pong"]
        have = survey_games.print_games(cells, rows, "atari", ["drq", "spr"], "clean")
    assert "| -8.5; **4.0** (1 seed) at 8,000 frames | -5.9; **4.0** (1 seed) |" in text.getvalue()
    assert have == {("drq", "atari-pong"): 0, ("spr", "atari-pong"): 1}
    tried = like("procgen-maze", "drac", 900, "unseen_levels", strong_augmentation="flip")
    assert survey_table4.ranking([tried], "procgen-maze") == "**flip 4.0** (1 seed(s), 900 frames)"

    first, third, fourth = (binary(f"survey_table{number}") for number in (1, 3, 4))
    assert "47.2 ?" in first and "| spr | 260 | 50,960,000 |" in first
    assert (
        "11.7 ± 0.3 ?" in third and "9.6 ± 0.1 ?" in third and "| ppo | 160 | 5,859,360 |" in third
    )
    assert "| caveflyer | rotate | rotate90 |" in fourth
