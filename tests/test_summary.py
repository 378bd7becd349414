"""Statistics over seeds, their tables, the figure binaries and the dm_control backend."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxgap
from jaxgap.core.settings import resolve
from jaxgap.measure import seeds
from jaxgap.measure.findings import Findings, Results, figure
from jaxgap.report import protocols, summary
from jaxgap.report.cells import Cell, Label
from jaxgap.study.folder import Folder

ROOT = Path(__file__).parents[1]


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_statistics_match_hand_calculations():
    ours = [np.array([1.0, 5, 9, 100]), np.array([2.0, 3, 4, 6])]
    theirs = [np.array([5.0, 0] * 2), np.array([10.0, 20] * 2)]
    assert seeds.interquartile_mean(ours, [0, 0]).value == (3 + 4 + 5 + 6) / 4
    means = (seeds.over_tasks(list(map(seeds.mean, scores))) for scores in (ours, theirs))
    assert seeds.difference(*means).value == ((28.75 - 2.5) + (3.75 - 15)) / 2
    assert seeds.improvement(ours, theirs).value == (6.5 / 8 + 0) / 2


def test_the_bootstrap_resamples_seeds_within_tasks():
    scattered = seeds.interquartile_mean([np.array([24.0, 29, 910, 949, 950] * 2)], [0])
    assert scattered.hi - scattered.lo > 500
    steady = seeds.interquartile_mean([np.full(6, 100.0), np.full(6, 900.0)], [100, 900])
    assert steady[:3] == (500, 500, 500)
    assert np.isnan(seeds.interquartile_mean([np.array([3.0]), np.array([4.0])], [0, 0]).lo)


def cell(agent, seed, score, task="walker-walk", variant="default", frames=2_000_000):
    found = Findings("video_easy", "DMC-GB video_easy, partial: 3 of 10 clips")
    found.add_mean("return", [score] * 100)
    settings = resolve(preset="dmcgb", agent=agent, task=task, seed=seed, num_envs=1, policy_lag=0)
    record = {
        "kind": "run",
        "settings": vars(settings),
        "identity": settings.identity(),
        "versions": {"mujoco": "4"},
    }
    return Cell(
        Label(task, agent, variant, seed, frames),
        Results({"video_easy": found}),
        record=record | {"overlays": "procedural" * (agent == "soda")},
    )


def test_tables_show_every_seed_and_every_difference_from_the_published_protocol():
    cells = [cell("drq", i, 100.0 * i) for i in range(5)] + [
        cell("soda", i, 350.0, frames=500_000) for i in range(3)
    ]
    drq, soda = summary.records(cells)
    assert (drq["mean"].value, drq["std"], drq["published"]) == (
        200,
        pytest.approx(25_000**0.5),
        "682 ± 89",
    )
    assert drq["seeds"] == "0: 0.0; 1: 100.0; 2: 200.0; 3: 300.0; 4: 400.0"
    assert (soda["difference"].value, soda["improvement"].value) == (150, 0.8)
    assert [note.split()[0] for note in drq["differences"].split("; ")] == ["DMC-GB", "MuJoCo"]
    assert [note.split()[0] for note in soda["differences"].split("; ")] == [
        "budget",
        "overlays",
        "DMC-GB",
        "3",
        "MuJoCo",
    ]
    over_tasks = summary.records(
        [*cells[:2], *(cell("drq", i, 450.0, "walker-run") for i in range(2))]
    )[-1]
    assert (over_tasks["task"], over_tasks["mean"].value) == ("all", 250)


def test_names_stay_text_in_markdown_and_latex():
    found = summary.records([cell("drq", 0, 1.0, variant=r"a|b_%\input{x}<i>")])
    assert r"a\|b\_%\\input{x}\<i\>" in summary.as_markdown(found)
    assert r"a$|$b\_\%\textbackslash{}input\{x\}$<$i$>$" in summary.as_latex(found)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    settings = {
        "preset": "smoke",
        "shifts": "synth_color_hard",
        "frames": 320,
        "stages": 2,
        "eval_every_steps": 40,
        "eval_episodes": 2,
    }
    return jaxgap.study(
        tmp_path_factory.mktemp("study"), agents="drq,pad", progress=False, **settings
    ).folder


def test_a_study_reports_stages_shifted_curves_and_pad_with_and_without_adaptation(study):
    returns = [
        r
        for r in table(study / "results.csv")
        if (r["agent"], r["metric"], r["shift"]) == ("pad", "return", "clean")
    ]
    assert {(r["variant"], r["frames"]) for r in returns} == {
        (v, f) for v in ("adapted", "not-adapted") for f in ("160", "320")
    }
    assert len({r["value"] for r in returns}) == 4
    lines = map(
        json.loads,
        (study / "walker-walk" / "drq" / "seed0" / "metrics.jsonl").read_text().splitlines(),
    )
    assert [line["shift"] for line in lines if line["kind"] == "evaluation"] == [
        "clean",
        "synth_color_hard",
    ] * 2
    assert "Shifted returns against frames" in (study / "report.html").read_text()
    assert {r["agent"] for r in table(study / "summary.csv")} == {
        "drq",
        "pad (not-adapted)",
        "pad (adapted)",
        "random",
    }


@pytest.mark.parametrize(
    "binary",
    [
        "lipschitz_scatter",
        "deviation_bars",
        pytest.param("deviation_bars --common_states", marks=pytest.mark.slow),
        "example_frames",
        "deviation_curves",
        "bound_terms",
        "thesis",
    ],
)
def test_each_figure_binary_writes_pdf_png_and_data(study, tmp_path, binary):
    name, *flags = binary.split()
    subprocess.run(
        [
            sys.executable,
            "-m",
            f"experiments.{name}",
            f"--study={study}",
            f"--out={tmp_path}",
            *flags,
        ],
        cwd=ROOT,
        check=True,
    )
    assert {path.suffix for path in tmp_path.iterdir()} == {".pdf", ".png", ".csv"}
    rows = table(min(tmp_path.glob("*.csv")))
    assert len(rows) == 2 * 2 * 10_000 if name == "lipschitz_scatter" else len(rows) > 10


def test_the_table_per_seed_and_the_claims_repeat_the_studys_own_numbers(study, tmp_path):
    def printed(*words):
        return subprocess.check_output([sys.executable, "-m", *words], cwd=ROOT, text=True)

    means = printed("experiments.per_seed", f"--study={study}", f"--out={tmp_path}")
    assert "| pad (adapted) | 320 | 1 |" in means
    own = table(path := tmp_path / "per_seed_walker-walk.csv")
    (row,) = (r for r in own if (r["agent"], r["shift"]) == ("drq", "synth_color_hard"))
    episodes = [
        r
        for r in table(study / "episodes.csv")
        if (r["agent"], r["frames"], r["shift"]) == ("drq", "320", "synth_color_hard")
    ]
    for ours, theirs in (("gap", "gap"), ("policy_deviation", "policy_deviation_at_clean")):
        mean = np.mean([float(r[theirs]) for r in episodes])
        assert float(row[ours]) == pytest.approx(mean, rel=1e-4)
    (paired,) = (
        r["value"]
        for r in table(study / "results.csv")
        if (r["agent"], r["frames"], r["shift"]) == ("drq", "320", "synth_color_hard")
        and r["metric"] == "bound_paired"
    )
    assert float(row["bound_paired"]) == pytest.approx(float(paired), rel=1e-4)
    assert float(own[0]["L_pi1_estimated"]) <= float(own[0]["L_pi1_certified"])
    deviation = {r["agent"]: float(r["policy_deviation"] or 0) for r in own}
    holds = deviation["drq"] > deviation["pad (not-adapted)"]
    first = printed("experiments.claims", f"--table={path}").splitlines()[2]
    assert f"pad {figure(deviation['pad (not-adapted)'])}" in first
    assert f"| {'holds' if holds else 'fails'} |" in first


def test_a_binary_reads_several_folders_and_refuses_a_merged_report(study, tmp_path):
    def per_seed(*words):
        command = [sys.executable, "-m", "experiments.per_seed", *words, f"--out={tmp_path}"]
        return subprocess.run(command, cwd=ROOT, text=True, capture_output=True)

    runs = [min(study.glob(f"walker-walk/{agent}/seed*")) for agent in ("drq", "pad")]
    assert per_seed(*runs).returncode == 0
    agents = {row["agent"] for row in table(tmp_path / "per_seed_walker-walk.csv")}
    assert agents == {"drq", "pad (adapted)", "pad (not-adapted)"}
    (merged := tmp_path / "merged").mkdir()
    Folder(merged).update(kind="report", identity={})
    assert "merged report" in per_seed(f"--study={merged}").stderr


def test_what_an_agent_saw_in_training_is_no_difference_between_test_sets(study):
    def labelled(clean, shifted):
        cell = next(c for c in Folder(study).cells(frames=False) if c.is_latest)
        cell.results["clean"].assets, cell.results["synth_color_hard"].assets = clean, shifted
        return [cell]

    plain, overlays = labelled("", "100 palettes"), "trained with overlays: procedural"
    other = labelled(overlays, f"100 palettes; {overlays}")
    assert not protocols.differences({"a": plain, "b": other})
    (note,) = protocols.differences({"a": plain, "b": labelled("", "6 palettes")})
    assert "synth_color_hard is 100 palettes in a, 6 palettes in b" in note


def test_a_claim_holds_only_if_it_does_against_every_other_agent():
    from experiments.claims import verdicts

    assert verdicts({"drq": 4, "curl": 3, "svea": 2, "soda": 1}) == (True, True)
    assert verdicts({"drq": 3, "curl": 4, "svea": 2, "soda": 1}) == (False, True)
    assert verdicts({"drq": 4, "curl": 2, "svea": 3, "soda": 1}) == (True, False)
    assert verdicts({"curl": 1, "pad": 2}) == (None, None)


def test_the_thesis_interval_resamples_whole_runs():
    from experiments.thesis import rank_correlation

    rising, falling = np.array([[1.0, 1], [2, 4], [3, 9]]), np.array([[1.0, 9], [2, 4], [3, 1]])
    assert rank_correlation([rising] * 3)[:3] == pytest.approx((1, 1, 1))
    assert rank_correlation([rising, falling, rising, falling])[:3] == pytest.approx((0, -1, 1))
    assert np.isnan(rank_correlation([rising]).lo)


def test_dm_control_gives_the_same_returns_from_the_same_starts_and_looks(opengl):
    # The reward depends on the action, and so on the mean colour that the policy sees.
    policy = jaxgap.jax_policy(lambda obs: 3 * obs[..., -3].mean()[None] - 0.5, value_range=(0, 1))
    env = jaxgap.make("cartpole-balance", 48, episode_frames=40)
    shifts = ["synth_color_hard", "synth_video_hard", "gain:3+reward:-0.1"]
    results = jaxgap.evaluate(policy, env, shifts, 2, backend="dm_control")
    for shift, found in results.items():
        np.testing.assert_allclose(
            found.episodes["return_dm_control"], found.episodes["return"], atol=0.15
        )
        assert shift == "clean" or np.abs(found.episodes["gap"]).max() > 1
    assert "in dm_control" in repr(results)
    with pytest.raises(jaxgap.JaxgapError, match="cannot move the camera"):
        jaxgap.evaluate(policy, env, "rotate:10", backend="dm_control")
