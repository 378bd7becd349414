"""Study files: variants, sweeps, numbers as people type them, and the forecast."""

import random

import pytest

import jaxgap
from jaxgap.core.config import read_config
from jaxgap.study.grid import expand

FILE = """# Budgets of 100k, or "more"
preset = "smoke"
agents = ["drq", "svea"]
seeds = [1, 2]
frames = 5k   # was 1M
batch_size = [4, 8]

[variants.default]

[variants."à la 10k"]
agents = ["svea"]
Critic-Tau = 0.5
overlay_folder = 'my 10k , # images'
"""


def entries(tmp_path, text, **flags):
    (tmp_path / "study.toml").write_bytes(text.encode())
    return expand(read_config(tmp_path / "study.toml"), flags)


def test_variants_cross_with_sweeps(tmp_path):
    found = entries(tmp_path, FILE)
    assert [(e.settings.agent, e.variant) for e in found if e.settings.seed == 1] == [
        ("drq", "batch_size=4"),
        ("drq", "batch_size=8"),
        ("svea", "batch_size=4"),
        ("svea", "batch_size=8"),
        ("svea", "à la 10k,batch_size=4"),
        ("svea", "à la 10k,batch_size=8"),
        ("random", "default"),
    ]
    own = found[8].settings
    assert (own.frames, own.batch_size, own.critic_tau) == (5000, 4, 0.5)
    assert own.overlay_folder == "my 10k , # images" and found[0].settings.critic_tau == 0.02
    assert {e.variant for e in entries(tmp_path, FILE, batch_size=2)} == {"default", "à la 10k"}
    assert entries(tmp_path, "\ufeff" + FILE.replace("\n", "\r\n")) == found


@pytest.mark.parametrize("typed", ["500k", '"500k"', "5e5", "500_000", "0.5M", "500000.0"])
def test_one_number_names_one_run(tmp_path, typed):
    assert entries(tmp_path, f"frames = {typed}") == expand({}, {"frames": 500_000})
    swept = entries(tmp_path, f"agents = ['drq']\nreplay_steps = [\n  {typed},\n  1k]")
    assert [e.variant for e in swept[:2]] == ["replay_steps=500000", "replay_steps=1000"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seedz = [1]", "Did you mean seed"),
        ("[varaints.a]", "Did you mean variants"),
        ("[variants.a]\nbatchsize = 3", "Did you mean batch_size"),
        ("[variants.a]\nepisodes = 3", "a flag would override"),
        ("variants = ['a', 'b']", r"\[variants.NAME\]"),
        ("[variants]\nbatch_size = 3", r"\[variants.NAME\]"),
        ("batch_size = []", "batch_size is empty"),
        ("batch_size = [[1, 2]]", "one value"),
        ("[encoder]\nname = 'small'", "one value"),
        (f"seeds = {list(range(200))}\nbatch_size = {list(range(1, 200))}", "at most 10,000"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, text, message):
    with pytest.raises(jaxgap.JaxgapError, match=message):
        entries(tmp_path, text, episodes=2)


def test_any_variants_name_is_one_folder_of_its_own():
    rng, letters = random.Random(0), "./\\%+é日 <*:a"
    names = {"".join(rng.choices(letters, k=rng.choice([1, 2, 3, 200]))).strip() for _ in range(99)}
    variants = {name: {} for name in names - {""}}
    folders = [e.name.split("/") for e in expand({"agents": "drq", "variants": variants}, {})]
    assert len({agent for _, agent, _ in folders}) == len(variants) + 1
    assert all(len(agent) < 128 and not set(agent) & set('\\<*:"') for _, agent, _ in folders)
