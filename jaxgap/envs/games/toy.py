"""toy-catch: a small game that needs no extra, and that any discrete method learns in a minute."""

import types
from typing import Any

import numpy as np

from jaxgap.envs.games.engine import Engine, GameTask, Rules
from jaxgap.envs.games.gym import Several

SIDE, BALLS = 8, 5
BALL, PADDLE = (255, 255, 255), (255, 128, 0)


class Catch:
    """Five balls fall in turn through a grid, and the paddle earns 1 for each that it is under.

    The actions are left, stay and right. A level fixes the dim background and the balls' columns.
    """

    action_space = types.SimpleNamespace(n=3, start=0)

    def __init__(self, image_size: int):
        cell = np.arange(image_size) * SIDE // image_size
        self._pixels = cell[:, None] * SIDE + cell

    def reset(self, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        rng = np.random.default_rng(seed)
        self._background = rng.integers(0, 96, (SIDE, SIDE, 3), np.uint8)
        self._paddle, *self._columns = rng.integers(SIDE, size=BALLS + 2).tolist()
        self._row = 0
        return self._frame(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._paddle, self._row = min(max(self._paddle + action - 1, 0), SIDE - 1), self._row + 1
        caught = False
        if self._row == SIDE - 1:
            caught, self._row = self._columns.pop(0) == self._paddle, 0
        return self._frame(), float(caught), len(self._columns) == 1, False, {}

    def close(self) -> None:
        pass

    def _frame(self) -> np.ndarray:
        grid = self._background.copy()
        grid[self._row, self._columns[0]], grid[-1, self._paddle] = BALL, PADDLE
        return grid.reshape(-1, 3).take(self._pixels, axis=0)


def _engine(seeds: np.ndarray, rules: Rules) -> Engine:
    return Several(lambda: Catch(rules.image_size), seeds, rules)


CATCH = GameTask(
    _engine, {"discrete": True, "channels": 3, "frame_stack": 1, "train_levels": 200}.copy
)
