"""The ray caster against OpenGL."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import jaxgap
from experiments import fidelity, peer
from jaxgap.render import Effects, Renderer, cover, memo, sparse
from jaxgap.render.kinematics import Pose, from_rotation_vector

pictures = functools.cache(functools.partial(fidelity.opengl_pictures, count=8))

SCENE = """
<mujoco>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".8 .7 .9" rgb2=".1 .2 0"
             width="64" height="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".9 .9 .7" rgb2=".3 .2 .2"
             width="64" height="64"/>
    <material name="floor" texture="tiles" texrepeat="3 2" reflectance=".3"/>
    <material name="glow" rgba=".2 .8 .3 1" emission=".3" specular=".9" shininess=".2"/>
  </asset>
  <worldbody>
    <light pos="1 -1 4" dir="-.2 .2 -1" attenuation=".8 .05 0"/>
    <light directional="true" pos="-2 0 3" dir=".5 .2 -1" diffuse=".3 .2 .1"/>
    <camera name="fixed" pos="0 -3 1.6" xyaxes="1 0 0 0 .4 1"/>
    <camera name="target" pos="2 -2 1.5" mode="targetbody" target="free" fovy="60"/>
    <camera name="targetcom" pos="-2 2 .8" mode="targetbodycom" target="free"/>
    <geom type="plane" size="3 2 .1" material="floor"/>
    <geom type="box" pos="-.9 0 .25" euler="0 0 30" size=".2 .3 .25" rgba=".9 .2 .2 1"/>
    <geom type="cylinder" pos=".9 .2 .4" euler="40 20 0" size=".2 .25" material="glow"/>
    <geom type="sphere" pos=".5 -.8 .5" size=".3" rgba=".1 .3 1 .4"/>
    <geom type="box" pos="0 0 3" size="9 9 .1" group="3" contype="0" conaffinity="0"/>
    <site name="anchor" type="box" pos="-.9 0 1.2" size=".1 .05 .05" rgba="1 1 0 1"/>
    <body name="free" pos="0 0 .8">
      <freejoint/>
      <camera name="track" pos="0 -2.5 .3" xyaxes="1 0 0 0 .2 1" mode="track"/>
      <geom type="ellipsoid" size=".3 .15 .2" rgba=".9 .6 .1 1"/>
      <body pos=".3 0 0">
        <joint type="ball" pos="-.05 0 0"/>
        <geom type="capsule" fromto="0 0 0 .3 0 .2" size=".07" rgba=".6 .2 .8 1"/>
        <site name="tip" pos=".3 0 .3" size=".06" rgba="0 1 1 1"/>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial width=".02" rgba="1 1 1 1"><site site="anchor"/><site site="tip"/></spatial>
  </tendon>
