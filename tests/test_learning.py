"""Learners learn: the return rises over a short run."""

import numpy as np

import jaxgap
from jaxgap.training import log


def first_and_last_returns(folder):
    returns = [
        r for line in log.read(folder) if line["kind"] == "episodes" for r in line["returns"]
    ]
    fifth = len(returns) // 5
    return np.mean(returns[:fifth]), np.mean(returns[-fifth:])


BRIEF = {"shifts": [], "bounds": False, "eval_every_steps": 0, "progress": False}


def test_the_return_rises_from_sensors(tmp_path):
    run = jaxgap.train("cartpole-swingup", "state-sac", tmp_path, frames=320_000, **BRIEF)
    first, last = first_and_last_returns(tmp_path)
    assert first < 300 and last > 600 and run.results["clean"]["return"].value > 700


def test_the_return_rises_on_toy_catch(tmp_path):
    run = jaxgap.train("toy-catch", "ppo", tmp_path, frames=60_000, episodes=50, **BRIEF)
    first, last = first_and_last_returns(tmp_path)
    assert first < 1.5 and last > 2.5 and run.results["clean"]["return"].value > 2.5
