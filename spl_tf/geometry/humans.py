"""The Human3.6M and SMPL skeletons, in metres.

The Human3.6M offsets come with its exponential-map release (Ionescu et al. 2014; Jain et al. 2016). The SMPL ones are
the rest joints of the SMPL template (Loper et al. 2015).
"""

from spl_tf.geometry.skeleton import Mirror, Skeleton


def _skeleton(*joints: tuple[str, int, tuple[float, float, float]]) -> Skeleton:
    names, parents, offsets = zip(*joints)
    return Skeleton(names, parents, offsets)


def _mirror(skeleton: Skeleton, left: str, right: str) -> Mirror:
    swapped = [name.replace(left, right) if left in name else name.replace(right, left) for name in skeleton.names]
    return Mirror(tuple(map(skeleton.names.index, swapped)))


H36M = _skeleton(
    ("Hips", -1, (0.0, 0.0, 0.0)),
    ("RightUpLeg", 0, (-0.132949, 0.0, 0.0)),
    ("RightLeg", 1, (0.0, -0.442895, 0.0)),
    ("RightFoot", 2, (0.0, -0.454206, 0.0)),
    ("RightToeBase", 3, (0.0, 0.0, 0.162767)),
    ("RightToeEnd", 4, (0.0, 0.0, 0.074999)),
    ("LeftUpLeg", 0, (0.132949, 0.0, 0.0)),
    ("LeftLeg", 6, (0.0, -0.442894, 0.0)),
    ("LeftFoot", 7, (0.0, -0.454207, 0.0)),
    ("LeftToeBase", 8, (0.0, 0.0, 0.162767)),
    ("LeftToeEnd", 9, (0.0, 0.0, 0.075)),
    ("Spine", 0, (0.0, 0.0001, 0.0)),
    ("Spine1", 11, (0.0, 0.233383, 0.0)),
    ("Neck", 12, (0.0, 0.257078, 0.0)),
    ("Head", 13, (0.0, 0.121135, 0.0)),
    ("HeadEnd", 14, (0.0, 0.115002, 0.0)),
    ("LeftShoulder", 12, (0.0, 0.257078, 0.0)),
    ("LeftArm", 16, (0.0, 0.151034, 0.0)),
    ("LeftForeArm", 17, (0.0, 0.278883, 0.0)),
    ("LeftHand", 18, (0.0, 0.251733, 0.0)),
    ("LeftHandThumb", 19, (0.0, 0.0, 0.0)),
    ("LeftHandThumbEnd", 20, (0.0, 0.0, 0.1)),
    ("LeftWristEnd", 19, (0.0, 0.1, 0.0)),
    ("LeftWristEndSite", 22, (0.0, 0.0, 0.0)),
    ("RightShoulder", 12, (0.0, 0.257078, 0.0)),
    ("RightArm", 24, (0.0, 0.151031, 0.0)),
    ("RightForeArm", 25, (0.0, 0.278893, 0.0)),
    ("RightHand", 26, (0.0, 0.251729, 0.0)),
    ("RightHandThumb", 27, (0.0, 0.0, 0.0)),
    ("RightHandThumbEnd", 28, (0.0, 0.0, 0.1)),
    ("RightWristEnd", 27, (0.0, 0.1375, 0.0)),
    ("RightWristEndSite", 30, (0.0, 0.0, 0.0)),
)
SMPL = _skeleton(
    ("pelvis", -1, (0.0, 0.0, 0.0)),
    ("left_hip", 0, (0.071361, -0.089584, -0.008046)),
    ("right_hip", 0, (-0.069012, -0.08896, -0.004796)),
    ("spine1", 0, (-0.002508, 0.103257, -0.022185)),
    ("left_knee", 1, (0.030669, -0.364209, -0.006689)),
    ("right_knee", 2, (-0.036152, -0.37065, -0.009185)),
    ("spine2", 3, (0.003581, 0.127658, -0.001713)),
    ("left_ankle", 4, (-0.011554, -0.383348, -0.043502)),
    ("right_ankle", 5, (0.014029, -0.383638, -0.041892)),
    ("spine3", 6, (0.002027, 0.049072, 0.027867)),
    ("left_foot", 7, (0.023338, -0.054645, 0.11437)),
    ("right_foot", 8, (-0.022043, -0.04641, 0.1179)),
    ("neck", 9, (-0.001963, 0.208243, -0.049765)),
    ("left_collar", 9, (0.075298, 0.11778, -0.036875)),
    ("right_collar", 9, (-0.077033, 0.115606, -0.041811)),
    ("head", 12, (0.003517, 0.062322, 0.050205)),
    ("left_shoulder", 13, (0.085317, 0.031739, -0.007293)),
    ("right_shoulder", 14, (-0.089203, 0.032785, -0.009802)),
    ("left_elbow", 16, (0.251247, -0.011967, -0.027518)),
    ("right_elbow", 17, (-0.24599, -0.013152, -0.020162)),
    ("left_wrist", 18, (0.238019, 0.009007, 4.4e-05)),
    ("right_wrist", 19, (-0.245177, 0.008622, -0.003532)),
)
H36M_MIRROR = _mirror(H36M, "Left", "Right")
SMPL_MIRROR = _mirror(SMPL, "left", "right")
