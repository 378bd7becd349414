"""The commands, as a user types them."""

import csv
import re

import av
import numpy as np
import pytest
from PIL import Image

from jaxgap.cli.main import main

COLUMNS = [
    "task",
    "agent",
    "variant",
    "seed",
    "frames",
    "shift",
    "assets",
    "metric",
    "level",
    "at",
    "stat",
    "value",
    "lo",
    "hi",
    "n",
    "tier",
]  # noqa: SIM905


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_and_list_import_no_jax(python):
    code = """
import sys
from jaxgap.cli.main import main
kinds = "tasks agents shifts augmentations presets policies".split()
for words in (["--help"], ["study", "--help"], *(["list", kind] for kind in kinds)):
    main(words)
assert "jax" not in sys.modules and "numpy" not in sys.modules
"""
    first_words = {line.split()[0] for line in python(code).splitlines() if line}
    assert {
        "ball_in_cup-catch",
        "svea",
        "video_hard",
        "random_conv",
        "quick",
        "random",
        "--seeds",
    } <= first_words


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stduy", "Did you mean study"),
        ("study --seed=1", "Did you mean --seeds"),
        ("study --tasks=walker-wlak", "Did you mean walker-walk"),
        ("study --agents=drq,sveaa", "Did you mean svea"),
        ("study --agents=drq svea", "Unexpected argument 'svea'"),
        ("study --agents=,", "list of agents is empty"),
        ("study --shifts=video-hrad", "Did you mean video_hard"),
        ("study --shifts=color_hard", "--assets"),
        ("study --shifts=color_hard --assets=nowhere", "not in nowhere"),
        ("study --seeds=one", "whole number"),
        ("study --set=batchsize=3", "Did you mean batch_size"),
        ("study --set=batch_size", "KEY=VALUE"),
        ("study --set=image_size=9000", "between 16 and 512"),
        ("study --set=discount=nan", "finite number"),
        ("study --set=action_repeat=3", "must divide"),
        ("study --set=encoder=dmcgb --set=image_size=20", "too small"),
        ("study --set=crop_size=40", "go together"),
        ("study --set=frames=1k --set=agent_steps=1k", "not both"),
        ("study --episodes=1m", "between 1 and 100,000"),
        ("study --config=missing.toml", "does not exist"),
        ("study --plugin=missing.py", "does not exist"),
        ("study --tasks=linear-regulator", "has none"),
        ("study --out=", "needs a value for --out"),
        ("train --task=walker-walk --agent=drq", "needs a value for --out"),
        ("evaluate --policy=nowhere --out=x", "neither a folder nor"),
        ("evaluate --policy=. --out=x", "holds no policy"),
        ("evaluate --policy=random --out=x", "names no task"),
        ("bounds --policy=linear-regulator --shifts=synth_video_hard --out=x", "images"),
        ("bounds --policy=linear-regulator --set=switch_points=0 --out=x", "between 1 and"),
        ("render --task=walker-walk --out=x.jpg", ".png, .gif or .mp4"),
        ("render --task=walker-walk --augmentations=all --out=x.gif", "is a still"),
        ("render --task=walker-walk --augmentations=cutuot --out=x.png", "Did you mean cutout"),
        ("train --task=walker-walk --agent=drq --augmentation=shift+flop --out=x", "mean flip"),
        ("bench --parts=update", "Did you mean updates"),
        ("bench --agents=dqr --out=x.csv", "Did you mean drq"),
        ("bench --set=environments=1e6", "between 1 and 16,384"),
        ("import . --out=x", "not a DMC-GB run"),
        ("report .", "not a folder of jaxgap's"),
        ("list task agents", "Name one list"),
        ("list taks", "Did you mean tasks"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, message, capsys, tmp_path):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    error = capsys.readouterr().err
    assert stopped.value.code == 2 and message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_study_takes_a_config_flags_and_a_plugin_and_adds_only_missing_runs(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import jaxgap\nfrom jaxgap.agents.sac import Sac\n"
        "jaxgap.register('augmentation', 'mirror', lambda key, images: images[:, :, ::-1])\n"
        "jaxgap.register('method', 'mirrored', jaxgap.Method(Sac, "
        "settings={'augmentation': 'mirror'}))\n"
    )
    (tmp_path / "study.toml").write_text(
        'preset = "smoke"\nagents = ["mirrored"]\nbounds = false\nframes = 9999\nepisodes = 9\n'
    )
    command = "study --plugin=mine.py --config=study.toml --shifts=synth_color_hard"
    command += " --episodes=2 --frames=7k --set=agent_steps=40"
    main(command.split())
    study = tmp_path / "jaxgap-study"
    assert "One seed gives no interval over seeds" in (study / "report.html").read_text()
    weights = study / "walker-walk" / "mirrored" / "seed0" / "policy" / "weights.safetensors"
    before = weights.stat().st_mtime_ns
    main([*command.split(), "--seeds=0,1"])
    assert weights.stat().st_mtime_ns == before and "synth_color_hard" in capsys.readouterr().out

    rows = table(study / "results.csv")
    assert list(rows[0]) == COLUMNS and {row["n"] for row in rows} == {"2"}
    assert {(r["agent"], r["seed"], r["frames"]) for r in rows} == {
        ("mirrored", "0", "160"),
        ("mirrored", "1", "160"),
        ("random", "0", "0"),
        ("random", "1", "0"),
    }
    episodes = [
        e for e in table(study / "episodes.csv") if (e["agent"], e["seed"]) == ("mirrored", "1")
    ]
    gaps = [
        float(clean["return"]) - float(test["return"])
        for clean, test in zip(episodes[:2], episodes[2:], strict=True)
    ]
    (gap,) = (
        r
        for r in rows
        if (r["agent"], r["seed"], r["shift"], r["metric"])
        == ("mirrored", "1", "synth_color_hard", "gap")
    )
    assert (
        float(gap["value"]) == pytest.approx(sum(gaps) / 2)
        and gap["assets"] == "synthetic: 100 palettes"
    )
    page = (study / "report.html").read_text()
    assert "2 seeds" in page and "One seed gives" not in page


