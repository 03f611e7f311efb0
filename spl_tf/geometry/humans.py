"""The Human3.6M and SMPL skeletons, in metres.

The Human3.6M offsets come with its exponential-map release (Ionescu et al. 2014; Jain et al. 2016). The SMPL ones are
the rest joints of the SMPL template (Loper et al. 2015).
"""

import numpy as np

from spl_tf.geometry.arrays import normalize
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
# The larger body on which Mao et al. 2020, and those who compare with them, measure positions.
SMPL_MPJPE = Skeleton(
    SMPL.names,
    SMPL.parents,
    [
        (0.0, 0.0, 0.0),
        (0.072556, -0.090371, -0.004951),
        (-0.070992, -0.089911, -0.004264),
        (-0.002926, 0.108151, -0.027961),
        (0.038101, -0.388564, -0.002216),
        (-0.042771, -0.394003, -0.007266),
        (0.00651, 0.139105, 0.002848),
        (-0.012261, -0.408934, -0.043409),
        (0.014171, -0.408168, -0.042473),
        (0.001746, 0.056049, 0.024973),
        (0.032858, -0.058479, 0.120683),
        (-0.029613, -0.049732, 0.125209),
        (-0.002854, 0.221754, -0.037746),
        (0.080999, 0.125423, -0.034275),
        (-0.083124, 0.120548, -0.040255),
        (0.005723, 0.071903, 0.056555),
        (0.092904, 0.03378, -0.009508),
        (-0.096098, 0.034604, -0.009653),
        (0.267847, -0.015323, -0.028385),
        (-0.258664, -0.015254, -0.023115),
        (0.258124, 0.011487, -0.000421),
        (-0.261136, 0.00917, -0.004291),
    ],
)
H36M_MIRROR = _mirror(H36M, "Left", "Right")
SMPL_MIRROR = _mirror(SMPL, "left", "right")
H36M_17 = (0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27)  # The joints that pose estimators give.

# The lengths in mm of the bones that differ by subject, from the measurements in Human3.6M's metadata.
_H36M_BONES = ((1, 6), (2, 7), (3, 8), (4, 9), (12,), (13, 16, 24), (14,), (17, 25), (18, 26), (19, 27))
_H36M_LENGTHS = {
    "S1": (132.95, 442.89, 454.21, 162.77, 233.38, 257.08, 121.14, 151.03, 278.88, 251.73),
    "S5": (119.31, 428.29, 442.44, 146.75, 224.22, 254.06, 117.12, 143.1, 264.58, 248.62),
    "S6": (142.61, 486.57, 461.49, 163.98, 262.12, 260.01, 119.4, 149.38, 301.01, 257.92),
    "S7": (135.88, 448.62, 438.01, 161.66, 226.15, 255.41, 107.15, 139.72, 275.56, 247.3),
    "S8": (146.54, 452.15, 438.63, 163.05, 261.12, 251.02, 120.46, 169.32, 289.91, 244.18),
    "S9": (124.08, 472.19, 468.62, 156.34, 256.19, 250.36, 120.55, 183.29, 296.32, 249.01),
    "S11": (138.18, 461.94, 460.22, 163.88, 254.28, 249.95, 111.08, 166.33, 283.17, 248.31),
}


def h36m_offsets(subject: str) -> np.ndarray:
    """The offsets `(32, 3)` of a subject such as "S9". `H36M` has those of S1."""
    offsets = np.array(H36M.offsets)
    for joints, length in zip(map(list, _H36M_BONES), _H36M_LENGTHS[subject]):
        offsets[joints] = normalize(offsets[joints]) * length / 1000
    return offsets
