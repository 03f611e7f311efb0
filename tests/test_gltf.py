import base64
import itertools
import json
import struct

import fuzzing
import numpy as np
import pytest
import rigs
from hypothesis import given
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from spl_tf import SplError, read_motion, write_motion

TIMES = np.arange(11) / 20
HIPS = np.outer(TIMES, [100, 0, 0]) + np.array([0, 0, 90])
BEND = Slerp([0, 0.5], Rotation.from_euler("x", [[0], [120]], degrees=True))
STAND = Rotation.from_euler("x", -90, degrees=True)


def character():
    """A leg in cm and z up under a scaled armature, with a mesh and a blink. Returns the JSON and its buffer."""
    arrays = [TIMES[:, None], HIPS, BEND.times[:, None], BEND(BEND.times).as_quat(), TIMES[:, None]]
    matrix = np.eye(4)
    matrix[2, 3] = -10
    starts = np.cumsum([0, *(4 * array.size for array in arrays)]).tolist()
    targets = [(1, "translation"), (3, "rotation"), (5, "weights")]
    content = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [
            {"name": "Armature", "rotation": STAND.as_quat().tolist(), "scale": [0.01] * 3, "children": [1, 5]},
            {"name": "hips", "children": [2]},
            {"name": "helper", "translation": [5, 0, 0], "children": [3]},
            {"name": "knee", "translation": [0, 0, -40], "children": [4]},
            {"name": "foot", "matrix": matrix.T.ravel().tolist()},
            {"name": "body", "mesh": 0, "skin": 0},
        ],
        "skins": [{"joints": [4, 3, 1]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 1}}], "extras": {"artist": "Ann"}}],
        "images": [{"uri": "skin%201.png"}, {"uri": "../outside.png"}],
        "buffers": [{"uri": "leg.bin", "byteLength": starts[-1]}],
        "bufferViews": [{"buffer": 0, "byteOffset": a, "byteLength": b - a} for a, b in itertools.pairwise(starts)],
        "accessors": [
            {
                "bufferView": k,
                "componentType": 5126,
                "count": len(a),
                "type": f"VEC{a.shape[1]}".replace("VEC1", "SCALAR"),
            }
            for k, a in enumerate(arrays)
        ],
        "animations": [
            {
                "name": "kick",
                "samplers": [{"input": 0, "output": 1}, {"input": 2, "output": 3}, {"input": 0, "output": 4}],
                "channels": [{"sampler": k, "target": {"node": n, "path": p}} for k, (n, p) in enumerate(targets)],
            }
        ],
    }
    return content, b"".join(array.astype("<f4").tobytes() for array in arrays)


def saved(folder, content, data):
    (folder / "leg.bin").write_bytes(data)
    (folder / "leg.gltf").write_text(json.dumps(content))
    return folder / "leg.gltf"


def true_positions():
    knee = HIPS + np.array([5, 0, -40])
    points = np.stack([HIPS, knee, knee + BEND(TIMES).apply([0, 0, -10])], axis=1)
    return STAND.apply(points.reshape(-1, 3)).reshape(points.shape) / 100


def test_scales_helpers_matrices_and_sparse_keys_are_all_applied(tmp_path):
    motion = read_motion(saved(tmp_path, *character()))
    assert (motion.names, motion.fps, motion.up, motion.translations) == (("hips", "knee", "foot"), 20, "y", {})
    np.testing.assert_allclose(motion.positions(), true_positions(), atol=1e-6)


@pytest.mark.parametrize("ending", [".glb", ".gltf"])
def test_new_motion_plays_on_the_same_character(tmp_path, ending):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/skin 1.png").write_bytes(b"skin")
    (tmp_path / "outside.png").write_bytes(b"private")
    content, data = character()
    held = read_motion(saved(tmp_path / "in", content, data)).at(np.full(4, 10), 20)
    future = held.replace(rotations=held.rotations + 0.3, root_positions=held.root_positions + 1)
    for _ in range(2):  # Writing leaves the clip's scene as it was.
        write_motion(tmp_path / f"out{ending}", future)
    again = read_motion(tmp_path / f"out{ending}")
    np.testing.assert_allclose(again.positions(), future.positions(), atol=1e-6)

    raw = (tmp_path / f"out{ending}").read_bytes()
    written = json.loads(raw[20 : 20 + struct.unpack_from("<I", raw, 12)[0]] if ending == ".glb" else raw)
    assert all(written[key] == content[key] for key in ("meshes", "skins", "scenes"))
    assert written["nodes"][:4] == content["nodes"][:4] and "matrix" not in written["nodes"][4]
    assert [image["uri"] for image in written["images"]] == ["data:image/png;base64,c2tpbg==", "../outside.png"]
    assert again.source.document.buffers[0].startswith(data)
    assert again.source.channels[0] == ({"node": 5, "path": "weights"}, 1)
    np.testing.assert_array_equal(next(iter(again.tracks.values())), np.full((4, 1), 0.5))


