"""Reads and writes npz files: SMPL parameters, 3D points, or rotations on any rig with its skeleton beside them."""

import dataclasses
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton, humans
from spl_tf.io import smpl
from spl_tf.io.bvh.channels import EULER_TRACK
from spl_tf.io.clip import check_fps, check_size, checked_array, checked_up
from spl_tf.io.gltf import CHANNEL_TRACK
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.motion import Motion
from spl_tf.io.numpy_files.archive import PICKLE_ADVICE, Archive
from spl_tf.io.numpy_files.npy import point_array, shows_a_body
from spl_tf.io.request import NoRate, Request
from spl_tf.io.smpl import Slot, SmplSource, first_key, frame_slot
from spl_tf.io.timed import timed_keypoints
from spl_tf.io.units import in_degrees

# AMASS's SMPL-X release says 120 Hz for all of these subsets. Users report that the true rates are as follows.
_DOUBTFUL_RATES = {"TotalCapture": "60", "TCDHands": "150", "TCD_handMocap": "150", "CMU": "60 or 120, by the take"}
_DOUBTFUL_FPS = 120

_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate", "fps", "frame_rate", "framerate", "FPS")
_POINT_KEYS = (
    *("positions", "positions_3d", "keypoints3d", "keypoints_3d", "joints3d", "joints_3d", "points3d", "points_3d"),
    *("joints", "joint_positions", "keypoints", "points", "landmarks", "markers", "reconstruction", "xyz"),
)
_NAME_KEYS = ("joint_names", "names", "keypoint_names", "marker_names", "labels")
_CONFIDENCE_KEYS = ("confidence", "confidences", "conf", "scores", "keypoint_scores", "visibility")
_TIME_KEYS = ("times", "timestamps", "timestamp", "time")
_RIG_KEYS = ("joint_names", "parents", "offsets", "unit")
_BY_JOINT_KEYS = ("translations", "translations_joints", "end_sites", "end_sites_joints")
_SHAPE_KEYS = {"gender", "betas", "num_betas", "surface_model_type", "latent_labels", "markers_latent"}
_SMPLX_PARTS = {
    "root_orient": slice(0, 3),
    "pose_body": slice(3, 66),
    "pose_jaw": slice(66, 69),
    "pose_eye": slice(69, 75),
    "pose_hand": slice(75, 165),
}


class NoMotion(SplError):
    """One of the files that AMASS keeps among its clips, which hold a body's shape and no motion."""


class RateInDoubt(NoRate):
    """A file of AMASS's SMPL-X release that may state a wrong rate."""


@dataclasses.dataclass(frozen=True)
class _PointSource:
    """The key under which points were saved."""

    key: str


def _stated_rate(archive: Archive) -> float | None:
    if (key := first_key(archive, _RATE_KEYS)) is None:
        return None
    fps = float(checked_array(archive[key].squeeze(), (), key))
    check_fps(fps, key)
    return fps


def _text(archive: Archive, key: str) -> str | None:
    array = archive.optional(key)
    return str(array) if array is not None and array.dtype.kind == "U" and not array.ndim else None


