"""Time and memory at ten times the usual episodes, clips and runs, and a large study on Ray.

Each row is one command in a process of its own.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
from absl import app, flags

_OUT = flags.DEFINE_string("out", "runs/scale", "A new folder.")
_PARTS = flags.DEFINE_list("parts", ["episodes", "clips", "runs"], "Which rows to measure.")
_CLUSTER = flags.DEFINE_string("cluster", None, "A Ray cluster, to repeat the large study on.")
_TASKS = "walker-walk,finger-spin,cartpole-swingup,ball_in_cup-catch"
_AGENTS = "drq,svea,curl,pad,soda,drqv2"


def measure(title: str, *words: str) -> None:
    began = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "jaxgap", *words], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: jaxgap {' '.join(words)}")
    seconds, peak = time.monotonic() - began, usage.ru_maxrss * 1024 / 1e9
    cpu = usage.ru_utime + usage.ru_stime
    print(f"| {title} | {seconds:,.0f} s | {cpu:,.0f} s | {peak:.1f} GB |", flush=True)


def write_clips(folder: Path, count: int) -> None:
    """Drifting noise, 251 frames of 96 pixels: all that an episode of walker can reach."""
    folder.mkdir(parents=True)
    for number in range(count):
        cells = np.random.default_rng(number).integers(256, size=(12, 12, 3), dtype=np.uint8)
        picture = cells.repeat(8, 0).repeat(8, 1)
        with av.open(str(folder / f"{number}.mp4"), "w") as container:
            stream = container.add_stream("h264", 25, {"preset": "ultrafast"})
            stream.codec_context.width = stream.codec_context.height = 96
            for t in range(251):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, t, 1))))
            container.mux(stream.encode())


def main(argv: list[str]) -> None:
    out, policy = Path(_OUT.value), "--policy=drq-walker"
    print("| Command | Wall | CPU | Peak memory |\n|---|---|---|---|")
    for count in (100, 1000) if "episodes" in _PARTS.value else ():
        own = "--shifts=synth_video_hard", f"--episodes={count}", f"--out={out}/episodes{count}"
        measure(f"`evaluate`, {count:,} episodes", "evaluate", policy, *own)
    for count in (100, 1000) if "clips" in _PARTS.value else ():
        write_clips(out / f"clips{count}", count)
        own = f"--shifts=video:{out}/clips{count}", "--episodes=10"
        for when in ("decoding them", "cached"):
            measure(f"`evaluate`, {count:,} clips, {when}", "evaluate", policy, *own)
    if "runs" in _PARTS.value:
        study = "study", "--preset=smoke", f"--agents={_AGENTS}", "--shifts=synth_video_hard"
        study += ("--set=bounds=false",)
        large = *study, "--seeds=1,2,3,4,5", f"--tasks={_TASKS}"
        if _CLUSTER.value:
            measure("120 runs on Ray", *large, f"--out={out}/ray", f"--cluster={_CLUSTER.value}")
        measure("`study`, 120 runs", *large, f"--out={out}/alone")
        measure("The same again, with nothing to do", *large, f"--out={out}/alone")
        measure("`study`, 12 runs", *study, "--seeds=1,2", f"--out={out}/few")
        for name in ("results.csv", "episodes.csv") if _CLUSTER.value else ():
            same = (out / "alone" / name).read_bytes() == (out / "ray" / name).read_bytes()
            print(f"{name} is {'the same' if same else 'DIFFERENT'} on the cluster.")


if __name__ == "__main__":
    app.run(main)
