"""The orders in which well-known trackers list their points, each with a tree, and how one is recognised."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from spl_tf.geometry import humans
from spl_tf.geometry.spanning import infer_parents
from spl_tf.rigs import bones

# A layout's bones may be this much longer in all than those of the tree found in the data. In a wrong order they cross
# the body, and are about twice as long.
_SLACK = 1.6
_MOST_DISTANCES = 2**23  # Between all pairs in all frames. Hundreds of points are judged by fewer frames.


@dataclasses.dataclass(frozen=True)
class Layout:
    """The names of a tracker's points, and each one's parent."""

    names: tuple[str, ...]
    parents: tuple[int, ...]


def _layout(text: str) -> Layout:
    """From words `name:parent`, in the tracker's order. The root has no parent."""
    names, _, parents = zip(*(word.partition(":") for word in text.split()))
    return Layout(names, tuple(names.index(parent) if parent else -1 for parent in parents))


_KINECT_LIMBS = """
    ShoulderLeft:{top} ElbowLeft:ShoulderLeft WristLeft:ElbowLeft HandLeft:WristLeft
    ShoulderRight:{top} ElbowRight:ShoulderRight WristRight:ElbowRight HandRight:WristRight
    HipLeft:{base} KneeLeft:HipLeft AnkleLeft:KneeLeft FootLeft:AnkleLeft
    HipRight:{base} KneeRight:HipRight AnkleRight:KneeRight FootRight:AnkleRight
"""
LAYOUTS = {
    "coco17": _layout("""
        nose:left_shoulder left_eye:nose right_eye:nose left_ear:left_eye right_ear:right_eye
        left_shoulder:left_hip right_shoulder:left_shoulder left_elbow:left_shoulder right_elbow:right_shoulder
        left_wrist:left_elbow right_wrist:right_elbow left_hip right_hip:left_hip
        left_knee:left_hip right_knee:right_hip left_ankle:left_knee right_ankle:right_knee
    """),
    "h36m17": _layout("""
        Hip RightHip:Hip RightKnee:RightHip RightAnkle:RightKnee LeftHip:Hip LeftKnee:LeftHip LeftAnkle:LeftKnee
        Spine:Hip Thorax:Spine Neck:Thorax Head:Neck LeftShoulder:Thorax LeftElbow:LeftShoulder LeftWrist:LeftElbow
        RightShoulder:Thorax RightElbow:RightShoulder RightWrist:RightElbow
    """),
    "kinect20": _layout(
        "HipCenter Spine:HipCenter ShoulderCenter:Spine Head:ShoulderCenter"
        + _KINECT_LIMBS.format(top="ShoulderCenter", base="HipCenter")
    ),
    "kinect25": _layout(
        "SpineBase SpineMid:SpineBase Neck:SpineShoulder Head:Neck"
        + _KINECT_LIMBS.format(top="SpineShoulder", base="SpineBase")
        + "SpineShoulder:SpineMid HandTipLeft:HandLeft ThumbLeft:HandLeft HandTipRight:HandRight ThumbRight:HandRight"
    ),
    "mediapipe33": _layout("""
        nose:left_shoulder left_eye_inner:nose left_eye:left_eye_inner left_eye_outer:left_eye
        right_eye_inner:nose right_eye:right_eye_inner right_eye_outer:right_eye
        left_ear:left_eye_outer right_ear:right_eye_outer mouth_left:nose mouth_right:nose
        left_shoulder:left_hip right_shoulder:left_shoulder left_elbow:left_shoulder right_elbow:right_shoulder
        left_wrist:left_elbow right_wrist:right_elbow left_pinky:left_wrist right_pinky:right_wrist
        left_index:left_wrist right_index:right_wrist left_thumb:left_wrist right_thumb:right_wrist
        left_hip right_hip:left_hip left_knee:left_hip right_knee:right_hip left_ankle:left_knee right_ankle:right_knee
        left_heel:left_ankle right_heel:right_ankle left_foot_index:left_ankle right_foot_index:right_ankle
    """),
    "openpose25": _layout("""
        Nose:Neck Neck:MidHip RShoulder:Neck RElbow:RShoulder RWrist:RElbow LShoulder:Neck LElbow:LShoulder
        LWrist:LElbow MidHip RHip:MidHip RKnee:RHip RAnkle:RKnee LHip:MidHip LKnee:LHip LAnkle:LKnee
        REye:Nose LEye:Nose REar:REye LEar:LEye LBigToe:LAnkle LSmallToe:LBigToe LHeel:LAnkle
        RBigToe:RAnkle RSmallToe:RBigToe RHeel:RAnkle
    """),
    "smpl22": Layout(humans.SMPL.names, humans.SMPL.parents),
    "smpl24": Layout((*humans.SMPL.names, "left_hand", "right_hand"), (*humans.SMPL.parents, 20, 21)),
}


def simplified(name: str) -> str:
    """A name without its case, its punctuation and a prefix such as "Subject:"."""
    return re.sub(r"[\W_]", "", name.rpartition(":")[2]).lower()


def parents_by_names(names: Sequence[str]) -> tuple[int, ...] | None:
    """The tree of the layout that has just these names, in any order, if there is one."""
    own = [simplified(name) for name in names]
    for layout in LAYOUTS.values():
        known = [simplified(name) for name in layout.names]
        if sorted(known) == sorted(own):
            above = (layout.parents[known.index(name)] for name in own)
            return tuple(own.index(known[parent]) if parent >= 0 else -1 for parent in above)
    return None


def parents_by_motion(points: np.ndarray) -> tuple[int, ...]:
    """The tree that the points `(frames, points, 3)` show by how they move."""
    some = bones.some_frames(points)
    return tuple(infer_parents(some[:: 1 + len(some) * some.shape[1] ** 2 // _MOST_DISTANCES]).tolist())


def layout_by_shape(points: np.ndarray) -> str | None:
    """The one layout with as many points as `(frames, points, 3)` whose bones the data bears out, if there is one."""
    candidates = {name: layout for name, layout in LAYOUTS.items() if len(layout.names) == points.shape[1]}
    if not candidates:
        return None
    longest = _SLACK * bones.bone_lengths(parents_by_motion(points), points).sum()
    fitting = [name for name, known in candidates.items() if bones.bone_lengths(known.parents, points).sum() <= longest]
    return fitting[0] if len(fitting) == 1 else None
