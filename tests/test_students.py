"""Students and their teachers: in a study, alone, resumed and refused."""

import csv
import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from commands import outcome

import jaxgap
from jaxgap.core import presets
from jaxgap.study.folder import Folder
from jaxgap.study.grid import expand
from jaxgap.training import student_collector

TASK = "cartpole-swingup"
SMALL = {"preset": "smoke", "shifts": [], "bounds": False, "progress": False}
STUDENTS = "student", "student-overlay", "student-swap"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return jaxgap.study(tmp_path_factory.mktemp("students"), tasks=TASK, **SMALL)


def run_of(study, agent):
    return study.folder / TASK / agent / "seed0"


def replay(folder):
    chunks = [dict(np.load(path)) for path in sorted((folder / "replay").glob("*.npz"))]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def test_the_default_study_is_three_students_of_one_teacher(study):
    assert not study.failures
    assert [run.settings.agent for run in study.runs] == [*STUDENTS, "state-sac", "random"]
    weights = outcome(run_of(study, "state-sac+teacher"))[0]
    first = replay(run_of(study, "student"))
    shown = 1 + 20 // 2  # The warm-up's rows.
    for agent in STUDENTS:
        folder = run_of(study, agent)
        assert (folder / "teacher/policy/weights.safetensors").read_bytes() == weights
        assert not (folder / "teacher/checkpoints").exists()
        own = replay(folder)
        np.testing.assert_array_equal(own["frame"][:shown], first["frame"][:shown])
        assert (own["action"] == first["action"]).all() == (agent == "student")


def test_every_frame_has_the_teachers_action_and_the_student_acts_after_the_warmup(tmp_path, study):
    quiet = {"teacher_noise": 0, "student_noise": 0, "teacher": run_of(study, "state-sac+teacher")}
    jaxgap.train(TASK, "student", tmp_path, **SMALL | quiet)
    rows, teacher = replay(tmp_path), jaxgap.load_policy(quiet["teacher"])
    steps = rows["t"] > 0
    taught, sensors = np.split(rows["notes"][steps], [1], axis=1)
    np.testing.assert_allclose(taught, [teacher(x) for x in sensors], atol=1e-5)
    follows = np.isclose(rows["action"][steps], taught, atol=1e-6)[:, 0]
    assert follows[:20].all() and not follows[20:].any()
    # The sensors are those of the frame before: at an episode's first step the pole hangs still.
    np.testing.assert_allclose(rows["notes"][rows["t"] == 1][:, 2:], [[-1, 0, 0, 0]] * 6, atol=0.05)


