"""SMPL parameters under the keys and in the shapes that AMASS and trackers use, to a `Motion`'s fields and back."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spl_tf import rigs
from spl_tf.errors import SplError, choose
from spl_tf.geometry import humans
from spl_tf.geometry.interpolation import lerp, lerp_rotvecs
from spl_tf.geometry.skeleton import METRES
from spl_tf.io import units
from spl_tf.io.clip import check_size, checked_array
from spl_tf.io.rotation_forms import FORMS, recognise

WHOLE_KEYS = ("poses", "pose", "smpl_poses", "pose_aa", "full_pose", "fullpose")
BODY_KEYS = ("body_pose", "pose_body", "poses_body")
ROOT_KEYS = ("global_orient", "root_orient", "global_orientation", "poses_root", "Rh")
TRANSLATION_KEYS = ("trans", "transl", "translation", "smpl_trans", "root_trans", "Th")
OTHER_POSES = "other_poses"  # In `Motion.tracks`: the rotation vectors after the body's, `(frames, numbers)`.

_JOINTS = len(humans.SMPL)
_ROOTLESS_COUNTS = (21, 23, 51)
_JUDGED_FRAMES = 256
_LONGEST_GAP_SECONDS = 1.0
# Where each body model's pelvis is at rest. AMASS's `trans` moves the model's origin, and the pelvis keeps this offset.
_SMPL_PELVIS = (-0.0018, -0.2233, 0.0282)
_SMPLX_PELVIS = (0.0031, -0.3514, 0.0120)
_SMPLX_JOINTS = 55


@dataclasses.dataclass(frozen=True)
class Slot:
    """How one array was saved: its axes before and after the frames', and the key of `FORMS` for rotations."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    form: str = "radians"

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """Gives values with frames first the saved shape."""
        return values.reshape(*self.before, len(values), *self.after)


@dataclasses.dataclass(frozen=True)
class SmplSource:
    """How a clip's parameters were saved.

    Attributes:
        slots: The keys that hold rotations or the translation.
        scale: Metres in one unit of the translation.
        pelvis: The pelvis's position less the translation.
        up: The up axis that the whole clip shows. A forecast alone may be too short to show it.
        batched: The other keys with a row for each frame that had a batch axis before it.
    """

    slots: dict[str, Slot]
    scale: float = 1.0
    pelvis: tuple[float, ...] = (0.0, 0.0, 0.0)
    up: str | None = None
    batched: frozenset[str] = frozenset()


