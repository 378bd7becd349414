import ast
import dataclasses
from pathlib import Path

import pytest

import jaxgap
from jaxgap.agents import build
from jaxgap.core import registry, settings
from jaxgap.core.config import read_config
from jaxgap.core.settings import resolve
from jaxgap.training.trainer import updates_due


@pytest.mark.parametrize(
    "typed", ["500k", "500K", "5e5", "500_000", "0.5m", " 500000 ", 5e5, 500_000]
)
def test_a_number_may_be_typed_in_any_usual_way(typed):
    assert resolve(frames=typed).frames == 500_000


def test_budgets_name_their_unit():
    assert resolve(preset="reference", task="finger-spin").agent_steps == 250_000
    assert [
        resolve(preset="dmcgb", task=t).frames
        for t in ("walker-walk", "finger-spin", "cartpole-swingup")
    ] == [2e6, 1e6, 4e6]
    assert resolve(preset="dmcgb", frames="1k").frames == 1000
    assert resolve(agent_steps=100, action_repeat=5).frames == 500


def test_precedence_and_spelling():
    resolved = resolve(agent="RAD", task="Ball-In-Cup_catch", preset="REFERENCE")
    assert (resolved.task, resolved.image_size, resolved.input_size) == (
        "ball_in_cup-catch",
        100,
        84,
    )
    assert not resolved.crop_last_offset and resolve(agent="rad", preset="quick").crop_last_offset
    assert resolve(task="finger-spin", action_repeat=4).action_repeat == 4


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({"agent": "drq", "augmentation": "crop+flip"}, (100, 84)),
        ({"agent": "drq", "augmentation": "crop", "image_size": 50}, (50, 42)),
        ({"agent": "curl", "augmentation": "shift"}, (84, 84)),
        ({"agent": "curl", "augmentation": "cutout+crop"}, (100, 84)),
        ({"agent": "ucb-rad", "candidates": ["flip", "shift"]}, (84, 84)),
        ({"agent": "rad", "augmentation": "translate", "translate_size": 92}, (84, 92)),
    ],
)
def test_the_render_follows_a_users_augmentation(given, sizes):
    resolved = resolve(**given)
    assert (resolved.image_size, resolved.input_size) == sizes


def test_published_settings_follow_the_agent_and_the_task():
    walker, cheetah = (resolve(agent="drqv2", task=task) for task in ("walker-walk", "cheetah-run"))
    assert (walker.action_repeat, walker.batch_size, walker.n_step, walker.noise_steps) == (
        2,
        512,
        1,
        100_000,
    )
    assert (cheetah.batch_size, cheetah.n_step, cheetah.noise_steps) == (256, 3, 500_000)
    assert resolve(agent="drqv2", preset="quick").action_repeat == 4
    assert resolve(agent="soda").auxiliary_batch_size == 256


def test_the_reference_schedule_is_dmcgbs():
    assert [updates_due(resolve(), steps) for steps in (999, 1000, 1001, 2000)] == [
        0,
        1000,
        1001,
        2000,
    ]


@pytest.mark.parametrize(
    "preset", ["dmcgb", *(pytest.param(p, marks=pytest.mark.slow) for p in ("quick", "fast"))]
)
@pytest.mark.parametrize(
    ("agent", "task"),
    [
        (
            agent,
            ("procgen-maze" if method.learner.on_policy else "atari-pong")
            if discrete
            else "walker-walk",
        )
        for agent in jaxgap.names("agents")
        for discrete in (False, True)
        if agent not in ("random", "pieg")
        and (method := registry.find("agent", agent).load().fitting(discrete))
    ],
)
def test_every_preset_builds_every_agent_and_survives_storage(preset, agent, task):
    resolved = resolve(preset=preset, agent=agent, task=task)
    assert build.from_settings(resolved, 6).settings == resolved
    assert settings.restore(dataclasses.asdict(resolved)) == resolved


def test_a_config_file_may_have_a_byte_order_mark_and_crlf(tmp_path):
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbfframes = "2k"\r\nshifts = ["clean"]\r\n')
    assert settings.parse(read_config(tmp_path / "c.toml")) == {
        "frames": 2000,
        "shifts": ("clean",),
    }


def test_the_manual_describes_every_setting():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert [
        field.name
        for field in dataclasses.fields(settings.Settings)
        if f"`{field.name}`" not in page
    ] == []


def test_modules_import_only_from_lower_layers():
    layers = [
        "core",
        "theory render augment nets",
        "envs",
        "shifts",
        "agents measure",
        "training",
        "report",
        "study",
        "cli",
    ]
    rank = {name: index for index, names in enumerate(layers) for name in names.split()}
    root = Path(jaxgap.__file__).parent
    for path in root.glob("*/**/*.py"):
        own = path.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jaxgap":
                for other in node.module.split(".")[1:2] or [
                    a.name for a in node.names if a.name in rank
                ]:
                    assert other == own or rank[other] < rank[own], f"{path} imports {other}"
