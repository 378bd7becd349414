"""Each method trains and resumes bit for bit. The survey's are also evaluated and bounded."""

import numpy as np
import pytest
from commands import outcome

import jaxgap
from jaxgap.core import registry

SURVEY = (
    "state-sac sac-ae ucb-rad tlda sim secant cclf ccfdm cody spr playvirtual mlr m-curl dribo atc "
    "cpc st-dim apt vai gan-translation"
)


def train(name, out, **settings):
    own = {"preset": "smoke", "shifts": [], "bounds": False, "selector_every": 8, "progress": False}
    return jaxgap.train("walker-walk", name, out, **own | settings)


@pytest.mark.slow
@pytest.mark.parametrize("name", SURVEY.split())
def test_a_method_resumes_and_is_bounded(name, tmp_path):
    whole, early = train(name, tmp_path / "whole"), train(name, tmp_path / "parts", frames=112)
    assert ("first stage only" in early.results["clean"].assets) == (
        whole.settings.stage_frames > 112
    )
    parts = train(name, tmp_path / "parts")
    assert (
        len({(run.folder / "policy/weights.safetensors").read_bytes() for run in (whole, parts)})
        == 1
    )

    found = jaxgap.bounds(whole.folder, shifts=["synth_color_hard"], episodes=2)["synth_color_hard"]
    assert abs(found["gap_discounted"].value) <= found["bound_paired"].value + 1e-6
    assert (found["policy_deviation"].value > 0) == (name != "state-sac")
    assert bool(found.find("bound_theorem2")) == (name != "dribo")


@pytest.mark.slow
def test_a_translated_policy_is_marked_as_having_seen_its_test_domain(tmp_path):
    run = train("gan-translation", tmp_path, shifts=["synth_color_hard#1", "offset:0.1"])
    marked = {
        (variant, shift)
        for variant, results in run.variants.items()
        for shift, found in results.items()
        if found.find("overlaps_training")
    }
    assert marked == {("adapted", "synth_color_hard#1")}


@pytest.mark.slow
def test_a_pretrained_encoder_serves_another_task(tmp_path):
    source = train("st-dim", tmp_path / "source", stage_frames=480).folder
    own = {
        "preset": "smoke",
        "shifts": [],
        "bounds": False,
        "encoder_weights": source,
        "freeze_encoder": True,
    }
    run = jaxgap.train("cartpole-swingup", "drq", tmp_path / "target", progress=False, **own)
    before, after = (
        jaxgap.load_policy(folder).params["encoder"] for folder in (source, run.folder)
    )
    assert (
        all(np.array_equal(before[name], after[name]) for name in before) and before["bias0"].any()
    )


# With those above and PPO in test_game_runs.py, these are all that take continuous actions.
TESTED = (*SURVEY.split(), "ppo", "svea", "random")
OTHERS = [
    entry.name
    for entry in registry.entries("agent")
    if isinstance(entry.source, str) and entry.name not in TESTED and entry.load().fitting(False)
]


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_every_other_method_resumes_bit_for_bit(name, tmp_path):
    own = {"episodes": 1, "frames": 800}
    whole = train(name, tmp_path / "whole", **own)
    train(name, tmp_path / "parts", **own | {"frames": 400})
    assert outcome(train(name, tmp_path / "parts", **own).folder) == outcome(whole.folder)
