import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.transform import Rotation

from spl_tf import geometry as g
from spl_tf import specs
from spl_tf.errors import SplError
from spl_tf.geometry import humans, interpolation

RANDOM = Rotation.random(200, random_state=0)
AXIS = np.array([2.0, -3.0, 6.0]) / 7
SINGULAR = np.array([AXIS * angle for angle in (0, 1e-20, 1e-8, 1e-4, np.pi - 1e-4, np.pi)] + [[0, np.pi / 2, 0]])
ROTVECS = np.concatenate([RANDOM.as_rotvec(), SINGULAR, 1.8 * RANDOM.as_rotvec()])
MATS = Rotation.from_rotvec(ROTVECS).as_matrix()

kinds = pytest.mark.parametrize(
    ("convert", "atol"), [(np.array, 1e-7), (lambda x: tf.constant(x, tf.float32), 1e-5)], ids=["numpy", "tensor"]
)


@kinds
def test_conversions_match_scipy(convert, atol):
    def matrices(rotation):
        np.testing.assert_allclose(rotation, MATS, atol=atol)

    matrices(g.rotvec_to_rotmat(convert(ROTVECS)))
    matrices(Rotation.from_quat(g.rotvec_to_quat(convert(ROTVECS))).as_matrix())
    matrices(Rotation.from_quat(g.rotmat_to_quat(convert(MATS))).as_matrix())
    matrices(Rotation.from_rotvec(np.array(g.rotmat_to_rotvec(convert(MATS)))).as_matrix())
    matrices(g.sixd_to_rotmat(3 * g.rotmat_to_sixd(convert(MATS))))
    np.testing.assert_allclose(g.rotation_angle(convert(MATS)), Rotation.from_matrix(MATS).magnitude(), atol=atol)


@kinds
@pytest.mark.parametrize("order", ["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"])
def test_euler_angles_match_scipy_and_survive_gimbal_lock(convert, atol, order):
    euler = RANDOM.as_euler(order)
    np.testing.assert_allclose(g.rotmat_to_euler(convert(RANDOM.as_matrix()), order), euler, atol=10 * atol)
    np.testing.assert_allclose(g.euler_to_rotmat(convert(euler), order), RANDOM.as_matrix(), atol=atol)
    locked = Rotation.from_euler(order, [[0.3, np.pi / 2, 0.5], [0.3, -np.pi / 2, 0.5]]).as_matrix()
    np.testing.assert_allclose(g.euler_to_rotmat(g.rotmat_to_euler(convert(locked), order), order), locked, atol=atol)


def test_quaternions_match_tensorflow_graphics():
    from tensorflow_graphics.geometry.transformation import quaternion

    a, b, points = RANDOM.as_quat(), RANDOM.as_quat()[::-1], RANDOM.as_rotvec()[::-1]
    np.testing.assert_allclose(g.quat_multiply(a, b), quaternion.multiply(a, b), atol=1e-12)
    np.testing.assert_allclose(g.quat_rotate(a, points), quaternion.rotate(points, a), atol=1e-12)


@kinds
def test_nearest_rotation_matches_svd_for_either_determinant(convert, atol):
    mats = np.random.default_rng(0).normal(size=(200, 3, 3))
    u, s, vt = np.linalg.svd(mats)
    sign = np.linalg.det(u @ vt)
    u[..., 2] *= sign[:, None]
    unique = s[:, 1] + sign * s[:, 2] > 0.05
    assert (sign[unique] < 0).any()
    np.testing.assert_allclose(np.array(g.nearest_rotation(convert(mats)))[unique], (u @ vt)[unique], atol=1e-4)
    np.testing.assert_allclose(g.nearest_rotation(convert(np.zeros((3, 3)))), np.eye(3), atol=atol)


@pytest.mark.parametrize(
    "function",
    [g.rotmat_to_rotvec, g.rotmat_to_euler, g.rotation_angle, g.nearest_rotation, g.rotmat_to_quat],
    ids=lambda function: function.__name__,
)
def test_gradients_are_finite_at_singular_poses(function):
    rotvec = tf.constant(SINGULAR, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(rotvec)
        value = function(g.rotvec_to_rotmat(g.canonical_rotvec(rotvec)))
    assert np.isfinite(value).all()
    assert np.isfinite(tape.gradient(value, rotvec)).all()


def test_round_trip_has_the_identity_as_its_jacobian_at_rest():
    rotvec = tf.zeros(3)
    with tf.GradientTape() as tape:
        tape.watch(rotvec)
        value = g.rotmat_to_rotvec(g.nearest_rotation(g.rotvec_to_rotmat(rotvec)))
    np.testing.assert_allclose(tape.jacobian(value, rotvec), np.eye(3), atol=1e-4)


@kinds
def test_unwrapping_is_continuous_and_ignores_which_vector_was_given(convert, atol):
    smooth = np.linspace(4.0, 2.0, 20)[:, None, None] * AXIS
    for given in (smooth, g.canonical_rotvec(smooth), smooth - 2 * np.pi * AXIS):
        np.testing.assert_allclose(g.unwrap_rotvec(convert(given)), smooth, atol=atol)
        np.testing.assert_allclose(
            g.continuous_quat(g.rotvec_to_quat(convert(given))), g.rotvec_to_quat(smooth), atol=atol
        )


@kinds
def test_forward_kinematics_matches_a_chain_of_scipy_rotations(convert, atol):
    parents, offsets = [2, 0, -1, 2], np.random.default_rng(0).normal(size=(4, 3))
    local = RANDOM[:4]
    turns, places = g.forward_kinematics(convert(local.as_matrix()[None]), parents, offsets)
    np.testing.assert_allclose(turns[0, 1], (local[2] * local[0] * local[1]).as_matrix(), atol=atol)
    expected = offsets[2] + local[2].apply(offsets[0]) + (local[2] * local[0]).apply(offsets[1])
    np.testing.assert_allclose(places[0, 1], expected, atol=atol)


def test_the_human36m_mirror_reflects_positions():
    skeleton, mirror = humans.H36M, humans.H36M_MIRROR
    pose = RANDOM.as_rotvec()[:32]
    plain, mirrored = (
        g.forward_kinematics(g.rotvec_to_rotmat(p), skeleton.parents, skeleton.offsets)[1]
        for p in (pose, mirror.rotations(pose))
    )
    joints = list(specs.H36M.modelled)
    np.testing.assert_allclose(mirrored[joints], mirror.points(plain[list(mirror.partners)])[joints], atol=1e-4)


@pytest.mark.parametrize(
    ("parents", "message"), [([-1, 2, 1], "cycle"), ([-1, 0, 7], r"parents\[2\]"), ([*range(-1, 400)], "nested")]
)
def test_bad_trees_are_named(parents, message):
    with pytest.raises(SplError, match=message):
        g.Skeleton(["joint"] * len(parents), parents, np.zeros((len(parents), 3)))


def test_a_wrong_shape_names_the_argument():
    with pytest.raises(SplError, match=r"`rotvec` must have shape \(..., 3\), but has \(2, 4\)"):
        g.rotvec_to_quat(np.zeros((2, 4)))


def test_slerp_between_equal_rotations_gives_that_rotation():
    rotations = np.random.default_rng(0).normal(size=(200, 3)).clip(-1.7, 1.7)
    found = interpolation.slerp(np.stack([rotations, rotations]), np.array([0.4]))
    np.testing.assert_allclose(found[0], rotations, atol=1e-7)
