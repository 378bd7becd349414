"""Every command in the manual's shell blocks, as far as it can run here, at its smallest size."""

import dataclasses
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from jaxgap.cli.commands import COMMANDS
from jaxgap.cli.main import main

ROOT = Path(__file__).parents[1]
SHRUNK = {
    "study": ["--dry_run"],
    "train": ["--preset=smoke", "--shifts=clean", "--set=bounds=false"],
    "evaluate": ["--episodes=1", "--shifts=clean"],
    "bounds": ["--episodes=1", "--set=linearized_episodes=1", "--set=switch_points=1"],
    "render": [],
}
# The others need a network, earlier results or minutes, and have tests of their own.
FLAGS_ONLY = COMMANDS.keys() - SHRUNK.keys()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        text = "".join(blocks(page, "sh")).replace("\\\n", " ")
        pattern = r"(?<![\w-])(?:jaxgap|python -m) [^#&\n]*"
        for index, found in enumerate(re.findall(pattern, re.sub(r"#.*|sbatch.*", "", text))):
            yield pytest.param(shlex.split(found), id=f"{page.stem}-{index}")


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The files of which the examples speak."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "experiments" / "studies", "experiments/studies")
    Path("paper.toml").write_text(blocks(ROOT / "docs" / "studies.md", "toml")[0])
    Path("places365/train").mkdir(parents=True)
    Image.effect_noise((128, 128), 40).save("places365/train/0.jpg")


@pytest.mark.slow
@pytest.mark.parametrize("words", list(commands()))
def test_command_runs(words, workplace, monkeypatch, request):
    if words[0] == "python":
        subprocess.run([sys.executable, *words[1:], "--only_check_args"], cwd=ROOT, check=True)
        return
    name, text, ran = words[1], " ".join(words), []
    if name in FLAGS_ONLY or "--policy=runs/" in text:
        only = dataclasses.replace(COMMANDS[name], run=lambda *given: ran.append(given))
        monkeypatch.setitem(COMMANDS, name, only)
        main(words[1:])
        assert ran
        return
    if "procgen" in text:
        pytest.importorskip("envpool", reason="needs the extra procgen")
    if "dm_control" in text:
        request.getfixturevalue("opengl")
    if re.search(r"color_hard|video_hard|experiments/studies", text):
        monkeypatch.setenv("JAXGAP_ASSETS", str(request.getfixturevalue("assets")))
    if re.search(r"--policy=(?!\S+-walker|robust-|student-)", text):
        policy = request.getfixturevalue("smoke_run").folder
        words = [f"--policy={policy}" if w.startswith("--policy=") else w for w in words]
    main([*words[1:], *SHRUNK[name]])  # It exits on any fault.
    outs = [word.removeprefix("--out=") for word in words if word.startswith("--out=")]
    assert all(Path(out).exists() != (name == "study") for out in outs)