def test_the_report_is_self_contained_and_says_what_is_vacuous(smoke_run):
    page = (smoke_run.folder / "report.html").read_text()
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page)
    )
    for part in (
        "Learning curves",
        "What the policy sees",
        "As printed",
        "Theorem 5",
        "estimated",
        "The worst episodes",
        "Both sides of each lemma",
        "data:image/webp",
    ):
        assert part in page
    assert (
        re.search(r"vacuous, \d", page)
        and "nan" not in re.sub(r'"data:[^"]*"', "", page).lower().split()
    )


def test_users_names_stay_text(smoke_run, tmp_path):
    folder = tmp_path / "<script>$x^$"
    folder.mkdir()
    Image.new("RGB", (8, 8), "red").save(folder / '=cmd(),"<b>.png')
    main(
        [
            "evaluate",
            f"--policy={smoke_run.folder}",
            f"--shifts=video:{folder.name}",
            "--episodes=2",
            "--out=e",
        ]
    )
    page = (tmp_path / "e" / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "&lt;b&gt;.png" in page
    assert table(tmp_path / "e" / "episodes.csv")[-1]["draw"] == "'=cmd(),\"<b>.png"
    with pytest.raises(SystemExit):
        main(["evaluate", "--policy=random", "--task=walker-walk", "--out=e"])

    main(["report", "e", str(smoke_run.folder), "--out=merged"])
    assert {row["variant"] for row in table(tmp_path / "merged" / "results.csv")} == {
        "default",
        str(smoke_run.folder),
    }


def test_official_sets_run_and_partial_ones_say_so(smoke_run, assets, tmp_path):
    main(
        [
            "evaluate",
            f"--policy={smoke_run.folder}",
            f"--assets={assets}",
            "--shifts=color_hard,video_hard",
            "--episodes=2",
            "--out=e",
        ]
    )
    count = len(list((assets / "video_hard").glob("*.mp4")))
    label = "DMC-GB video_hard" + (
        ": 100 clips" if count == 100 else f", partial: {count} of 100 clips"
    )
    label += ", 2 played" * (count > 2)
    assert {row["assets"] for row in table(tmp_path / "e" / "results.csv")} == {
        "",
        "DMC-GB color_hard: 100 palettes",
        label,
    }
    assert label in (tmp_path / "e" / "report.html").read_text()


def test_render_writes_each_format_and_overwrites_none(tmp_path):
    command = [
        "render",
        "--task=cartpole-swingup",
        "--shifts=clean,synth_video_easy",
        "--set=image_size=25",
    ]
    for suffix in ("png", "gif", "mp4"):
        main([*command, f"--out=a.{suffix}"])
    assert (
        Image.open(tmp_path / "a.png").size == (52, 79)
        and Image.open(tmp_path / "a.gif").n_frames == 125
    )
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert sum(1 for _ in container.decode(video=0)) == 125
    with pytest.raises(SystemExit):
        main([*command, "--out=a.png"])


def test_render_draws_a_contact_sheet(tmp_path):
    recipes = "identity,grayscale,crop+overlay@0.5,cutout|flip"
    main(
        [
            "render",
            "--task=walker-walk",
            f"--augmentations={recipes}",
            "--set=image_size=24",
            "--out=sheet.png",
        ]
    )
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"), int)
    width = sheet.shape[1] // 3
    plain, grey = (sheet[20:44, left + 6 : left + 30] for left in (0, width))
    assert sheet.shape[0] == 2 * (24 + 24) and np.ptp(plain, axis=-1).any()
    np.testing.assert_allclose(
        grey, (plain @ [0.299, 0.587, 0.114])[..., None].repeat(3, -1), atol=0.51
    )


def test_bench_times_every_part_and_writes_its_rows(tmp_path, capsys):
    flags = "--parts=all --preset=smoke --agents=drq --shifts=offset:0.1 --augmentations=crop,flip"
    main(["bench", *flags.split(), "--set=seconds=0", "--set=environments=2", "--out=times.csv"])
    rows = table(tmp_path / "times.csv")
    assert [(row["part"], row["name"], row["unit"]) for row in rows] == [
        ("updates", "drq", "ms"),
        ("steps", "offset:0.1", "steps/s"),
        ("augmentations", "crop", "ms"),
        ("augmentations", "flip", "ms"),
        ("training", "drq", "frames/s"),
        ("evaluation", "drq", "s"),
    ]
    assert (
        all(float(row["value"]) > 0 for row in rows) and "2 environments" in capsys.readouterr().out
    )
