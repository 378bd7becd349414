"""What a GPU would round: checked here on traced programs, and on bfloat16 networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgap.core import runtime
from jaxgap.nets.heads import TwinCritic


def test_a_bfloat16_critic_tells_apart_values_that_bfloat16_cannot():
    critic, inputs = TwinCritic(4, 8, jnp.bfloat16), (jnp.ones((1, 5)), jnp.zeros((1, 2)))
    params = critic.init(jax.random.key(0), *inputs)["params"]
    for head, value in (("q1", 300.25), ("q2", 300.75)):
        params[head]["output"] = {"kernel": jnp.zeros((8, 1)), "bias": jnp.array([value])}
    assert critic.apply({"params": params}, *inputs).ravel().tolist() == [300.25, 300.75]


@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_program_asks_a_gpu_for_whole_float32_products(on_cpu, monkeypatch):
    monkeypatch.setattr(runtime, "_compiler_options", lambda: None)
    monkeypatch.setattr(runtime, "on_cpu", lambda: on_cpu)
    traced = jax.make_jaxpr(runtime.program(lambda x: x @ x))(np.eye(3, dtype=np.float32))
    assert ("Precision.HIGHEST" in str(traced)) == (not on_cpu)