def first_key(arrays: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    """The first of `keys` that is there."""
    return next((key for key in keys if key in arrays), None)


def _count_frames(array: np.ndarray, key: str) -> int:
    """The frames of an array of poses, which may have a batch axis, and axes for joints and their numbers."""
    pose_axes = 3 if array.shape[-2:] == (3, 3) else 2 if array.ndim > 2 and array.shape[-1] <= 9 else 1
    leading = array.shape[: max(array.ndim - pose_axes, 0)]
    if not array.ndim or sum(size > 1 for size in leading) > 1:
        raise SplError(
            f"`{key}` must hold one person's poses, frame by frame, but has shape {array.shape}. "
            "If it holds several people, give one person's arrays to `Motion.from_smpl`."
        )
    try:
        check_size(math.prod(leading), _JOINTS)
    except SplError as error:
        raise SplError(f"`{key}`: {error}") from None
    return math.prod(leading)


def frame_slot(shape: tuple[int, ...], frames: int) -> Slot | None:
    """The slot of an array with a row for each of `frames`, after a batch axis of 1 if any; None for another array."""
    batch = int(shape[:2] == (1, frames) and frames > 1)
    return Slot(shape[:batch], shape[batch + 1 :]) if shape[batch : batch + 1] == (frames,) else None


def _rows(array: np.ndarray, key: str, frames: int) -> tuple[np.ndarray, Slot]:
    """An array as `(frames, numbers)`. A frame may be NaN throughout, but a stray NaN is damage."""
    array = array[None] if frames == 1 and array.shape[:1] != (1,) else array
    slot = frame_slot(array.shape, frames)
    if slot is None or not array.size:
        expected = f"({frames}, {3 if key in TRANSLATION_KEYS else '...'})"
        raise SplError(f"`{key}` must have shape {expected}, a row for each frame, but has {array.shape}.")
    rows = checked_array(array, array.shape, key, gaps=True).reshape(frames, -1)
    lost = np.isnan(rows).all(axis=1, keepdims=True)
    if np.isnan(rows).any():
        checked_array(np.where(lost, 0, rows), rows.shape, key)
    return rows, slot


def _pose_form(rows: np.ndarray, key: str, stated: str | None) -> str:
    whole = rows[np.isfinite(rows[:, 0])]
    if not len(whole):
        raise SplError(f"`{key}` is NaN in every frame.")
    if stated is not None:
        choose(FORMS, stated, "`pose_form`")
        return stated
    try:
        return recognise(whole[:: 1 + len(whole) // _JUDGED_FRAMES], rooted=key in WHOLE_KEYS)
    except SplError as error:
        raise SplError(f"`{key}` cannot be read as rotations: {error}.") from None


def _rotations(arrays: Mapping[str, np.ndarray], key: str, frames: int) -> tuple[np.ndarray, dict[str, Slot]]:
    """All joints' rotation vectors `(frames, 22 or more, 3)`, and the slots of all the keys that hold some."""
    rows: dict[str, np.ndarray] = {}
    slots: dict[str, Slot] = {}
    for name in (key, *(name for name in (*ROOT_KEYS, *BODY_KEYS, *WHOLE_KEYS) if name in arrays and name != key)):
        rows[name], slot = _rows(arrays[name], name, frames)
        if name in ROOT_KEYS:  # One joint is too few to tell a form by, so only its size counts.
            sizes = {FORMS[form].size: form for form in ("radians", "matrices", slots[key].form)}
            form = sizes.get(rows[name].shape[1], "")
        else:
            stated = str(arrays["pose_form"]) if name == key and "pose_form" in arrays else None
            form = _pose_form(rows[name], name, stated)
        if not form or rows[name].shape[1] % FORMS[form].size:
            raise SplError(f"`{name}` has shape {arrays[name].shape}; expected rotations in the form of `{key}`.")
        slots[name] = dataclasses.replace(slot, form=form)

    def decoded(name: str) -> np.ndarray:
        form = FORMS[slots[name].form]
        return form.decode(rows[name].reshape(frames, -1, form.size))

    rotations, root_key = decoded(key), first_key(arrays, ROOT_KEYS)
    found = f"`{key}` has shape {arrays[key].shape}, which is {rotations.shape[1]} joints"
    if key in BODY_KEYS and rotations.shape[1] in (_JOINTS, _JOINTS + 2):
        raise SplError(f"{found}. Expected the 21 or 23 that follow the root, whose rotation goes in `global_orient`.")
    if key in BODY_KEYS or rotations.shape[1] in _ROOTLESS_COUNTS:
        if root_key is None:
            raise SplError(f"{found}: the body without its root. Add the root's rotation as `global_orient`.")
        rotations = np.hstack([decoded(root_key), rotations])
    elif root_key is not None and not rotations[:, 0].any():
        rotations = np.hstack([decoded(root_key), rotations[:, 1:]])
    if rotations.shape[1] < _JOINTS:
        raise SplError(f"{found}; SMPL has at least {_JOINTS}. If these are points, save them as `positions`.")
    return rotations, slots


def _bridged(seen: np.ndarray, fps: float, note: Callable[[str], None]) -> np.ndarray:
    """For each frame up to the last that was seen, its fractional index among the frames that were."""
    kept = np.flatnonzero(seen)
    if not kept.size:
        raise SplError("every frame has NaN in its pose or its translation.")
    gaps = np.diff(kept, prepend=-1) - 1
    if gaps.max() > _LONGEST_GAP_SECONDS * fps:
        end = kept[gaps.argmax()]
        raise SplError(
            f"frames {end - gaps.max()} to {end - 1} are NaN, and gaps of more than {_LONGEST_GAP_SECONDS:g} s are not "
            "bridged. Cut the clip there."
        )
    if gaps.any():
        note(f"{gaps.sum()} frames are NaN, and were filled in from their neighbours.")
    if kept[-1] + 1 < len(seen):
        note(f"the last {len(seen) - 1 - kept[-1]} frames are NaN, and were left out.")
    return np.interp(np.arange(kept[-1] + 1), kept, np.arange(len(kept)))


def _scale(arrays: Mapping[str, np.ndarray], rotations: np.ndarray, translations: np.ndarray, fps: float) -> float:
    if "trans_unit" in arrays:
        return choose(METRES, str(arrays["trans_unit"]), "`trans_unit`")
    if "smpl_scaling" in arrays:  # AIST++ states how much larger than in metres its bodies are.
        scaling = float(checked_array(arrays["smpl_scaling"].squeeze(), (), "smpl_scaling"))
        if scaling < 1e-6:
            raise SplError(f"`smpl_scaling` must be positive, but is {scaling:g}.")
        return 1 / scaling
    return METRES[units.translation_unit(rotations, translations, fps)]


def _find_up(rotations: np.ndarray, translations: np.ndarray) -> str:
    some = slice(None, None, 1 + len(rotations) // _JUDGED_FRAMES)
    points = humans.SMPL.transforms(rotations[some])[1]
    return rigs.find_up(humans.SMPL.parents, points + translations[some, None], rest=humans.SMPL)


def motion_fields(arrays: Mapping[str, np.ndarray], fps: float, note: Callable[[str], None]) -> dict[str, Any]:
    """The fields of a `Motion`, from arrays among which is one of `WHOLE_KEYS` or `BODY_KEYS`."""
    key = str(first_key(arrays, WHOLE_KEYS + BODY_KEYS))
    frames = _count_frames(arrays[key], key)
    rotations, slots = _rotations(arrays, key, frames)
    translations = np.zeros((frames, 3))
    if (moved := first_key(arrays, TRANSLATION_KEYS)) is not None:
        translations, slots[moved] = _rows(arrays[moved], moved, frames)
        checked_array(translations, (frames, 3), moved, gaps=True)

    seen = np.isfinite(rotations).all(axis=(1, 2)) & np.isfinite(translations[:, 0])
    if not seen.all():
        places = _bridged(seen, fps, note)
        rotations, translations = lerp_rotvecs(rotations[seen], places), lerp(translations[seen], places)
    body = rotations[:, :_JOINTS]
    scale = _scale(arrays, body, translations, fps)
    pelvis = (0.0, 0.0, 0.0)
    if {"poses", "trans", "gender", "betas"} <= set(arrays):
        pelvis = _SMPLX_PELVIS if rotations.shape[1] == _SMPLX_JOINTS else _SMPL_PELVIS
    return {
        "skeleton": humans.SMPL,
        "rotations": body,
        "root_positions": translations * scale + pelvis,
        "fps": fps,
        "tracks": {OTHER_POSES: rotations[:, _JOINTS:].reshape(len(body), -1)},
        "source": SmplSource(slots, scale, pelvis, _find_up(body, translations * scale)),
    }


def saved_arrays(source: SmplSource, rotations: np.ndarray, root_positions: np.ndarray) -> dict[str, Any]:
    """The inverse of `motion_fields`, for all joints' rotation vectors `(frames, joints, 3)`."""
    arrays: dict[str, Any] = {}
    translations = (root_positions - source.pelvis) / source.scale
    for key, slot in source.slots.items():
        if key in TRANSLATION_KEYS:
            arrays[key] = slot.shaped(translations)
            continue
        form = FORMS[slot.form]
        count = math.prod(slot.after) // form.size
        first = int(key in BODY_KEYS or count in _ROOTLESS_COUNTS)
        padded = np.pad(rotations, [(0, 0), (0, max(first + count - rotations.shape[1], 0)), (0, 0)])
        arrays[key] = slot.shaped(form.encode(padded[:, first : first + count]))
    # A short clip may not show its conventions, so they are stated.
    if (form_name := next(iter(source.slots.values())).form) not in ("radians", "matrices"):
        arrays["pose_form"] = form_name
    for unit, size in METRES.items():
        if size == source.scale != 1:
            arrays["trans_unit"] = unit
    if first_key(arrays, TRANSLATION_KEYS) is None and translations.any():
        arrays["trans" if first_key(arrays, WHOLE_KEYS) else "transl"] = translations
    return arrays


def are_joint_positions(values: np.ndarray) -> bool:
    """Whether `(frames, 22 or more, 3)` holds the positions of SMPL's joints: its bones have a body's proportions."""
    lengths = rigs.bone_lengths(humans.SMPL.parents, values[:, :_JOINTS])[1:]
    ratios = lengths / np.linalg.norm(humans.SMPL.offsets[1:], axis=1)
    usual = np.median(ratios)
    return bool(((ratios > usual / 1.6) & (ratios < usual * 1.6)).mean() > 0.9)
