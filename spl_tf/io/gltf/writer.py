"""Writes a `Motion` as the one animation of the scene that it was read from, or of a new skeleton."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError
from spl_tf.io.gltf.container import Document
from spl_tf.io.gltf.scene import CHANNEL_TRACK, REST, Placed, Scene, rest_transform
from spl_tf.io.motion import Motion
from spl_tf.io.world import with_y_up

_STILL = 1e-6  # A part of a transform that the animation did not move gets a channel if it strays further from rest.


def _new_scene(motion: Motion) -> Scene:
    """A node for each joint and end site. Importers make an armature of the joints of a skin."""
    skeleton = motion.skeleton
    tips = [(f"{skeleton.names[joint]}_end", joint, offset) for joint, offset in motion.end_sites]
    nodes: list[dict[str, Any]] = []
    entries = [*zip(skeleton.names, skeleton.parents, skeleton.offsets), *tips]
    for index, (name, _, offset) in enumerate(entries):
        children = [child for child, (_, parent, _) in enumerate(entries) if parent == index]
        nodes.append({"name": name, "translation": list(offset), **({"children": children} if children else {})})
    roots = [joint for joint, parent in enumerate(skeleton.parents) if parent < 0]
    content = {
        "asset": {"version": "2.0", "generator": "spl_tf"},
        "scene": 0,
        "scenes": [{"nodes": [len(nodes)]}],
        "nodes": [*nodes, {"name": "Armature", "children": roots}],
        "skins": [{"joints": list(range(len(skeleton)))}],
    }
    above = {joint: skeleton.parents[joint] for level in geometry.tree.levels(skeleton.parents) for joint in level}
    return Scene(Document(content, []), above, tuple(range(len(skeleton))), skeleton)


def _joint_channels(motion: Motion, scene: Scene, held: dict[tuple[int, str], np.ndarray]) -> dict[Any, np.ndarray]:
    """The local transforms that put the joints where the motion has them, under the other nodes as `held`."""
    turns, positions = motion.transforms()
    joints = {node: joint for joint, node in enumerate(scene.joints)}
    placed, channels = {-1: Placed.origin(len(motion))}, {}
    for node, parent in scene.above.items():
        local, upper = scene.local(node, held), placed[parent]
        if node in joints:
            shift = positions[:, joints[node]] - upper.position
            quats = geometry.rotmat_to_quat(upper.turn.swapaxes(1, 2) @ turns[:, joints[node]])
            posed = {
                "translation": (np.linalg.pinv(upper.linear) @ shift[..., None])[..., 0],
                "rotation": geometry.continuous_quat(quats[:, None], anchor=0)[:, 0],
            }
            for key, values in posed.items():
                moves = np.abs(values - local[key]).max() > _STILL * max(np.abs(values).max(), 1)
                if key == "rotation" or moves or (node, key) in held:
                    channels[node, key] = values
            local.update(posed)
        placed[node] = upper.child(**local)
    return channels


def _animation(motion: Motion, scene: Scene, document: Document) -> dict[str, Any]:
    """Adds the animation's numbers to `document`. What it moved besides the joints follows the motion's tracks."""
    held, targets, outputs = {}, [], []
    for number, (target, components) in enumerate(scene.channels):
        if (values := motion.tracks.get(f"{CHANNEL_TRACK}{number}")) is None:
            continue
        if "node" in target and target["path"] in REST:
            held[target["node"], target["path"]] = values
        else:
            targets.append(target)
            outputs.append(values.reshape(-1, components))
    for (node, path), values in {**held, **_joint_channels(motion, scene, held)}.items():
        targets.append({"node": node, "path": path})
        outputs.append(values)
        entry = document.json["nodes"][node]
        if "matrix" in entry:  # An animated node may not have one.
            entry.update({key: value.tolist() for key, value in rest_transform(entry).items()})
            del entry["matrix"]
    times, *accessors = document.append([np.arange(len(motion))[:, None] / motion.fps, *outputs])
    return {
        "name": scene.name,
        "samplers": [{"input": times, "output": accessor, "interpolation": "LINEAR"} for accessor in accessors],
        "channels": [{"sampler": number, "target": target} for number, target in enumerate(targets)],
    }


def write_gltf(path: Path, motion: Motion) -> None:
    """Writes a `.gltf`, `.glb` or `.vrma` file that needs no other file."""
    scene = motion.source
    if not isinstance(scene, Scene) or scene.skeleton.parents != motion.skeleton.parents:
        motion = with_y_up(motion)
        scene = _new_scene(motion)
    ending, original = path.suffix.lower(), scene.document
    if ending == ".vrma" and "VRMC_vrm_animation" not in original.json.get("extensions", {}):
        raise SplError("A .vrma file needs VRM's bone map, which only a clip read from one has. Write a .glb file.")
    try:
        document = Document(copy.deepcopy(original.json), list(original.buffers), original.folder)
        document.json["animations"] = [_animation(motion, scene, document)]
        document.write(path, binary=ending != ".gltf")
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise SplError(f"The scene that the clip came from is not valid glTF 2.0 ({str(error)[:200]}).") from None
