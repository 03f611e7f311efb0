import numpy as np
import pytest
import rigs
from PIL import Image

import spl_tf
from spl_tf import Spec, SplError, forecast, read_motion, write_motion
from spl_tf.cli.predict import predict
from spl_tf.geometry import humans
from spl_tf.io import Motion


def steady(rig=rigs.BIPED, fps=30, seconds=1.4):
    """A take in which one channel of each joint turns evenly past 180 degrees, so constant velocity is exact."""
    take = rigs.take(rig, frames=round(seconds * fps), fps=fps, swing=0)
    for (name, *_), values in zip(rig, take.values):
        if name != "World":
            values["Yrotation"] = 120 + 50 * np.arange(round(seconds * fps)) / fps
    return take


def read(take, folder):
    return read_motion(take.write(folder / "clip.bvh"))


def model_for(name, motion, root=0, modelled=None, **sizes):
    sizes |= {"damping_ms": 1e12} if name == "constant_velocity" else {}
    modelled = modelled or range(root, len(motion.skeleton))
    return spl_tf.create_model(name, Spec(motion.skeleton, "y", modelled, 30, 10, 6, root=root), **sizes)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return read(rigs.take(), tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="module")
def constant(clip):
    return model_for("constant_velocity", clip)


@pytest.fixture(scope="module")
def learned(clip):
    model = model_for("fast_spl", clip, modelled=range(6))
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight + random.normal(0, 0.02, weight.shape).astype("float32"))
    return model


@pytest.mark.parametrize("fps", [15, 25, 30, 100, 120])
def test_steady_motion_is_continued_in_the_files_own_channels_at_any_rate(constant, tmp_path, fps):
    take = steady(fps=fps)
    future = forecast(constant, read(take, tmp_path)[:fps], horizon_ms=400)
    write_motion(tmp_path / "next.bvh", future)
    assert future.fps == pytest.approx(fps, rel=1e-4)
    np.testing.assert_allclose(rigs.rows(tmp_path / "next.bvh"), take.table()[fps:], atol=0.02)
    assert np.abs(np.diff(future.rotations, axis=0)).max() < 0.1


def test_at_the_models_rate_it_is_the_models_forecast(learned, clip):
    inputs = {"rotations": clip.rotations[None, -10:], "root_positions": clip.root_positions[None, -10:]}
    expected, future = learned.forecast(inputs), forecast(learned, clip)
    np.testing.assert_allclose(future.rotations, expected["rotations"][0], atol=1e-4)
    np.testing.assert_allclose(future.root_positions, expected["root_positions"][0], atol=1e-2)
    np.testing.assert_array_equal(future.rotations[:, 6], clip.rotations[[-1] * 6, 6])


@pytest.mark.parametrize(("horizon_ms", "frames"), [(17, 1), (110, 3), (120, 4), (1000, 30)])
def test_the_frame_count_is_rounded_to_the_nearest(constant, clip, horizon_ms, frames):
    assert len(forecast(constant, clip, horizon_ms)) == frames


def test_a_performer_in_other_units_gets_the_same_forecast(learned, clip):
    bones = clip.skeleton
    small = spl_tf.Skeleton(bones.names, bones.parents, np.array(bones.offsets) / 100)
    future = forecast(learned, clip.replace(skeleton=small, root_positions=clip.root_positions / 100))
    np.testing.assert_allclose(future.positions() * 100, forecast(learned, clip).positions(), atol=1e-2)


def test_the_hips_travel_below_a_turned_static_root(tmp_path):
    take = steady(rigs.STATIC_ROOT)
    take.values[0].update(Xrotation=np.full(42, -90.0), Xposition=np.full(42, 7.0))
    motion = read(take, tmp_path)
    write_motion(tmp_path / "next.bvh", forecast(model_for("constant_velocity", motion, root=1), motion[:30], 400))
    np.testing.assert_allclose(rigs.rows(tmp_path / "next.bvh"), take.table()[30:], atol=0.02)


