"""The engine graph gives what a `Stream` gives. Its rules are tested in NumPy, and its ONNX file on a few cases."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import spl_tf
from spl_tf import Keypoints, Skeleton, SplError, Stream
from spl_tf import geometry as g
from spl_tf.datasets.sources.walkers import walker
from spl_tf.models.any_spl.predictor import Stored
from spl_tf.models.loading import find_model
from spl_tf.serving import export, load_exported
from spl_tf.serving.binding import clip_spec
from spl_tf.serving.engine import forecast_from_frames

MODEL = Stored.read(find_model("any_spl_human"))
WALK = walker("walk", 0)
LEAD_MS = 200
# All of these are in the manual's table of supported operators, in Unity's Inference Engine 2.4.
UNITY = """
Abs Add And Atan Cast Clip Concat Cos CumSum Div Equal Exp Expand Floor Gather Gemm Greater GreaterOrEqual Less
LessOrEqual Log MatMul Max Min Mul Neg Not Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Reshape
Shape Sign Sin Slice Softmax Split Sqrt Squeeze Sub Tanh Transpose Unsqueeze Where
"""


def walk(fps=60, seconds=2.5):
    return WALK.at(np.arange(round(seconds * fps)) * WALK.fps / fps, fps)


def points_of(clip):
    """Its joints, far from the origin. One is lost for a while, one at the end, and one all along."""
    points = clip.positions() + np.array([30, -20, 0])
    points[-40:-20, 4] = points[-3:, 20] = points[:, 15] = np.nan
    return Keypoints(points, clip.fps, names=clip.skeleton.names, parents=clip.skeleton.parents, up="z")


def frames_of(clip, lead_ms=LEAD_MS):
    given = {"ages_ms": np.arange(len(clip))[::-1] * 1000 / clip.fps, "lead_ms": [lead_ms]}
    if isinstance(clip, Keypoints):
        given["positions"] = clip.positions()
    else:
        given["rotations"] = g.rotvec_to_quat(clip.rotations)
        given["root_positions"] = clip.positions()[:, clip_spec(clip).root]
    return {name: np.array(values, np.float32) for name, values in given.items()}


def in_numpy(given, like=WALK):
    return forecast_from_frames(MODEL.net, clip_spec(like), given)


def streamed(clip, like=None):
    stream = Stream(MODEL, like=like or clip)
    stream.push(clip)
    pose = stream.pose_at(LEAD_MS)
    radius = np.stack([stream.radius_at(LEAD_MS, level) for level in (0.5, 0.9, 0.99)], axis=-1)
    posed = {"positions": pose} if isinstance(clip, Keypoints) else {"rotations": g.rotvec_to_quat(pose)}
    return posed | {"root_positions": stream.root_at(LEAD_MS), "radius": radius}


def assert_same(found, expected, atol=1e-3):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert np.isfinite(values).all()
        signs = np.sign((found[name] * values).sum(-1, keepdims=True)) if name == "rotations" else 1
        np.testing.assert_allclose(signs * found[name], values, atol=atol, rtol=atol * (name == "radius"), err_msg=name)


def rows(given, index):
    return {name: values if name == "lead_ms" else values[index] for name, values in given.items()}


@pytest.mark.parametrize("kind", [lambda clip: clip, points_of], ids=["rig", "points"])
@pytest.mark.parametrize(("fps", "seconds"), [(60, 2.5), (25, 2.5), (90, 2), (15, 3), (60, 0.2), (60, 1)])
def test_it_gives_what_a_stream_gives(kind, fps, seconds):
    clip = kind(walk(fps, seconds))
    assert_same(in_numpy(frames_of(clip), clip), streamed(clip))


def test_a_turning_joint_above_the_root_is_folded_into_it():
    clip, rig = walk(), WALK.skeleton
    rig = Skeleton(("top", *rig.names), (-1, *np.add(rig.parents, 1)), [(0, 0, 0), *rig.offsets])
    turned = np.concatenate([clip.rotations[:, :1], 0 * clip.rotations[:, :1], clip.rotations[:, 1:]], axis=1)
    spec = clip_spec(clip).replace(skeleton=rig, root=1, modelled=range(1, len(rig)))
    given = frames_of(clip)
    expected = in_numpy(given)
    found = forecast_from_frames(MODEL.net, spec, given | {"rotations": g.rotvec_to_quat(turned).astype("float32")})
    top, hips = found["rotations"][:2]
    np.testing.assert_allclose(top, given["rotations"][-1, 0], atol=1e-5)
    assert g.angle_between(g.quat_multiply(top, hips), expected["rotations"][0]) < 1e-3


def test_order_repeats_empty_slots_and_signs_make_no_difference():
    given, random = frames_of(walk()), np.random.default_rng(0)
    count = len(given["ages_ms"])
    messy = rows(given, np.r_[np.arange(count - 9, count), np.arange(10), random.permutation(count)])
    messy["rotations"][:19] = messy["rotations"][30]  # These are replaced by later frames with the same time, or empty.
    messy["ages_ms"][9:19] = np.nan
    messy["ages_ms"][:4] += 0.2
    messy["rotations"] *= random.choice(np.float32([-1, 1, 2]), (count + 19, 22, 1))
    found = in_numpy(messy)
    assert_same(found, in_numpy(given))
    assert ((found["rotations"] * messy["rotations"][messy["ages_ms"] == 0][-1]).sum(-1) > 0).all()


@pytest.mark.parametrize("lost", [np.nan, 0.0])
def test_lost_frames_lengthen_the_lead_and_a_lost_joint_holds(lost):
    given = frames_of(walk())
    given["rotations"][-3:] = lost
    expected = frames_of(walk()[:-3], LEAD_MS + 50)
    assert_same(in_numpy(given), in_numpy(expected))

    given["rotations"][-5:, 18] = lost
    expected["rotations"][-2:, 18] = expected["rotations"][-3, 18]
    given["root_positions"][-4], expected["root_positions"][-1] = np.nan, expected["root_positions"][-2]
    assert_same(in_numpy(given), in_numpy(expected))


def test_one_frame_gives_a_forecast_and_nothing_seen_gives_nan():
    for clip in (walk(), points_of(walk())):
        given = frames_of(clip)
        assert all(np.isfinite(values).all() for values in in_numpy(rows(given, [-1]), clip).values())
        for name in given.keys() & {"ages_ms", "rotations", "positions"}:
            found = in_numpy(given | {name: given[name] * np.nan}, clip)
            assert all(np.isnan(values).all() for values in found.values())


def test_a_model_with_a_rig_of_its_own_is_refused(tmp_path):
    model = spl_tf.create_model("zero_velocity", clip_spec(WALK))
    for options, message in [
        ({"format": "engine"}, "is for any_spl"),
        ({"like": WALK}, "has a rig of its own"),
        ({"sampling": True}, "cannot sample"),
    ]:
        with pytest.raises(SplError, match=message):
            export(model, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("tf2onnx")
    return spl_tf.load_model("any_spl_human")


@pytest.fixture(scope="module")
def graph(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / "walker.onnx"
    export(model, path, "engine", like=WALK)
    return path


def assert_unity_lists_it(path):
    import onnx

    proto = onnx.load(path)
    assert [(entry.domain, entry.version) for entry in proto.opset_import] == [("", 15)]
    assert {node.domain + node.op_type for node in proto.graph.node} <= set(UNITY.split())


def test_the_graph_of_a_rig_takes_any_rate_and_lost_joints(graph):
    assert_unity_lists_it(graph)
    run = load_exported(graph, "engine")
    assert_same(run(frames_of(walk(25))), streamed(walk(25)))
    given = frames_of(walk(), lead_ms=900)
    given["rotations"][-2:, 5] = given["root_positions"][-9:-5] = given["ages_ms"][:100] = np.nan
    for case in (given, rows(given, [-1])):
        assert_same(run(case), in_numpy(case))


def test_the_graph_of_keypoints_takes_nan_and_samples(model, tmp_path):
    clip = points_of(walk(30))
    export(model, tmp_path / "points.onnx", "engine", like=clip, sampling=True)
    assert_unity_lists_it(tmp_path / "points.onnx")
    run, given = load_exported(tmp_path / "points.onnx", "engine"), frames_of(clip)
    draws = [given | {"noise": noise} for noise in np.random.default_rng(0).normal(size=(2, 16)).astype("float32")]
    for draw in draws:
        assert_same(run(draw), in_numpy(draw, clip))
    assert np.abs(run(draws[0])["positions"] - run(draws[1])["positions"]).max() > 1e-4
    assert np.isnan(run(draws[0] | {"positions": given["positions"] * np.nan})["positions"]).all()


def test_the_web_example_gives_what_a_stream_gives(graph, tmp_path):
    find = ["node", "-p", "require.resolve('onnxruntime-web')"]
    examples = Path(__file__).parents[1] / "examples" / "web"
    if not shutil.which("node") or (found := subprocess.run(find, cwd=examples, capture_output=True)).returncode:
        pytest.skip("It needs Node, and onnxruntime-web in examples/web or on NODE_PATH.")
    modules = next(folder for folder in Path(found.stdout.decode().strip()).parents if folder.name == "node_modules")
    (tmp_path / "node_modules").symlink_to(modules)
    for script in examples.glob("*.mjs"):
        shutil.copy(script, tmp_path)
    given = frames_of(walk())
    frames = [
        {"time_ms": 1.8e12 - float(age), "rotations": pose.tolist(), "root_positions": root.tolist()}
        for age, pose, root in zip(given["ages_ms"], given["rotations"], given["root_positions"])
    ]
    (tmp_path / "frames.json").write_text(json.dumps(frames))
    command = ["node", "replay.mjs", graph, "frames.json", str(LEAD_MS)]
    printed = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)
    expected = streamed(walk())
    assert_same({name: np.reshape(printed[f"future_{name}"], v.shape) for name, v in expected.items()}, expected)