def test_a_motion_from_another_format_gets_a_new_skeleton(tmp_path):
    motion = read_motion(rigs.take(rigs.ODD).write(tmp_path / "in.bvh"))
    write_motion(tmp_path / "out.glb", motion)
    again = read_motion(tmp_path / "out.glb")
    assert again.names == motion.names and again.fps == pytest.approx(motion.fps, rel=1e-4)
    np.testing.assert_allclose(again.positions(), motion.positions(), atol=1e-3)
    with pytest.raises(SplError, match="VRM's bone map"):
        write_motion(tmp_path / "out.vrma", motion)


def test_vrms_bone_map_chooses_and_names_the_joints(tmp_path):
    content, data = character()
    bones = {"hips": {"node": 1}, "leftFoot": {"node": 4}}
    content["extensions"] = {"VRMC_vrm_animation": {"humanoid": {"humanBones": bones}}}
    write_motion(tmp_path / "out.vrma", read_motion(saved(tmp_path, content, data)))
    motion = read_motion(tmp_path / "out.vrma")
    assert motion.names == ("hips", "leftFoot")
    np.testing.assert_allclose(motion.positions(), true_positions()[:, [0, 2]], atol=1e-6)


def test_step_and_cubic_keys_at_a_rate_of_ones_choice(tmp_path):
    content, data = character()
    move, bend, _ = content["animations"][0]["samplers"]
    move.update(input=2, interpolation="CUBICSPLINE")
    bend.update(interpolation="STEP")
    content["accessors"][1]["count"] = 6
    motion = read_motion(saved(tmp_path, content, data), fps=40)
    curve = CubicHermiteSpline([0, 0.5], HIPS[[1, 4]], HIPS[[2, 3]])(np.arange(21) / 40)
    np.testing.assert_allclose(motion.root_positions, STAND.apply(curve) / 100, atol=1e-6)
    np.testing.assert_allclose(np.degrees(motion.rotations[:, 1, 0]), [0] * 20 + [120], atol=1e-4)


def test_one_of_several_animations_is_chosen_by_name_or_number(tmp_path):
    content, data = character()
    (kick,) = content["animations"]
    content["animations"].append({**kick, "name": "glide", "channels": kick["channels"][:1]})
    path = saved(tmp_path, content, data)
    for wanted in (None, "run"):
        with pytest.raises(SplError, match=r"--animation.* 0 \(kick\), 1 \(glide\)"):
            read_motion(path, animation=wanted)
    bends = [read_motion(path, animation=wanted).rotations[-1, 1, 0] for wanted in ("kick", 0, "glide", "1")]
    np.testing.assert_allclose(np.degrees(bends), [120, 120, 0, 0], atol=1e-4)


@pytest.mark.parametrize(
    "uri", ["../leg.bin", "%2e%2e/leg.bin", "{}/leg.bin", "file://{}/leg.bin", "link.bin", "no.bin"]
)
def test_a_buffer_outside_the_folder_is_never_read(tmp_path, uri):
    content, data = character()
    (tmp_path / "in").mkdir()
    (tmp_path / "leg.bin").write_bytes(data)
    (tmp_path / "in/link.bin").symlink_to(tmp_path / "leg.bin")
    content["buffers"][0]["uri"] = uri.format(tmp_path)
    with pytest.raises(SplError, match="not a file in its folder"):
        read_motion(saved(tmp_path / "in", content, data))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda c: c.pop("animations"), "no animation"),
        (lambda c: c["nodes"][4].update(children=[0]), "cycle"),
        (lambda c: c["accessors"][1].update(count=10**12), "the limit is"),
        (lambda c: c["accessors"][1].update(count=12), "past the end"),
        (lambda c: c["bufferViews"][1].update(extensions={"EXT_meshopt_compression": {}}), "meshopt"),
        (lambda c: c["asset"].update(version="1.0"), "expected 2.0"),
        (lambda c: c.pop("accessors"), "not valid glTF"),
    ],
)
def test_a_fault_is_named(tmp_path, damage, message):
    content, data = character()
    damage(content)
    with pytest.raises(SplError, match=message):
        read_motion(saved(tmp_path, content, data))


@pytest.mark.parametrize("name", ["fuzzed.gltf", "fuzzed.glb"])
@fuzzing.SETTINGS
@given(edits=fuzzing.EDITS)
def test_a_damaged_file_gives_a_motion_that_can_be_written_or_our_error(tmp_path_factory, name, edits):
    content, data = character()
    content["buffers"][0]["uri"] = f"data:;base64,{base64.b64encode(data).decode()}"
    raw, path = json.dumps(content).encode(), tmp_path_factory.getbasetemp() / name
    if name.endswith(".glb"):
        raw = struct.pack("<4s3I4s", b"glTF", 2, 20 + len(raw), len(raw), b"JSON") + raw
    if (motion := fuzzing.read_damaged(path, raw, edits)) is not None:
        try:
            write_motion(path, motion)
        except SplError as error:
            assert "not valid glTF" in str(error)
