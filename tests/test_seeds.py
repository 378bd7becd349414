"""Intervals over seeds, the baseline, and tables and curves of several runs."""

import csv
import html
import shutil

import numpy as np
import pytest
from coverage_of_seeds import coverage

import jaxgap
from jaxgap.measure import seeds
from jaxgap.measure.findings import Findings, Results, with_interval
from jaxgap.report import figures, summary, tables
from jaxgap.report.cells import Cell, Label
from jaxgap.study.folder import Folder
from jaxgap.study.publish import publish


def cell(agent, seed, score, variant="default", gap=0.0, **record):
    results = {shift: Findings(shift) for shift in ("clean", "dusk")}
    for found, lost in zip(results.values(), (0.0, gap), strict=True):
        found.add_mean("return", score - lost + np.array([-1.0, 1.0]))
        found.add_mean("gap", [lost, lost])
    record = {"kind": "evaluation", "identity": {}, "measurements": {"": {"9": {}}}} | record
    log = [{"kind": "episodes", "frames": 9, "returns": [score]}]
    return Cell(Label("task", agent, variant, seed, 9), Results(results), log, record)


def runs(agent, scores, **options):
    return [cell(agent, seed, score, **options) for seed, score in enumerate(scores)]


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.3])
@pytest.mark.parametrize("quantity", ["mean", "difference", "improvement", "IQM"])
def test_an_interval_covers_what_it_claims_or_is_not_given(quantity, rate):
    for tasks, count in [(1, 2), (1, 3), (1, 5), (1, 10), (2, 5), (6, 5)]:
        share = coverage(quantity, count, rate, tasks, studies=200)
        too_few = tasks * count < 10 if quantity == "IQM" else count < 3
        assert share is None if too_few else share >= 0.9, (tasks, count)


def test_the_simulation_exposes_an_interval_that_ignores_failures():
    assert coverage("Student's alone", 5, 0.1, studies=300) < 0.75


def test_intervals_match_hand_calculations():
    student, allowance = 4.302653 * 50 / 3**0.5, 800 * (1 - 0.05 ** (1 / 3))
    mean = seeds.mean(np.array([750.0, 800, 850]))
    assert mean == pytest.approx((800, 800 - np.hypot(student, allowance), 800 + student, 3))
    margin = np.hypot(800 - mean.lo, student)
    assert seeds.difference(mean, mean) == pytest.approx((0, -margin, margin, 3))
    assert seeds.over_tasks([mean] * 4).hi == pytest.approx(800 + student / 2)
    sure = seeds.improvement([np.arange(5.0) + 9], [np.arange(7.0)])
    assert sure == pytest.approx((1, 0.025 ** (1 / 5), 1, 5))


def test_the_allowance_reaches_towards_each_way_of_failing():
    unseen = 1 - 0.05 ** (1 / 5)
    _, shifted = tables.summaries(runs("drq", [800] * 5, gap=300))
    assert shifted.interval("return")[:3] == pytest.approx((500, 500 * (1 - unseen), 500))
    assert shifted.interval("gap")[1:3] == pytest.approx((300 * (1 - unseen), 300 + 500 * unseen))
    pong, *_ = tables.summaries(runs("dqn", [-5] * 5) + runs("random", [-21]))
    assert pong.interval("return")[1:3] == pytest.approx((-5 - 16 * unseen, -5))