def test_an_odd_rig_keeps_its_channels_and_holds_its_other_positions(tmp_path):
    motion = read(rigs.take(rigs.ODD), tmp_path)
    write_motion(tmp_path / "next.bvh", forecast(model_for("constant_velocity", motion), motion))
    future = read_motion(tmp_path / "next.bvh")
    assert (future.skeleton, future.channels, future.end_sites) == (motion.skeleton, motion.channels, motion.end_sites)
    for joint in (2, 4, 5):
        np.testing.assert_allclose(future.translations[joint], motion.translations[joint][[-1] * 6], atol=1e-6)


def test_joints_match_in_any_order_and_extra_ones_hold(learned, clip):
    order = [0, 5, 6, 1, 2, 3, 4, 2]
    names, offsets = ([values[j] for j in order] for values in (clip.skeleton.names, clip.skeleton.offsets))
    skeleton = spl_tf.Skeleton([*names[:-1], "Hat"], [-1, 0, 1, 0, 3, 0, 5, 4], offsets)
    future = forecast(learned, Motion(skeleton, clip.rotations[:, order], clip.root_positions, 30))
    np.testing.assert_allclose(future.rotations[:, :7], forecast(learned, clip).rotations[:, order[:7]], atol=1e-6)
    np.testing.assert_array_equal(future.rotations[:, 7], clip.rotations[[-1] * 6, 2])


def test_position_channels_that_differ_from_the_offsets_do_not_make_another_rig(constant, clip):
    bones = clip.skeleton
    blank = spl_tf.Skeleton(bones.names, bones.parents, np.roll(bones.offsets, 1, axis=1))
    channels = {joint: np.tile(bones.offsets[joint], (30, 1)) for joint in range(1, 7)}
    channels[2] = np.linspace((0, 0, 0), (0, -90, 0), 30)  # The head slides away, like a prop.
    future = forecast(constant, clip.replace(skeleton=blank, translations=channels))
    np.testing.assert_allclose(future.positions()[:, 3:], forecast(constant, clip).positions()[:, 3:], atol=1e-4)


def test_a_mistake_says_what_the_model_needs(constant, clip):
    names, parents, offsets = clip.skeleton.names, clip.skeleton.parents, np.array(clip.skeleton.offsets)
    clips = {
        "7 joints: Hips, .* has 22 joints, and lacks Hips": Motion(
            humans.SMPL, np.zeros((9, 22, 3)), np.zeros((9, 3)), 9
        ),
        "Head must be a child of Spine": clip.replace(
            skeleton=spl_tf.Skeleton(names, [-1, 0, 0, *parents[3:]], offsets)
        ),
        "other axes.*Spine": clip.replace(skeleton=spl_tf.Skeleton(names, parents, np.roll(offsets, 1, axis=1))),
        "10 frames at 30 Hz, which takes 37 frames at the clip's 120 Hz, but the clip has 30": clip.replace(fps=120),
    }
    for message, wrong in clips.items():
        with pytest.raises(SplError, match=message):
            forecast(constant, wrong)
    for horizon_ms in (0, -5, 10, np.nan, 1e12):
        with pytest.raises(SplError, match="`horizon_ms` must be"):
            forecast(constant, clip, horizon_ms)


def test_the_command_writes_each_format_and_never_its_input(constant, tmp_path, capsys):
    take, model = steady(), str(tmp_path / "model.keras")
    constant.save(model)
    source = tmp_path / "seed.bvh"
    write_motion(source, read(take, tmp_path)[:30])
    for name in ("next.bvh", "next.npz"):
        predict({"model": model, "input": source, "output": tmp_path / name, "horizon_ms": 400})
        np.testing.assert_allclose(read_motion(tmp_path / name).positions(), take.positions()[30:], atol=0.05)
        assert capsys.readouterr().out == f"Wrote {tmp_path / name}: 12 frames at 30 Hz (400 ms).\n"
    predict({"model": model, "input": source, "output": tmp_path / "next.gif"})
    with Image.open(tmp_path / "next.gif") as gif:
        assert gif.n_frames > 10
    (tmp_path / "link.bvh").symlink_to(source)
    for name, message in {"link.bvh": "is the input file", "next.fbx": "must end in"}.items():
        with pytest.raises(SplError, match=message):
            predict({"model": model, "input": source, "output": tmp_path / name})
    assert len(read_motion(source)) == 30
