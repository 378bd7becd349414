import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import pytest

# Compiled programs are shared between test processes, but kept out of the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(tempfile.gettempdir()) / f"jaxgap-tests-{os.getuid()}")
DATA = Path(os.environ.pop("JAXGAP_ASSETS", Path(__file__).parents[2] / "shared" / "dmcgb-data"))

# PyTorch's optimisers import Triton, which crashes if OSMesa has loaded another LLVM first.
with contextlib.suppress(ImportError):
    import triton  # noqa: F401

import jaxgap  # noqa: E402
from experiments import peer  # noqa: E402
from jaxgap.core.runtime import cache_programs_on_disk  # noqa: E402

cache_programs_on_disk()


@pytest.fixture(scope="module", autouse=True)
def forget_programs():
    """Compiled programs would otherwise add up to 5 GB a process."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="session")
def assets():
    if not (DATA / "color_hard.pt").is_file():
        pytest.skip("needs DMC-GB's data; set JAXGAP_ASSETS to its src/env/data")
    return DATA


@pytest.fixture(scope="session")
def opengl():
    if not peer.HAS_OPENGL:
        pytest.skip("needs OSMesa (Debian's libosmesa6)")


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """A finished DrQ run with bounds. Tests must not change its folder."""
    out = tmp_path_factory.mktemp("run")
    shifts = "synth_color_hard,synth_video_hard"
    return jaxgap.train("walker-walk", "drq", out, preset="smoke", shifts=shifts, progress=False)


@pytest.fixture(scope="session")
def python():
    """Runs code in a new process that has no OpenGL settings."""

    def run(code, **extra):
        env = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "DISPLAY")} | extra
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
