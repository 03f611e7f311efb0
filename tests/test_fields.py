import numpy as np
import pytest
import toys

from spl_tf import Spec, SplError, fields, specs
from spl_tf import geometry as g


def positions(rotations):
    return g.forward_kinematics(g.rotvec_to_rotmat(rotations), toys.SKELETON.parents, toys.SKELETON.offsets)[1]


def test_mirrored_positions_are_those_of_the_mirrored_rotations():
    rotations = toys.swings(2, 3)
    seen = np.broadcast_to([True, False, True, True, True], (2, 3, 5))
    window = {"rotations": rotations, "positions": positions(rotations), "seen": seen, "action": np.arange(2)}
    mirrored = fields.mirrored(window, toys.MIRROR)
    np.testing.assert_allclose(mirrored["positions"], positions(mirrored["rotations"]), atol=1e-6)
    assert mirrored["seen"][0, 0].tolist() == [True, True, False, True, True]
    assert mirrored["action"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ({"rotations": np.zeros((2, 3, 5, 3))}, "needs 'positions'"),
        ({"positions": np.zeros((2, 3, 5, 3)), "colour": np.zeros(2)}, "colour"),
        ({"positions": np.zeros((2, 3, 5, 3)), "seen": np.zeros((2, 4, 5))}, r"seen must have shape \(batch, 3, 5\)"),
    ],
)
def test_a_window_that_does_not_fit_is_named(window, message):
    with pytest.raises(SplError, match=message):
        fields.check(window, "positions", None, 5, "seed")


def test_a_spec_keeps_its_pose():
    spec = toys.SPEC.replace(pose="positions")
    assert Spec.from_dict(spec.to_dict()) == spec
    with pytest.raises(SplError, match="`pose` must be rotations or positions"):
        spec.replace(pose="seen")


def test_a_root_that_a_user_excludes_from_smpl_is_held_but_not_that_of_the_published_specs():
    assert specs.AMASS.replace(modelled=range(1, 22), fps=30, seed_frames=60).holds_root
    assert not any(spec.holds_root for spec in (specs.AMASS, specs.AMASS_MPJPE, specs.H36M))
