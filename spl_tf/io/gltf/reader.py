"""Reads one animation of a glTF file as a `Motion`."""

import dataclasses
import struct
from typing import Any

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.io.clip import check_size
from spl_tf.io.gltf.container import Document
from spl_tf.io.gltf.sampling import baked_rate, sample
from spl_tf.io.gltf.scene import CHANNEL_TRACK, REST, find_character
from spl_tf.io.motion import Motion
from spl_tf.io.request import Request

_SPARSE_FPS = 30.0  # Curves through sparse keys are as right at one rate as at another.
_STILL = 1e-5  # Of the longest bone. A joint that strays less from its offset has no translation of its own.
_MOST_NUMBERS = limits.MAX_FILE_BYTES // 8


def _node_path(channel: dict[str, Any]) -> tuple[int, str] | None:
    """The node and the part of its transform that a channel moves, if it moves one."""
    target = channel["target"]
    return (target["node"], target["path"]) if "node" in target and target["path"] in REST else None


def _choose(content: dict[str, Any], wanted: str | int | None) -> dict[str, Any]:
    animations = content.get("animations", [])
    moving = {index: entry for index, entry in enumerate(animations) if any(map(_node_path, entry["channels"]))}
    if not moving:
        raise SplError("the file has no animation that moves a joint.")
    if wanted is None and len(moving) == 1:
        return next(iter(moving.values()))
    by_name = [entry for entry in moving.values() if entry.get("name", "") == wanted]
    by_number = [entry for index, entry in moving.items() if str(index) == str(wanted)]
    if by_name or by_number:
        return (by_name or by_number)[0]
    listed = ", ".join(f"{index} ({entry.get('name', 'no name')})" for index, entry in list(moving.items())[:50])
    raise SplError(
        f"the file has {'several animations' if wanted is None else f'no animation {wanted!r}'}. Choose one by name or "
        f"number, as `animation=` in Python or as --animation on the command line: {listed}."
    )


def _check_numbers(count: float) -> None:
    if count > _MOST_NUMBERS:
        raise SplError(f"the animation takes {count:.0f} numbers; the limit is {_MOST_NUMBERS}.")


def _read(request: Request) -> Motion:
    document = Document.read(request.path)
    animation = _choose(document.json, request.animation)
    channels = animation["channels"]
    if len(channels) > limits.MAX_ARRAYS:
        raise SplError(f"the animation has {len(channels)} channels; the limit is {limits.MAX_ARRAYS}.")
    samplers = [animation["samplers"][channel["sampler"]] for channel in channels]
    _check_numbers(sum(document.size(sampler[side]) for sampler in samplers for side in ("input", "output")))
    paths = [_node_path(channel) for channel in channels]
    scene = find_character(document, {path[0] for path in paths if path})

    timelines = {accessor: document.values(accessor)[:, 0] for accessor in {sampler["input"] for sampler in samplers}}
    own = [timelines[s["input"]] for s, path in zip(samplers, paths) if path and path[0] in scene.above]
    if not own:
        raise SplError("the animation moves none of the character's joints.")
    baked = baked_rate(own)
    fps = request.rate(baked) if baked or request.fps else _SPARSE_FPS
    start, end = min(times[0] for times in own), max(times[-1] for times in own)
    frames = np.floor((end - start) * fps + 0.01) + 1
    check_size(frames, len(scene.joints))
    widths = [document.size(sampler["output"]) / document.size(sampler["input"]) for sampler in samplers]
    _check_numbers(frames * (sum(widths) + 21 * len(scene.above)))
    clock = end - np.arange(frames)[::-1] / fps

    tracks, targets, animated = {}, [], {}
    for number, (channel, sampler, path) in enumerate(zip(channels, samplers, paths)):
        keys, turns = document.values(sampler["output"]), channel["target"]["path"] == "rotation"
        values = sample(timelines[sampler["input"]], keys, sampler.get("interpolation", "LINEAR"), clock, turns)
        tracks[f"{CHANNEL_TRACK}{number}"] = values
        targets.append((channel["target"], keys.shape[1]))
        if path:
            animated[path] = values.reshape(len(clock), len(REST[path[1]]))

    rotations, translations = scene.poses(animated, len(clock))
    offsets = np.array(scene.skeleton.offsets)
    strays = np.abs(translations - offsets).max(axis=(0, 2)) > _STILL * np.abs(offsets).max()
    return Motion(
        scene.skeleton,
        rotations,
        translations[:, 0],
        fps,
        translations={int(joint): translations[:, joint] for joint in np.flatnonzero(strays) if joint},
        tracks=tracks,
        up="y",
        source=dataclasses.replace(scene, name=str(animation.get("name", "motion")), channels=tuple(targets)),
    )


def read_gltf(request: Request) -> Motion:
    """Reads a text or binary glTF file."""
    try:
        with np.errstate(all="ignore"):
            return _read(request)
    except SplError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, struct.error) as error:
        raise SplError(f"this is not valid glTF 2.0 ({type(error).__name__}: {str(error)[:200]}).") from None
