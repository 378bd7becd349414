"""A task from a user's MJCF file."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import jaxgap

ARM = """<mujoco>
  <worldbody>
    <light pos="0 -1 3"/>
    <geom name="floor" type="plane" size="2 2 .1"/>
    <body name="arm" pos="0 0 .3">
      <joint name="pitch" axis="0 1 0" damping=".1"/>
      <geom name="rod" type="capsule" fromto="0 0 0 .6 0 0" size=".05"/>
      <site name="tip" pos=".6 0 0" size=".08" rgba="1 0 0 1"/>
    </body>
  </worldbody>
  <actuator><motor name="lift" joint="pitch" ctrlrange="-30 10"/></actuator>
  <sensor><touch name="pad" site="tip"/></sensor>
</mujoco>
"""
READS = {
    "tip": "site_xpos:tip",
    "was": "before:site_xpos:tip",
    "pad": "sensordata:pad",
    "u": "ctrl",
}


def reward(tip, was, pad, u):
    return tip[2] - was[2] + 0.01 * pad - 1e-3 * u**2


def made(folder, text=ARM, reads=READS, function=reward, **options):
    (folder / "bras articulé.xml").write_bytes(text.encode())
    task = jaxgap.mjcf_task(folder / "bras articulé.xml", reads, function, **options)
    jaxgap.register("task", "own-arm", task)
    return jaxgap.make("own-arm", 24)


@pytest.mark.parametrize("text", [ARM, "\ufeff" + ARM.replace("\n", "\r\n")])
def test_steps_and_rewards_are_those_of_mujoco_by_hand(tmp_path, text):
    env = made(tmp_path, text, ends=lambda tip: tip[2] > 0.7, substeps=10)
    model = mujoco.MjModel.from_xml_string(ARM)
    state, step, pressed = env.init(env.sample_init(jax.random.key(0))), jax.jit(env.step), 0
    for action in [1.0] * 20 + [-1.0] * 40:
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl = state.qpos, state.qvel, 20 * action - 10
        mujoco.mj_forward(model, data)
        was = data.site("tip").xpos.copy()
        mujoco.mj_step(model, data, nstep=10)
        mujoco.mj_forward(model, data)
        state, earned = step(state, jnp.array([action]))
        expected = reward(data.site("tip").xpos, was, data.sensordata, data.ctrl)
        np.testing.assert_allclose(earned, expected[0], atol=1e-4)
        pressed += data.sensordata[0] > 0
        assert state.terminated == (data.site("tip").xpos[2] > 0.7)
        if state.terminated:
            break
    assert pressed and state.terminated


def test_a_bare_model_gets_scenery_that_the_shifts_change(tmp_path):
    made(tmp_path)
    env = jaxgap.make("own-arm", 64)  # Large enough for the thin arm to fill whole pixels.
    state = env.init(env.sample_init(jax.random.key(0)))
    clean, video = env.render(state), env.with_shift("synth_video_hard").render(state)
    assert 0.8 < np.mean((clean != video).any(-1)) < 0.995
    with pytest.raises(jaxgap.JaxgapError, match="states no reward_range"):
        jaxgap.bounds("random", env)


def test_a_floor_that_a_shift_cannot_repaint_is_refused(tmp_path):
    env = made(tmp_path, ARM.replace('size="2 2 .1"', 'size="2 2 .1" rgba="1 1 1 1"'))
    env.with_shift("synth_video_easy")
    with pytest.raises(jaxgap.JaxgapError, match="texture 'grid'"):
        env.with_shift("synth_video_hard")


MESH = '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset><worldbody>'


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"text": ARM.replace("<worldbody>", MESH + '<geom name="rock" type="mesh" mesh="m"/>')},
            "'rock'.*mesh",
        ),
        ({"text": ARM.replace('size="2 2 .1"', 'size="0 0 .1"')}, "'floor'.*infinite"),
        ({"text": ARM.replace("</mujoco>", "")}, "cannot load"),
        ({"reads": READS | {"tip": "site_xpos:tipp"}}, "Did you mean tip"),
        ({"reads": READS | {"tip": "site_pos:tip"}}, "Did you mean site_xpos"),
        ({"function": lambda tips: tips[0]}, "argument of reward 'tips'"),
        ({"function": lambda tip: tip}, "one number"),
        ({"function": lambda tip: 1.0 if tip[2] > 0 else 0.0}, "jnp.where"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, changes, message):
    with pytest.raises(jaxgap.JaxgapError, match=message):
        made(tmp_path, **changes)