def _unused(archive: Archive, used: set[str | None], frames: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The other arrays: those with a row for each frame, frames first, and those that hold for the whole clip."""
    tracks, extras = {}, {}
    for key in archive:
        if key in used or key == "up" or (array := archive.optional(key)) is None:
            continue
        slot = frame_slot(array.shape, frames)
        if slot is None or key in _RATE_KEYS or (key in _SHAPE_KEYS and array.ndim == 1):
            extras[key] = array
        else:
            tracks[key] = array.reshape(frames, *slot.after)
    return tracks, extras


def doubtful_subset(path: Path) -> str | None:
    """The file's subset of AMASS, if it is one whose SMPL-X release misstates its rate."""
    return next((folder for folder in path.absolute().parts[-3:-1] if folder in _DOUBTFUL_RATES), None)


def doubt(subset: str) -> str:
    """What is wrong with the rate of such a subset."""
    return f"the SMPL-X release says {_DOUBTFUL_FPS} Hz, but the rate is reported to be {_DOUBTFUL_RATES[subset]}"


def _smpl_rate(archive: Archive, request: Request) -> float:
    """The file's rate, or the caller's if the file has none or one that is in doubt."""
    stated, subset = _stated_rate(archive), doubtful_subset(request.path)
    if subset and "mocap_frame_rate" in archive and stated and round(stated) == _DOUBTFUL_FPS:
        return request.rate(None, doubt(subset), RateInDoubt)
    return request.rate(stated, "the file states no frame rate: key `mocap_framerate` is missing, as is `fps`")


def _read_smpl(archive: Archive, request: Request) -> Motion:
    fps = _smpl_rate(archive, request)
    motion = Motion(**smpl.motion_fields(archive, fps, request.note))
    assert isinstance(motion.source, SmplSource)
    key, slot = next(iter(motion.source.slots.items()))
    frames = archive[key].size // np.prod(slot.after, dtype=int)
    tracks, extras = _unused(archive, {*motion.source.slots}, frames)
    batched = frozenset(name for name, track in tracks.items() if archive[name].ndim > track.ndim)
    tracks = {name: track[: len(motion)] for name, track in tracks.items()}
    source = dataclasses.replace(motion.source, batched=batched)
    return motion.replace(tracks={**tracks, **motion.tracks}, extras=extras, source=source)


def _read_rig(archive: Archive, request: Request) -> Motion:
    parents = archive.indices("parents")
    offsets = checked_array(archive["offsets"], (len(parents), 3), "offsets")
    skeleton = Skeleton(archive.names("joint_names", len(parents)), parents, offsets, _text(archive, "unit") or "")
    poses, body = archive["poses"], 3 * len(skeleton)
    frames = len(poses) if poses.ndim else 0
    check_size(frames, len(skeleton))
    columns = poses.size // frames
    if poses.shape[2:] not in ((), (3,)) or columns < body or columns % 3:
        raise SplError(f"key `poses` must be rotation vectors of shape (frames, {body} or more), but is {poses.shape}.")
    poses = checked_array(poses.reshape(frames, columns), (frames, columns), "poses")
    if _text(archive, "pose_form") != "radians" and in_degrees(poses.reshape(frames, -1, 3)):
        poses = np.radians(poses)

    def by_joint(key: str, *shape: int) -> list[tuple[int, np.ndarray]]:
        if f"{key}_joints" not in archive:
            return []
        joints = archive.indices(f"{key}_joints")
        return list(zip(joints, checked_array(archive[key], (len(joints), *shape), key)))

    tracks, extras = _unused(archive, {"poses", "trans", "pose_form", *_RIG_KEYS, *_BY_JOINT_KEYS}, frames)
    return Motion(
        skeleton,
        poses[:, :body].reshape(frames, -1, 3),
        checked_array(archive["trans"], (frames, 3), "trans"),
        request.rate(_stated_rate(archive)),
        translations=dict(by_joint("translations", frames, 3)),
        end_sites=tuple((joint, tuple(offset.tolist())) for joint, offset in by_joint("end_sites", 3)),
        tracks={**tracks, smpl.OTHER_POSES: poses[:, body:]},
        extras=extras,
    )


def _read_points(archive: Archive, request: Request, key: str) -> Keypoints:
    points = point_array(archive[key], f"key `{key}`")
    frames, count = points.shape[:2]
    named, sure, timed = (first_key(archive, keys) for keys in (_NAME_KEYS, _CONFIDENCE_KEYS, _TIME_KEYS))
    named, sure, timed = (name if archive.optional(name) is not None else None for name in (named, sure, timed))
    if sure is not None and archive[sure].size != frames * count:
        sure = None
    if timed is not None and (archive[timed].size != frames or archive[timed].dtype.kind not in "fiu"):
        timed = None
    moved = first_key(archive, smpl.TRANSLATION_KEYS)
    if moved is not None and archive[moved].size == frames * 3 and points.shape[2] == 3 and not points[:, 0].any():
        points = points + checked_array(archive[moved].reshape(frames, 1, 3), (frames, 1, 3), moved, gaps=True)
    else:
        moved = None
    tracks, extras = _unused(archive, {key, named, sure, timed, moved, "parents", "unit"}, frames)
    return timed_keypoints(
        points,
        request,
        fps=_stated_rate(archive),
        times=None if timed is None else archive[timed].ravel().astype(np.float64),
        names=None if named is None else archive.names(named, count),
        parents=archive.indices("parents") if "parents" in archive else None,
        confidence=None if sure is None else archive[sure].reshape(frames, count),
        unit=_text(archive, "unit") or "",
        tracks=tracks,
        extras=extras,
        source=_PointSource("positions" if key in smpl.WHOLE_KEYS else key),
    )


def _poses_are_points(poses: np.ndarray) -> bool:
    if poses.dtype.kind != "f" or poses.ndim < 2 or poses.shape[2:] not in ((), (3,)):
        return False
    return poses.size > 0 and poses[0].size % 3 == 0 and shows_a_body(poses.reshape(len(poses), -1, 3))


def _read(archive: Archive, request: Request) -> Motion | Keypoints:
    if "poses" in archive and "offsets" in archive and "parents" in archive:
        return _read_rig(archive, request)
    key = first_key(archive, smpl.WHOLE_KEYS + smpl.BODY_KEYS)
    if key is not None:
        if key in smpl.WHOLE_KEYS and _poses_are_points(archive[key]):
            return _read_points(archive, request, key)
        return _read_smpl(archive, request)
    if _is_shape_file(archive, request.path):
        raise NoMotion("there is no key `poses`: the file holds a body's shape, and no motion.")
    if (key := first_key(archive, _POINT_KEYS)) is not None:
        return _read_points(archive, request, key)
    candidates = [key for key in archive if (array := archive.optional(key)) is not None and array.ndim >= 3]
    if len(candidates) == 1:
        return _read_points(archive, request, candidates[0])
    found = ", ".join(f"`{key}`" for key in list(archive)[:20]) or "none"
    pickled = any(archive.optional(key) is None for key in archive)
    raise SplError(
        f"no key holds motion. Expected `poses`, or `global_orient` and `body_pose`, or `positions`; found {found}."
        + f" Some of these are pickled. {PICKLE_ADVICE}" * pickled
    )


def _is_shape_file(archive: Archive, path: Path) -> bool:
    has_its_name = path.stem == "shape" or path.stem.endswith("_stagei")
    return "betas" in archive and (has_its_name or set(archive) <= _SHAPE_KEYS)


def read_npz(request: Request) -> Motion | Keypoints:
    """Reads an npz file. Errors name the key, and `read_motion` adds the file."""
    try:
        zipped = zipfile.ZipFile(request.path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise SplError(f"this is not an npz archive. It may be cut short, or a pickle. {PICKLE_ADVICE}") from None
    with zipped:
        archive = Archive(zipped)
        clip = _read(archive, request)
        up = checked_up(_text(archive, "up"))
    return clip if up is None else clip.replace(up=up)


def _motion_arrays(motion: Motion) -> dict[str, Any]:
    frames, skeleton = len(motion), motion.skeleton
    others = motion.tracks.get(smpl.OTHER_POSES, np.empty((frames, 0)))
    rotations = np.hstack([motion.rotations, others.reshape(frames, others.shape[1] // 3, 3)])
    poses = rotations.reshape(frames, -1)
    if skeleton == humans.SMPL and not (motion.translations or motion.end_sites):
        as_amass = SmplSource({"poses": Slot((), poses.shape[1:]), "trans": Slot((), (3,))})
        source = motion.source if isinstance(motion.source, SmplSource) else as_amass
        arrays: dict[str, Any] = {key: motion.tracks[key][None] for key in source.batched & set(motion.tracks)}
        saved = smpl.saved_arrays(source, rotations, motion.root_positions)
        if np.shape(saved.get("poses", ())) == (frames, 165):
            arrays.update({key: poses[:, columns] for key, columns in _SMPLX_PARTS.items()})
        return {**arrays, **saved}
    arrays = dict(zip(_RIG_KEYS, (skeleton.names, skeleton.parents, skeleton.offsets, skeleton.unit)))
    arrays.update(poses=poses, trans=motion.root_positions, pose_form="radians")
    for key, pairs in {"translations": list(motion.translations.items()), "end_sites": motion.end_sites}.items():
        if pairs:
            arrays[f"{key}_joints"], arrays[key] = zip(*pairs)
    return arrays


def _rate_keys(extras: Mapping[str, Any], default: str) -> list[str]:
    return [key for key in _RATE_KEYS if key in extras] or [default]


def write_npz(path: Path, clip: Motion | Keypoints) -> None:
    """Writes an npz file, under the keys and in the form that the clip was read from."""
    arrays: dict[str, Any] = {**clip.extras, **clip.tracks}
    for private in (EULER_TRACK, smpl.OTHER_POSES, *(key for key in arrays if key.startswith(CHANNEL_TRACK))):
        arrays.pop(private, None)
    if isinstance(clip, Keypoints):
        key = clip.source.key if isinstance(clip.source, _PointSource) else "positions"
        arrays = {name: array for name, array in arrays.items() if name not in smpl.WHOLE_KEYS + smpl.BODY_KEYS}
        arrays.update({key: clip.points}, joint_names=clip.names, parents=clip.parents, unit=clip.unit)
    else:
        arrays.update(_motion_arrays(clip))
    arrays.update(dict.fromkeys(_rate_keys(clip.extras, "mocap_framerate" if "poses" in arrays else "fps"), clip.fps))
    if "mocap_time_length" in arrays:
        arrays["mocap_time_length"] = len(clip) / clip.fps
    if clip.up is not None:
        arrays["up"] = clip.up
    # `np.savez` would take a key named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