def test_the_budget_counts_the_teacher_and_every_output_says_privileged(study):
    with (study.folder / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    frames = {row["agent"]: int(row["frames"]) for row in rows}
    assert frames == dict.fromkeys(STUDENTS, 960) | {"state-sac": 480, "random": 0}
    assert all(("privileged" in row["assets"]) == (row["agent"] != "random") for row in rows)
    assert "student-swap (privileged)" in str(study)
    for name in ("summary.md", "summary.tex", "summary.csv", "report.html"):
        assert "student-swap (privileged)" in (study.folder / name).read_text()
    assert "privileged" in (study.folder / "episodes.csv").read_text()
    alone = jaxgap.evaluate(run_of(study, "student"), shifts=[], episodes=2)
    assert alone["clean"]["privileged"].value == 1 and "A privileged policy" in str(alone)


def test_a_student_alone_and_resumed_ends_bit_for_bit_as_in_the_study(tmp_path, study):
    own = SMALL | {"teacher_frames": 480, "warmup_steps": 20}
    for frames in (560, 800, 960):  # In the teacher's episodes, in its own, and at the end.
        student_collector._demonstrations.cache_clear()
        jaxgap.train(TASK, "student-swap", tmp_path, frames=frames, **own)
    assert outcome(tmp_path) == outcome(run_of(study, "student-swap"))
    assert (tmp_path / "teacher/report.html").is_file()


def test_a_teacher_from_pixels_has_its_own_image_size_and_is_not_privileged(tmp_path):
    (tmp_path / "teacher.py").write_text(
        "import jaxgap\n"
        "policy = jaxgap.jax_policy(\n"
        "    lambda obs: obs[:, :8].mean((0, 1))[:1] / 255, image_size=16, frame_stack=2)\n"
    )
    own = {"teacher": f"{tmp_path}/teacher.py:policy", "augmentation": "shift", "encoder": "small"}
    run = jaxgap.train(TASK, "student", tmp_path / "run", **SMALL | own)
    assert run.settings.frames == 480 and "privileged" not in str(run)
    rows = replay(run.folder)
    older = rows["frame"][:-2, :, :, :12, 0].mean((2, 3)) / 255  # The same half, at 24 pixels.
    later = rows["t"][2:] > 1
    np.testing.assert_allclose(rows["notes"][2:, :, 0][later], older[later], atol=0.01)


def test_an_encoder_from_a_privileged_run_passes_the_mark_on(study):
    given = {"agents": "drq", "encoder": "student", "encoder_weights": run_of(study, "student")}
    assert expand({}, given)[0].settings.privileged


@pytest.mark.parametrize(
    ("task", "agent", "settings", "message"),
    [
        ("cartpole-balance", "student", {}, "is for cartpole-swingup, not cartpole-balance"),
        (TASK, "student", {"action_repeat": 4}, "has action_repeat=8, and the student has 4"),
        (TASK, "student", {"teacher": "wide"}, r"shape \(3,\), and cartpole-swingup takes \(1,\)"),
        (TASK, "student", {"teacher": "nowhere"}, "Cannot open the teacher"),
        (TASK, "student", {"frames": 400}, "counts its teacher's 480 frames"),
        (TASK, "student", {"teacher_frames": 8}, "took 480 frames"),
        (TASK, "student", {"teacher_frames": 480, "privileged": False}, "is privileged"),
        (TASK, "drq", {}, "drq has no teacher"),
        ("toy-catch", "student", {}, "discrete actions"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(tmp_path, study, task, agent, settings, message):
    jaxgap.register("policy", "wide", jaxgap.jax_policy(lambda obs: jnp.zeros(3)))
    own = SMALL | {"teacher": run_of(study, "state-sac+teacher")} | settings
    with pytest.raises(jaxgap.JaxgapError, match=message):
        jaxgap.train(task, agent, tmp_path / "run", **own)
    assert not (tmp_path / "run").exists()


def test_a_teacher_from_sensors_teaches_at_any_image_size(tmp_path, study):
    teacher = run_of(study, "state-sac+teacher")
    run = jaxgap.train(TASK, "student", tmp_path, teacher=teacher, image_size=32, **SMALL)
    own, usual = replay(run.folder), replay(run_of(study, "student"))
    assert own["frame"].shape[-2] == 32
    np.testing.assert_array_equal(own["notes"][:10], usual["notes"][:10])


def test_a_changed_teacher_cannot_teach_on_and_a_finished_student_needs_none(tmp_path, study):
    teacher = shutil.copytree(run_of(study, "state-sac+teacher"), tmp_path / "teacher")
    jaxgap.train(TASK, "student", tmp_path / "run", teacher=teacher, **SMALL)
    shutil.copytree(run_of(study, "student") / "policy", teacher / "policy", dirs_exist_ok=True)
    with pytest.raises(jaxgap.JaxgapError, match="other weights|more than teacher_frames"):
        jaxgap.train(TASK, "student", tmp_path / "run", teacher=teacher, frames=2000, **SMALL)
    shutil.rmtree(teacher)
    assert jaxgap.train(TASK, "student", tmp_path / "run", teacher=teacher, **SMALL).variants


def test_students_with_other_teachers_get_their_own(tmp_path):
    variants = {"a": {}, "b": {"hidden_size": 8}, "c": {"action_repeat": 2}}
    found = expand({}, {"agents": "student", "seeds": [1, 2], "variants": variants})
    teachers = [entry.teacher.removeprefix("walker-walk/state-sac+") for entry in found[:6]]
    assert teachers == ["teacher/seed1", "teacher/seed2"] * 2 + [
        "teacher-2/seed1",
        "teacher-2/seed2",
    ]
    assert [entry.settings.action_repeat for entry in found[6:10]] == [4, 4, 2, 2]


def test_a_stored_run_keeps_its_settings_when_a_preset_changes(tmp_path, study, monkeypatch):
    folder = shutil.copytree(study.folder, tmp_path / "study")
    monkeypatch.setitem(presets.SMOKE, "hidden_size", 12)
    monkeypatch.setitem(presets.SMOKE, "frames", 800)
    monkeypatch.setitem(presets.FROM_SENSORS["smoke"], "critic_bins", 21)
    planned = jaxgap.study(folder, tasks=TASK, dry_run=True, **SMALL)
    assert [row[-1] for row in planned.rows] == ["done"] * 5
    again = jaxgap.train(TASK, "student", folder / TASK / "student/seed0", **SMALL)
    assert again.settings == study.runs[0].settings
    with pytest.raises(jaxgap.JaxgapError, match="hidden_size=16, not 12"):
        jaxgap.train(TASK, "student", again.folder, hidden_size=12, **SMALL)
    with pytest.raises(jaxgap.JaxgapError, match="image_size=24, not 48"):
        jaxgap.train(TASK, "student", again.folder, **SMALL | {"preset": "quick"})

    # A value that the first command chose is not kept in silence once the command drops it.
    record = Folder(again.folder).record()
    record["chosen"].append("hidden_size")
    (again.folder / "jaxgap.json").write_text(json.dumps(record))
    with pytest.raises(jaxgap.JaxgapError, match="hidden_size=16, not 12"):
        jaxgap.train(TASK, "student", again.folder, **SMALL)
