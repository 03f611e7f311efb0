"""Writes BVH files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError
from spl_tf.io.bvh.channels import EULER_TRACK, POSITIONS, ROTATIONS, BvhSource, angles_to_rotmat, continuous_angles
from spl_tf.io.motion import Motion
from spl_tf.io.world import with_y_up

_DEFAULT_ROTATIONS = ("Zrotation", "Xrotation", "Yrotation")
_STILL = 1e-4  # A channel that the rig lacks is added only if it strays this far from its rest value.


def _columns(motion: Motion, joint: int) -> dict[str, np.ndarray]:
    """A joint's channels and their values: the rig's own, and then any other that the motion needs."""
    translation = motion.translations.get(joint) if joint else motion.root_positions
    default = _DEFAULT_ROTATIONS if translation is None else POSITIONS + _DEFAULT_ROTATIONS
    channels = motion.channels[joint] if motion.channels else default

    rotmats = geometry.rotvec_to_rotmat(motion.rotations[:, joint])
    angles = motion.tracks[EULER_TRACK][:, joint] if EULER_TRACK in motion.tracks else np.zeros((len(motion), 3))
    if not np.allclose(angles_to_rotmat(angles, channels), rotmats, rtol=0, atol=1e-9):
        angles = continuous_angles(rotmats, channels, start=angles[0])

    offset = motion.skeleton.offsets[joint]
    places = np.broadcast_to(offset if translation is None else translation, angles.shape)
    values = dict(zip(POSITIONS + ROTATIONS, (*places.T, *angles.T)))
    needed = [name for name, rest in zip(values, (*offset, 0, 0, 0)) if np.abs(values[name] - rest).max() > _STILL]
    for triple in (POSITIONS, ROTATIONS):  # Most importers take channels only in threes.
        if set(needed).intersection(triple).difference(channels):
            channels += triple
    return {name: values[name] for name in channels}


def _offset(offset: Iterable[float]) -> str:
    return "OFFSET " + " ".join(np.format_float_positional(value, trim="0") for value in offset)


def _joints(motion: Motion, parent: int, depth: int, table: list[np.ndarray]) -> Iterator[str]:
    """The lines of all that hangs from `parent`, depth first. Each channel's values are appended to `table`."""
    skeleton, tabs = motion.skeleton, "\t" * depth
    for joint in (joint for joint, above in enumerate(skeleton.parents) if above == parent):
        name = skeleton.names[joint]
        if set(name) & set("{}\r\n"):
            raise SplError(f"BVH cannot hold the joint name {name!r}: it has a brace or a line break.")
        columns = _columns(motion, joint)
        table.extend(columns.values())
        yield f"{tabs}{'JOINT' if depth else 'ROOT'} {name}"
        yield f"{tabs}{{"
        yield f"{tabs}\t{_offset(skeleton.offsets[joint])}"
        yield f"{tabs}\t{' '.join(['CHANNELS', str(len(columns)), *columns])}"
        yield from _joints(motion, joint, depth + 1, table)
        yield f"{tabs}}}"
    tips = [offset for joint, offset in motion.end_sites if joint == parent]
    if not tips and not motion.channels and parent not in skeleton.parents:
        tips = [(0.0, 0.0, 0.0)]  # Many importers need every chain to close with an end site.
    for tip in tips:
        yield from (f"{tabs}End Site", f"{tabs}{{", f"{tabs}\t{_offset(tip)}", f"{tabs}}}")


def write_bvh(path: Path, motion: Motion) -> None:
    """Writes a BVH file. Joints come depth first, as the format demands, whatever their order in the skeleton."""
    motion = motion if motion.channels else with_y_up(motion)
    table: list[np.ndarray] = []
    header = ["HIERARCHY", *_joints(motion, -1, 0, table), "MOTION", f"Frames: {len(motion)}"]
    header.append(f"Frame Time: {np.format_float_positional(1 / motion.fps, precision=12, trim='0')}")
    encoding = motion.source.encoding if isinstance(motion.source, BvhSource) else "utf-8"
    with path.open("w", encoding=encoding, newline="\n") as file:
        try:
            np.savetxt(file, np.column_stack(table), fmt="%.6f", header="\n".join(header), comments="")
        except UnicodeEncodeError:
            raise SplError(
                f"A joint's name cannot be written in {encoding}. `motion.replace(source=None)` is written in UTF-8."
            ) from None