</mujoco>
"""


@pytest.mark.parametrize(
    ("task", "size"),
    [
        *((t, 84) for t in (*peer.DOMAINS, "reacher-hard")),
        *(pytest.param(t, 84, marks=pytest.mark.slow) for t in peer.MORE_SCENES),
        ("walker-walk", 33),
        ("cheetah-run", 150),
    ],
)
def test_frames_match_opengl(opengl, task, size):
    states, expected, supersampled, bodies = pictures(task, size)
    ours = fidelity.draw(task, size, states)
    assert ours.dtype == np.uint8 and ours.shape == (8, size, size, 3)
    assert min(map(peer.psnr, ours, expected)) > 35
    assert (
        peer.psnr(ours[bodies], expected[bodies])
        > peer.psnr(supersampled[bodies], expected[bodies]) - 2
    )


@pytest.mark.parametrize(
    ("task", "effect"),
    [
        ("walker-walk", "shadows"),
        ("walker-walk", "reflection"),
        ("walker-walk", "multisampling"),
        ("ball_in_cup-catch", "tendons"),
    ],
)
def test_each_effect_brings_frames_closer_to_opengl(opengl, task, effect):
    states, expected, _, _ = pictures(task, 84)
    full, without = (
        peer.psnr(fidelity.draw(task, 84, states, **{effect: on}), expected) for on in (True, False)
    )
    assert full > without + 1


def test_a_taut_string_is_red(opengl):
    env, physics = jaxgap.make("ball_in_cup-catch", 200), peer.load("ball_in_cup-catch").physics
    physics.data.qpos[:] = 0, 0, 0.1, 0.005
    physics.forward()
    ours = np.asarray(env.render(env.from_dm_control(physics)))
    expected = physics.render(200, 200, 0)
    red = [
        (frame[..., 0] > 1.5 * frame[..., 1].astype(int)) & (frame[..., 2] > frame[..., 1])
        for frame in (ours, expected)
    ]
    assert red[1].sum() > 30 and (red[0] & red[1]).sum() > 0.8 * (red[0] | red[1]).sum()


@pytest.mark.parametrize("camera", range(4))
def test_every_primitive_joint_and_camera_mode(opengl, camera):
    spec = mujoco.MjSpec.from_string(SCENE)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = 0.1, 0.2, 0.7, 0.9, 0.1, 0.3, 0.3, 0.8, 0.4, -0.4, 0.2
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 96, 96) as reference:
        reference.update_scene(data, camera)
        expected = reference.render()
    assert peer.psnr(Renderer.create(spec, 96, camera)(data.qpos), expected) > 32


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('size="3 2 .1"', 'name="endless" size="0 0 .1"', "'endless'.*infinite"),
        ('rgba=".9 .6 .1 1"', 'name="egg" material="floor"', "'egg'.*textures"),
        ('name="fixed"', 'name="fixed" projection="orthographic"', "'fixed'.*orthographic"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(old, new, reason):
    with pytest.raises(jaxgap.JaxgapError, match=reason):
        Renderer.create(mujoco.MjSpec.from_string(SCENE.replace(old, new)), 32, effects=Effects())


def test_appearance_is_an_argument_that_matches_an_edited_model(opengl):
    from dm_control import suite

    env, physics = jaxgap.make("cartpole-swingup"), suite.load("cartpole", "swingup").physics
    look = env.appearance.with_material("self", (0.1, 0.9, 0.9))
    look = look.replace(
        light_diffuse=look.light_diffuse.at[1].set(0.2), camera_offset=np.array([0.5, 0.2, 0.0])
    )
    physics.named.model.mat_rgba["self", :3] = 0.1, 0.9, 0.9
    physics.model.light_diffuse[0] = 0.2
    physics.model.cam_pos[0] += [0.5, 0.0, 0.2]
    physics.forward()
    state, expected = env.from_dm_control(physics), physics.render(84, 84, 0)
    physics.free()
    assert (
        peer.psnr(env.render(state, appearance=look), expected)
        > 40
        > 25
        > peer.psnr(env.render(state), expected)
    )


def test_a_frame_has_the_same_bytes_in_any_batch_and_in_a_process_without_opengl(python):
    env = jaxgap.make("walker-walk", 24)
    states = jax.vmap(lambda seed: env.init(env.sample_noise(jax.random.key(seed)).init))(
        np.arange(5)
    )
    code = """