def outputs(cells, folder):
    publish(folder, cells)
    texts = [(folder / name).read_text() for name in ("summary.md", "summary.tex", "report.html")]
    with (folder / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    plain = [html.unescape(text).replace("\\[", "[").replace("\\]", "]") for text in texts]
    return [repr(tables.overview(cells)), *plain], rows


def test_a_mean_has_one_interval_in_every_output(tmp_path):
    texts, (row, _) = outputs(runs("drq", [750, 800, 850], gap=100), tmp_path)
    mean = seeds.mean(np.array([750.0, 800, 850]))
    assert [float(row[name]) for name in ("mean", "mean_lo", "mean_hi")] == list(mean[:3])
    for text in texts:
        assert 0 < text.count(with_interval(mean)) == text.count("800 [")


def test_two_seeds_get_no_interval_and_no_chance_and_each_output_says_why(tmp_path):
    texts, rows = outputs(runs("drq", [100, 110]) + runs("svea", [300, 310]), tmp_path)
    for text in texts:
        assert "305 [" not in text and "200 [" not in text and "hide how far runs differ" in text
    svea = rows[-1]
    assert (svea["difference"], svea["improvement"]) == ("200.0", "")
    assert not any(value for name, value in svea.items() if name.endswith(("_lo", "_hi")))
    assert svea["remarks"] == tables.FEW_SEEDS


def test_a_seed_with_broken_episodes_stays_in_its_row_and_is_named():
    cells = runs("drq", [1, 2, 3])
    cells[1].results["dusk"].add("broken_episodes", 1, "measured", 2)
    _, shifted = summary.records(cells)
    assert shifted["mean"].n == 3
    assert "drq on task, dusk: 1 of 6 episodes ended in NaN" in summary.as_markdown([shifted])


def test_drq_is_the_baseline_inside_a_named_variant():
    cells = [cell("random", 0, 10), cell("svea", 0, 300, "small"), cell("drq", 0, 100, "small")]
    for name in (None, "drq", "drq (small)"):
        svea = summary.records(cells, name)[2]
        assert (svea["baseline"], svea["difference"].value) == ("drq (small)", 200)
    assert summary.records(cells[:2])[0]["baseline"] == "svea (small)"
    assert summary.records([*cells, cell("drq", 0, 1)])[0]["baseline"] == "drq"
    with pytest.raises(jaxgap.JaxgapError, match="Unknown baseline"):
        summary.records(cells, "soda")


def test_each_variant_has_its_own_learning_curve():
    names = [f"batch_size=8, learning_rate={rate}, image_size=84, discount=0.9" for rate in (1, 2)]
    cells = [cell("drq", seed, 1, name) for name in names for seed in range(2)]
    cells += [cell("pad", 0, 1, own, policy_variant=own) for own in ("adapted", "not-adapted")]
    canvas = figures.learning_curves(cells)
    colors = [line.get_color() for line in canvas.axes[0].lines]
    assert [colors.index(color) for color in colors] == [0, 0, 2, 2, 4]
    entries = [text.get_text().replace("\n", " ") for text in canvas.legends[0].texts]
    assert entries == [f"drq ({names[0]})", f"drq ({names[1]})", "pad"]


def stored(path, agent, score):
    folder = Folder(path)
    folder.save_findings("clean", cell(agent, 0, score).results["clean"])
    filed = {"default": {"9": {"clean": "clean"}}}
    folder.update(kind="evaluation", identity={}, task="t", agent=agent, seed=0, measurements=filed)
    return path


def test_a_merged_report_is_rebuilt_from_its_folders_or_says_what_to_run(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    folders = stored(here / "a", "drq", 100), stored(here / "b", "svea", 300)
    jaxgap.report(*folders, out=here / "merged", baseline="svea")
    here.rename(there)
    stored(there / "a", "drq", 250)
    assert jaxgap.report(there / "merged") == there / "merged" / "report.html"
    text = (there / "merged" / "summary.md").read_text()
    assert "Minus svea" in text and "| -50 |" in text
    jaxgap.report(there / "merged", there / "a", stored(there / "c", "soda", 1), out=there / "all")
    assert len((there / "all" / "summary.csv").read_text().splitlines()) == 1 + 3
    shutil.rmtree(there / "b")
    Folder(there / "unnamed").update(kind="report", identity={})
    for name, cause in (("merged", "cannot find .*b"), ("unnamed", "does not name its folders")):
        with pytest.raises(jaxgap.JaxgapError, match=f"{cause}. Run jaxgap report FOLDER"):
            jaxgap.report(there / name)
