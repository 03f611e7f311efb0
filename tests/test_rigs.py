import json
import os
from pathlib import Path

import numpy as np
import pytest

from spl_tf import Motion, Skeleton, SplError, read_motion, rigs
from spl_tf.geometry import humans
from spl_tf.geometry.spanning import infer_parents

# SMPL's bones under other names, so that its rest pose counts as a BVH file's does.
PERSON = Skeleton([f"Bone{name.title()}" for name in humans.SMPL.names], humans.SMPL.parents, humans.SMPL.offsets)
AXES = ["x", "y", "z", "-x", "-y", "-z"]


def stride(skeleton=PERSON, arms=-1.3, frames=4):
    """100 ms of a step along z, with y up and the floor at 0. Positive `arms` raises them."""
    rotations, seconds = np.zeros((frames, 22, 3)), np.arange(frames) / 30
    rotations[:, [1, 2], 0] = (1.2 * seconds - 0.2)[:, None] * [1, -1]
    rotations[:, [16, 17], 2] = [arms, -arms]
    return Motion(skeleton, rotations, [0, 0.89, 2] + seconds[:, None] * [0, 0, 1], 30)


def hung(skeleton, offset=(0, 0, 0)):
    """The same rig below one more joint."""
    parents = [-1, *(parent + 1 for parent in skeleton.parents)]
    return Skeleton(["Top", *skeleton.names], parents, [(0, 0, 0), offset, *skeleton.offsets[1:]])


@pytest.mark.parametrize("up", AXES)
def test_upright_is_a_rotation_that_takes_the_axis_to_z(up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    np.testing.assert_array_equal(rigs.upright(up) @ axis, [0, 0, 1])
    assert np.linalg.det(rigs.upright(up)) == pytest.approx(1)


@pytest.mark.parametrize("up", AXES)
def test_a_standing_person_shows_which_way_is_up_in_any_unit(up):
    points = stride().positions() @ rigs.upright("y").T @ rigs.upright(up)
    assert rigs.find_up(PERSON.parents, points) == rigs.find_up(PERSON.parents, 1000 * points) == up


@pytest.mark.parametrize("up", ["y", "z", "-y"])
def test_bare_points_with_gaps_and_no_floor_do_too(up):
    random = np.random.default_rng(0)
    points = np.add(stride().positions(), [3, -5, 1]) @ rigs.upright("y").T @ rigs.upright(up)
    points = points[:, random.permutation(22)]
    points[random.random((4, 22)) < 0.2] = points[:, 7] = np.nan
    assert rigs.find_up(infer_parents(points).tolist(), points) == up


def test_raised_arms_do_not_turn_a_person_over():
    assert rigs.find_up(PERSON.parents, stride(arms=1.4).positions()) == "y"


def test_the_rest_pose_settles_it_for_someone_who_lies_but_smpls_does_not():
    lying = stride().at(np.zeros(4), 30)
    lying.rotations[:, 0], lying.root_positions[:] = [0, 0, np.pi / 2], [0, 0.15, 0]
    assert rigs.find_up(PERSON.parents, lying.positions(), rest=PERSON) == "y"
    amass = stride(humans.SMPL).positions() @ rigs.upright("y").T
    assert rigs.find_up(PERSON.parents, amass, rest=humans.SMPL) == "z"


def test_points_that_say_nothing_get_the_commonest_answer():
    for points in (np.full((3, 22, 3), np.nan), np.zeros((1, 22, 3))):
        assert (rigs.find_root(PERSON.parents, points), rigs.find_up(PERSON.parents, points)) == (0, "y")
    assert rigs.find_up([-1], np.ones((2, 1, 3))) == "y"


@pytest.mark.parametrize("top", ["still", "follows on the floor", "slides while the body holds still"])
def test_the_root_is_the_hips_whatever_a_joint_above_them_does(top):
    body = stride().positions()
    if top.startswith("slides"):
        body = body[:1] + np.arange(4)[:, None, None] * [0.02, 0, 0]
    above = np.zeros((4, 1, 3)) if top == "still" else body[:, :1] * [1, 0, 1]
    assert rigs.find_root(hung(PERSON).parents, np.concatenate([above, body], axis=1)) == 1
    assert rigs.find_root(PERSON.parents, body) == 0


def test_a_bodys_size_does_not_depend_on_its_pose_or_on_a_joint_above_it():
    size = rigs.body_size(PERSON.parents, rigs.rest_points(PERSON), 0)
    points = np.concatenate([np.zeros((4, 1, 3)), stride().positions()], axis=1)
    assert rigs.body_size(hung(PERSON).parents, points, 1) == pytest.approx(size)
    assert 1.8 < size < 2.2


def test_the_mirror_is_found_without_names():
    poses = np.random.default_rng(0).normal(0, 0.2, (50, 22, 3))
    nameless = Skeleton(["joint"] * 22, PERSON.parents, PERSON.offsets)
    assert rigs.find_mirror(nameless, 0, "y", poses) == humans.SMPL_MIRROR


def test_matching_forgives_case_a_prefix_a_unit_and_the_order():
    order = [0, *range(21, 0, -1)]
    offered = Skeleton(
        [f"mixamorig1:{PERSON.names[joint].upper()}" for joint in order],
        [-1, *(order.index(PERSON.parents[joint]) for joint in order[1:])],
        100 * np.array(PERSON.offsets)[order],
    )
    joints, scale = rigs.match_rig(PERSON, 0, offered)
    assert (joints, scale) == (order, pytest.approx(100))
    with pytest.raises(SplError, match="other axes"):
        rigs.match_rig(PERSON, 0, Skeleton(PERSON.names, PERSON.parents, np.roll(PERSON.offsets, 1, axis=1)))


def test_a_tenth_of_a_second_of_real_files_gives_their_hips_and_up_axis():
    if "SPL_TF_USER_FILES" not in os.environ:
        pytest.skip("Set SPL_TF_USER_FILES to run this.")
    folder = Path(os.environ["SPL_TF_USER_FILES"])
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    ups = {folder / name: expected[name]["up"] for name in ("camera_y_down.npz", "aistpp_as_amass_y_up.npz")}
    for path, up in (ups | dict.fromkeys(folder.glob("top_joint_slides/*.bvh"), "y")).items():
        motion = read_motion(path)
        rig, points = motion.skeleton, motion[-round(0.1 * motion.fps) :].positions()
        assert rig.names[rigs.find_root(rig.parents, points)] in ("Hips", "pelvis")
        assert rigs.find_up(rig.parents, points, rest=rig) == up


def test_keypoints_match_by_name_whichever_way_they_face():
    turned = Skeleton([name.lower() for name in PERSON.names], PERSON.parents, 1000 * np.roll(PERSON.offsets, 1, 1))
    assert rigs.match_points(PERSON, turned) == (list(range(22)), pytest.approx(1000))
    with pytest.raises(SplError, match="lacks Top"):
        rigs.match_points(hung(PERSON), turned)