import sys, jax, jaxgap
env = jaxgap.make("walker-walk", 24)
start = lambda seed: env.init(env.sample_noise(jax.random.key(seed)).init)
states = jax.vmap(start)(jax.numpy.array([3, 9]))
print(jax.jit(jax.vmap(env.render))(states)[0].tobytes().hex())
assert not any(name.startswith(("OpenGL.GL", "dm_control.suite")) for name in sys.modules)
"""
    frame = np.asarray(jax.jit(jax.vmap(env.render))(states)[3])
    assert python(code).strip() == frame.tobytes().hex()
    # Outside a batch it is another program, which may round another way.
    apart = np.abs(np.int32(env.render(jax.tree.map(lambda x: x[3], states))) - frame)
    assert apart.max() <= 1 and np.count_nonzero(apart) <= 3


@pytest.mark.parametrize("task", peer.DOMAINS)
def test_derivatives_see_silhouettes_move(task):
    env, rng = jaxgap.make(task), np.random.default_rng(0)
    render, steps = jax.jit(env.render), jax.jit(env.world.pixel_steps)
    slope = jax.jit(
        lambda s, move: jax.jvp(lambda q: env.render_smooth(s.replace(qpos=q)), (s.qpos,), (move,))[
            1
        ]
    )
    for reference, _ in peer.visit(task, 4, stride=20):
        state = env.from_dm_control(reference.physics)
        direction = rng.normal(size=len(state.qpos)).astype(np.float32)
        move = steps(state) * direction / np.linalg.norm(direction)
        predicted = np.ravel(slope(state, move))
        actual = np.ravel(
            render(state.replace(qpos=state.qpos + move)).astype(float) - render(state)
        )
        assert 0.5 < np.linalg.norm(predicted) / np.linalg.norm(actual) < 2
        assert np.corrcoef(predicted, actual)[0, 1] > 0.3


def _random_views(renderer, count):
    """Poses and looks for SCENE. Some put the camera or a light in a solid, or under the floor."""
    rng = np.random.default_rng(0)
    qpos = rng.normal(size=(count, 11)).astype(np.float32)
    qpos[:, 2] = rng.uniform(-0.3, 4.5, count)

    def look(offset, turn, tilt):
        return renderer.appearance.replace(
            camera_offset=offset, camera_rotation=from_rotation_vector(turn), light_tilt=tilt
        )

    sizes = rng.uniform(0, 1.2, (3, count, 1)) * rng.normal(size=(3, count, 3))
    return qpos, jax.vmap(look)(sizes[0], 0.4 * sizes[1], sizes[2][:, None].repeat(3, 1))


def _drawing():
    """A program of its own, traced now."""
    return jax.jit(jax.vmap(lambda renderer, qpos, look: renderer(qpos, {}, look), (None, 0, 0)))


def test_culling_changes_no_pixel(monkeypatch):
    wall = '<geom type="plane" pos="0 2 .5" zaxis="0 -1 .2" size="2 .5 .1" rgba=".8 .8 .8 1"/>'
    spec = mujoco.MjSpec.from_string(SCENE.replace("<site", wall + "<site", 1))
    renderer = Renderer.create(spec, 45, camera=1)
    qpos, looks = _random_views(renderer, 100)
    covered, shares = cover.covered, []

    # One program draws both, since two may round differently. A faint glint is the switch.
    def switched(layout, scene, shown):
        flags = covered(layout, scene, shown)
        jax.debug.callback(lambda share: shares.append(share), flags.mean())
        return flags | (scene.lamps[0, 4, 0] > 0)

    monkeypatch.setattr(cover, "covered", switched)
    draw, frames = _drawing(), []
    for switch in (0.0, 1e-20):
        marked = looks.replace(light_specular=looks.light_specular.at[:, 0].set(switch))
        frames.append(draw(renderer, qpos, marked))
    np.testing.assert_array_equal(*frames)
    assert np.median(shares) < 0.6


def test_frames_of_a_batch_share_only_what_they_have_in_common():
    renderer = Renderer.create(mujoco.MjSpec.from_string(SCENE), 20)
    qpos, moved = _random_views(renderer, 2)
    plain = renderer.appearance.replace(sky_image=jnp.zeros((4, 4, 3), jnp.uint8))
    changes = [
        plain.replace(sky_image=plain.sky_image + 200),
        plain.with_texture("tiles", rgb1=(0, 0, 1)),
        plain.with_material("floor", (1, 0, 0)),
        *(
            plain.replace(**{name: getattr(plain, name) + 0.3})
            for name in ("light_ambient", "light_diffuse", "light_specular")
        ),
        *(
            plain.replace(**{name: getattr(moved, name)[0]})
            for name in ("light_tilt", "camera_offset", "camera_rotation")
        ),
    ]
    draw = _drawing()
    for changed in changes:
        after, alone = (
            draw(renderer, qpos, fidelity.stacked([first, changed]))[1]
            for first in (plain, changed)
        )
        np.testing.assert_array_equal(after, alone)
        assert (after != draw(renderer, qpos, fidelity.stacked([plain, plain]))[1]).any()


def test_a_memo_serves_nested_batches_and_is_dropped_where_the_fixed_part_differs():
    calls = []

    def scaled(factor, x):
        jax.debug.callback(lambda: calls.append(1))
        return factor * x

    def step(factor, x, kept):
        kept = memo.recall(kept, scaled, factor, x)
        return kept.result, kept

    def run(factor, x):
        return memo.in_turn(step, factor, x, memo.blank(scaled, factor, x))

    factors, x = jnp.array([2.0, 3.0]), jnp.array([0.0, 0.0, 1.0, 1.0, 1.0, 5.0])
    np.testing.assert_array_equal(jax.vmap(run, (None, 0))(factors[0], x), 2 * x)
    assert len(calls) == 3
    np.testing.assert_array_equal(jax.vmap(run, (0, None))(factors, x[2]), factors)
    nested = jax.vmap(jax.vmap(run, (None, 0)), (0, None))(factors, x)
    np.testing.assert_array_equal(nested, np.outer(factors, x))
    nested = jax.vmap(jax.vmap(run, (None, 0)), (None, 0))(factors[0], x.reshape(2, 3))
    np.testing.assert_array_equal(nested.ravel(), 2 * x)


def test_other_devices_draw_the_same_frames(monkeypatch):
    spec = mujoco.MjSpec.from_string(SCENE)
    renderer = Renderer.create(spec, 20)
    views = _random_views(renderer, 2)
    expected = _drawing()(renderer, *views)
    for module in (memo, sparse):
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    assert peer.psnr(_drawing()(Renderer.create(spec, 20), *views), expected) > 50


@pytest.mark.parametrize("task", ["humanoid-walk", "cheetah-run", "finger-spin", None])
def test_kinematics_match_mujoco(task):
    model = jaxgap.make(task).world.model if task else mujoco.MjModel.from_xml_string(SCENE)
    data = mujoco.MjData(model)
    data.qpos[:] = np.random.default_rng(0).normal(size=model.nq)

    def frames(qpos):
        pose = Pose(model, qpos, {})
        cameras = [pose.camera(i) for i in range(model.ncam)]
        return pose.attached("geom", np.arange(model.ngeom)), cameras

    geoms, cameras = jax.jit(frames)(data.qpos)
    mujoco.mj_forward(model, data)
    for kind, (pos, rot) in {"geom": geoms, "cam": fidelity.stacked(cameras)}.items():
        np.testing.assert_allclose(pos, getattr(data, f"{kind}_xpos"), atol=1e-5)
        np.testing.assert_allclose(rot.reshape(-1, 9), getattr(data, f"{kind}_xmat"), atol=1e-5)


@pytest.mark.parametrize(
    ("contents", "size"),
    [
        ("", 1),
        ('<geom type="plane" size="90 90 .1"/><light pos="0 0 2"/>', 9),
        ('<geom size=".4" rgba="1 0 0 .5"/>', 9),
    ],
)
def test_scenes_without_planes_solids_or_joints(opengl, contents, size):
    text = f'<mujoco><worldbody><camera pos="0 0 2"/>{contents}</worldbody></mujoco>'
    spec = mujoco.MjSpec.from_string(text)
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, size, size) as reference:
        reference.update_scene(data, 0)
        expected = reference.render()
    assert peer.psnr(Renderer.create(spec, size)(data.qpos), expected) > 30
