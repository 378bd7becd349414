"""PIE-G's ResNet: real weights, BatchNorm's three modes, and no fallback."""

import chex
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxgap
from jaxgap.agents import Batch
from jaxgap.nets.resnet import PiegEncoder, ResNetTrunk

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def weights():
    try:
        return huggingface_hub.hf_hub_download(PiegEncoder.hub_weights, "model.safetensors")
    except Exception:
        pytest.skip(f"needs {PiegEncoder.hub_weights} from the model hub")


@pytest.fixture(scope="module")
def learner(weights):
    agent = jaxgap.make_agent("pieg", jaxgap.make("finger-spin", 24), "smoke")
    return agent, jax.jit(agent.init)(KEY)


@pytest.mark.torch
@pytest.mark.parametrize("training", [False, True])
def test_layer2_matches_pytorch(weights, learner, training):
    torch = pytest.importorskip("torch", reason="needs PyTorch; .ci/full installs it")
    F = torch.nn.functional
    w = {k: torch.tensor(v) for k, v in safetensors.numpy.load_file(weights).items()}

    def layer(x, conv, norm, stride):
        x = F.conv2d(x, w[f"{conv}.weight"], None, stride, w[f"{conv}.weight"].shape[-1] // 2)
        return F.batch_norm(
            x,
            *(w[f"{norm}.{n}"] for n in ("running_mean", "running_var", "weight", "bias")),
            training,
        )

    images = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 84, 84, 3)).astype(np.float32)
    x = F.max_pool2d(
        layer(torch.tensor(images).permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1
    )
    for at in ("layer1.0", "layer1.1", "layer2.0", "layer2.1"):
        stride = 1 + (at == "layer2.0")
        y = layer(
            layer(x, f"{at}.conv1", f"{at}.bn1", stride).relu(), f"{at}.conv2", f"{at}.bn2", 1
        )
        x = (
            y + (layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if stride == 2 else x)
        ).relu()
    params = learner[1].params
    variables = {"params": params["encoder"]["trunk"], "batch_stats": params["statistics"]["trunk"]}
    ours, _ = ResNetTrunk(not training).apply(variables, images, mutable="batch_stats")
    assert ours.shape == (3, 11, 11, 128)
    np.testing.assert_allclose(ours, x.permute(0, 2, 3, 1), atol=1e-4)


def test_weights_are_the_hubs_and_frozen_while_statistics_move(weights, learner):
    agent, state = learner
    np.testing.assert_array_equal(
        state.params["encoder"]["trunk"]["bn1"]["scale"],
        safetensors.numpy.load_file(weights)["bn1.weight"],
    )
    obs = np.random.default_rng(0).integers(0, 256, (2, 24, 24, 9), np.uint8)
    after, _ = jax.jit(agent.update)(
        state, Batch(obs, np.zeros((2, 2)), np.ones(2), np.ones(2), obs), KEY, 0
    )
    chex.assert_trees_all_equal(after.params["encoder"], state.params["encoder"])
    assert not np.allclose(*(s.params["statistics"]["trunk"]["bn1"]["var"] for s in (state, after)))

    # At test time an observation is normalised by its own three frames, whatever is beside it.
    policy = agent.policy(state.params)
    other = agent.policy(state.params | {"statistics": after.params["statistics"]})
    features = jax.jit(jax.vmap(lambda p, o: p.features(o, "conv"), (None, 0)))
    chex.assert_trees_all_equal(
        features(policy, obs)[0], features(other, np.stack([obs[0], 0 * obs[1]]))[0]
    )
    later, change = np.split(features(policy, obs).reshape(2, 3, 3, 4, 128), 2, axis=3)
    np.testing.assert_allclose(change[..., 1, :], later[..., 1, :] - later[..., 0, :], atol=1e-5)
    assert not np.allclose(
        features(policy, obs), features(agent.policy(state.params, training=True), obs), atol=0.1
    )


def test_without_weights_it_stops(tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    safetensors.numpy.save_file({"other": np.zeros(1)}, tmp_path / "other.safetensors")
    for source, message in [
        ("someone/resnet18", "hub did not supply"),
        (tmp_path, "no encoder weights"),
        (tmp_path / "other.safetensors", "holds no weights"),
    ]:
        with pytest.raises(jaxgap.JaxgapError, match=message):
            jaxgap.train(
                "walker-walk", "pieg", tmp_path / "run", preset="smoke", encoder_weights=str(source)
            )
    assert not (tmp_path / "run").exists()


def test_a_run_opens_without_the_hub(weights, tmp_path):
    copy = tmp_path / "model.safetensors"
    copy.symlink_to(weights)
    run = jaxgap.train(
        "walker-walk",
        "pieg",
        tmp_path / "run",
        preset="smoke",
        frames=160,
        shifts=["offset:0.1"],
        bounds=False,
        encoder_weights=str(tmp_path),
    )
    copy.unlink()
    assert jaxgap.load_policy(run.folder).levels == ("conv", "neck", "projection")
    assert run.results["offset:0.1"].get("representation_deviation", level="neck").value > 0
    assert run.results["clean"].assets == "trained with overlays: procedural"
