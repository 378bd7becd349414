"""Linear closed loops, simulated directly in NumPy."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxgap import theory

CASES = json.loads((Path(__file__).parent / "theory_cases.json").read_text())["cases"]
LINEAR = {case["name"]: case for case in CASES if case["kind"] == "linear"}


def case(kind):
    (found,) = (c for c in CASES if c["kind"] == kind)
    return found["inputs"], found["expected"]


class Run(NamedTuple):
    stacks: np.ndarray  # (steps + 1, frames, size), newest first
    actions: np.ndarray
    rewards: np.ndarray


class System:
    """The `linear` kind of theory_cases.json."""

    def __init__(self, inputs):
        self.__dict__ = {
            name: np.array(v) if isinstance(v, list) else v for name, v in inputs.items()
        }
        self.xi = self.noise_amplitude * np.sin(
            1 + np.arange(self.T + 1)[:, None] + 2 * np.arange(len(self.s0))
        )
        self.weights = self.gamma ** np.arange(self.T + 1.0)

    def step(self, stack, t, shifted):
        action = self.K @ np.einsum("jfs,js->f", self.C, stack + shifted * self.frame_shift)
        reward = np.clip(
            self.w_s @ stack[0] + self.w_a @ action + shifted * self.reward_shift,
            self.r_lo,
            self.r_hi,
        )
        following = self.A @ stack[0] + self.B @ action + self.xi[t] + shifted * self.dynamics_shift
        return np.vstack([following, stack[:-1]]), action, reward

    def run(self, shifted):
        stacks = [np.tile(self.s0 + shifted * self.init_shift, (len(self.C), 1))]
        actions = []
        rewards = []
        for t in range(self.T + 1):
            for record, value in zip(
                (stacks, actions, rewards), self.step(stacks[-1], t, shifted), strict=True
            ):
                record.append(value)
        return Run(*map(np.array, (stacks, actions, rewards)))

    def constants(self):
        def norm(x):
            return np.linalg.norm(x, 2)

        return theory.Constants(
            L_t1=norm(self.A),
            L_t2=norm(self.B),
            L_pi1=norm(self.K),
            L_phi=list(map(norm, self.C)),
            L_r1=norm(self.w_s),
            L_r2=norm(self.w_a),
            rho=norm(self.C.sum(0) @ self.frame_shift),
            zeta=norm(self.dynamics_shift),
            epsilon=norm(self.init_shift),
            epsilon_r=abs(self.reward_shift),
            r_lo=self.r_lo,
            r_hi=self.r_hi,
            tier="certified",
        )

    def path_bounds(self, clean, test):
        """The paired-deviation and secant bounds."""
        c = self.constants()

        def apart(a, b):
            return np.linalg.norm((a - b).reshape(len(a), -1), axis=1)

        change = c.L_r1 * apart(clean.stacks[:-1, 0], test.stacks[:-1, 0]) + c.L_r2 * apart(
            clean.actions, test.actions
        )
        F, _, rewards = map(
            np.array,
            zip(*(self.step(x, t, 0) for t, x in enumerate(test.stacks[:-1])), strict=True),
        )
        secant = theory.secant_bound(
            distance=apart(clean.stacks, test.stacks)[:-1],
            spread=apart(F, clean.stacks[1:]),
            forcing=apart(F, test.stacks[1:]),
            reward_spread=abs(rewards - clean.rewards),
            reward_forcing=abs(test.rewards - rewards),
            gamma=self.gamma,
            W=c.W,
        )
        return theory.paired_bound(change + c.epsilon_r, self.gamma, c.W), secant


def random_system(seed):
    """Half are positive scalar systems, on which the corrected bound is attained."""
    rng = np.random.default_rng(seed)
    tight = seed % 2 == 0
    n, m, f = (1, 1, 1) if tight else rng.integers(1, 4, 3)

    def draw(*shape, scale=0.6):
        values = rng.normal(0, scale, shape)
        return np.abs(values) if tight else values

    def sometimes(*shape):
        return draw(*shape, scale=0.05) * rng.integers(2)

    return System(
        {
            "A": draw(n, n),
            "B": draw(n, m),
            "C": draw(rng.integers(1, 4), f, n),
            "K": draw(m, f),
            "w_s": draw(n),
            "w_a": draw(m),
            "s0": draw(n),
            "frame_shift": sometimes(n),
            "init_shift": sometimes(n),
            "dynamics_shift": sometimes(n),
            "reward_shift": float(sometimes()),
            "noise_amplitude": 0.05,
            "r_lo": -rng.choice([1, 50]),
            "r_hi": rng.choice([1, 50]),
            "gamma": rng.choice([0.5, 0.9, 1.0]),
            "T": int(rng.integers(0, 12)),
        }
    )
