"""The README's picture: one episode of two students of one teacher, clean and shifted."""

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import jaxgap
from jaxgap.envs import batched
from jaxgap.measure import play

_TASK = flags.DEFINE_string("task", "walker-walk", "A task that has trained policies.")
_OUT = flags.DEFINE_string("out", "docs/students.png", "Where to write.")
_ROWS = (
    ("student", "clean", "A student, clean"),
    ("student", "synth_video_hard", "The same student and start, shifted"),
    ("robust", "synth_video_hard", "A student that learned on swapped backgrounds"),
)
_STEPS, _PIXELS = range(40, 58, 2), 128


def main(argv: list[str]) -> None:
    canvas = Figure((9, 3.9), layout="constrained")
    for ax, (kind, shift, title) in zip(canvas.subplots(len(_ROWS)), _ROWS, strict=True):
        policy = jaxgap.load_policy(f"{kind}-{_TASK.value}")
        env = jaxgap.make(_TASK.value, policy.image_size).with_shift(shift)
        noise, _ = next(play.noise_batches(env, play.evaluation_keys(0, 1), 1))
        run = play.play(env, policy, noise)
        large = jaxgap.make(_TASK.value, _PIXELS).with_shift(shift)
        ax.imshow(np.hstack([batched.render(large, run.states[t])[0] for t in _STEPS]))
        ax.set_title(f"{title}: return {run.rewards.sum():.0f}", loc="left", fontsize=11)
        ax.set_axis_off()
    canvas.savefig(_OUT.value, dpi=130)


if __name__ == "__main__":
    app.run(main)
