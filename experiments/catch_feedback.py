"""Writes feedback on random play of toy-catch, for EXPAND. A rule gives it, not a person."""

import contextlib
import json
from pathlib import Path

import jax
import numpy as np
from absl import app
from PIL import Image

import jaxgap
from jaxgap.envs.games import toy


def write(folder: Path, count: int = 200, seed: int = 0) -> Path:
    """An action is good if it heads for the ball. The boxes are the ball's row and the paddle's."""
    game, rng, lines = jaxgap.make("toy-catch", image_size=48), np.random.default_rng(seed), []
    cell = game.image_size // toy.SIDE
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(game.open(jax.random.split(jax.random.key(seed), 1))) as engine:
        frame = engine.reset()[0]
        for number, action in enumerate(rng.integers(3, size=count).tolist()):
            (row, ball), (_, paddle) = (
                np.argwhere((frame[::cell, ::cell] == color).all(-1))[0].tolist()
                for color in (toy.BALL, toy.PADDLE)
            )
            Image.fromarray(frame).save(folder / f"{number}.png")
            lines.append(
                {
                    "frames": [f"{number}.png"],
                    "action": action,
                    "feedback": "good" if action - 1 == np.sign(ball - paddle) else "bad",
                    "boxes": [
                        [0, y * cell, game.image_size, (y + 1) * cell] for y in (row, toy.SIDE - 1)
                    ],
                }
            )
            frame = engine.step(np.array([action])).frame[0]
    (path := folder / "feedback.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    return path


if __name__ == "__main__":
    app.run(lambda argv: print(write(Path(argv[1] if argv[1:] else "catch-feedback"))))
