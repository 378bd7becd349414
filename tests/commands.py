"""Running jaxgap in other processes, on the small task of tests/plugin.py."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cluster

PLUGIN = Path(__file__).with_name("plugin.py")
SMALL = {"preset": "smoke", "shifts": "dusk", "bounds": False, "image_size": 16}


def flags(**settings):
    return [f"--plugin={PLUGIN}", *(f"--set={k}={v}" for k, v in (SMALL | settings).items())]


def start(*words, before="", **options):
    """`before` is code that runs first in the new process."""
    # A shell's background job ignores Ctrl-C, and so would every process that it starts.
    heeds = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{heeds}\n{before}\nfrom jaxgap.cli.main import main\nmain()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.Popen(command, env=os.environ | cluster.LOOPBACK, **pipes | options)


def finish(process, status=0):
    """Its output and its errors."""
    out, error = process.communicate(timeout=900)
    assert process.returncode == status, error
    return out, error


def until(condition, process):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def outcome(run):
    """All of a run that must not depend on interruptions."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    log = [line | {"seconds": 0} for line in lines if line["kind"] != "evaluation"]
    return (run / "policy" / "weights.safetensors").read_bytes(), log
