"""A glTF file's nodes: which are the character's joints, and where each is in the world."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton
from spl_tf.io.gltf.container import Document

CHANNEL_TRACK = "gltf channel "  # In `Motion.tracks`, before a channel's number: its values in each frame.
REST = {"translation": (0.0, 0.0, 0.0), "rotation": (0.0, 0.0, 0.0, 1.0), "scale": (1.0, 1.0, 1.0)}

Animated = Mapping[tuple[int, str], np.ndarray]  # `(frames, size)` for a node and a key of `REST`.


@dataclasses.dataclass(frozen=True)
class Placed:
    """A node in the world: its rotation `(frames, 3, 3)`, the same with all scales, and its position `(frames, 3)`."""

    turn: np.ndarray
    linear: np.ndarray
    position: np.ndarray

    @classmethod
    def origin(cls, frames: int) -> "Placed":
        """The parent of the topmost nodes."""
        identity = np.tile(np.eye(3), (frames, 1, 1))
        return cls(identity, identity, np.zeros((frames, 3)))

    def child(self, translation: np.ndarray, rotation: np.ndarray, scale: np.ndarray) -> "Placed":
        """A node with this local transform, which is one for all frames or one for each."""
        turn = geometry.quat_to_rotmat(geometry.arrays.normalize(rotation))
        position = self.position + (self.linear @ translation[..., None])[..., 0]
        return Placed(self.turn @ turn, self.linear @ (turn * scale[..., None, :]), position)


def rest_transform(node: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """A node's translation, rotation and scale, also if it gives them as a matrix."""
    if "matrix" not in node:
        return {key: np.array(node.get(key, rest), np.float64).reshape(len(rest)) for key, rest in REST.items()}
    matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T
    scale = np.linalg.norm(matrix[:3, :3], axis=0) * (-1 if np.linalg.det(matrix[:3, :3]) < 0 else 1)
    rotation = geometry.rotmat_to_quat(matrix[:3, :3] / np.where(scale == 0, 1, scale))
    return {"translation": matrix[:3, 3], "rotation": rotation, "scale": scale}


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """All that it takes to play a motion on the character that it came from.

    Attributes:
        document: The whole file.
        above: The parent of each joint's node and of each node above one, parents first. It is -1 at the top.
        joints: Each joint's node.
        skeleton: The joints at rest, with all scales baked into the offsets.
        name: The animation's name.
        channels: Each of the animation's targets, with the number of components of its accessor.
    """

    document: Document
    above: dict[int, int]
    joints: tuple[int, ...]
    skeleton: Skeleton
    name: str = "motion"
    channels: tuple[tuple[dict[str, Any], int], ...] = ()

    def local(self, node: int, animated: Animated) -> dict[str, np.ndarray]:
        """A node's translation, rotation and scale: as animated, or else at rest."""
        rest = rest_transform(self.document.json["nodes"][node])
        return {key: animated.get((node, key), value) for key, value in rest.items()}

    def poses(self, animated: Animated, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's rotation vector and translation in its parent joint's frame, both `(frames, joints, 3)`."""
        placed = {-1: Placed.origin(frames)}
        for node, parent in self.above.items():
            placed[node] = placed[parent].child(**self.local(node, animated))
        rotations, translations = np.empty((2, frames, len(self.joints), 3))
        for joint, (node, parent) in enumerate(zip(self.joints, self.skeleton.parents)):
            own, upper = placed[node], placed[self.joints[parent] if parent >= 0 else -1]
            inverse = upper.turn.swapaxes(1, 2)
            rotations[:, joint] = geometry.rotmat_to_rotvec(inverse @ own.turn)
            translations[:, joint] = (inverse @ (own.position - upper.position)[..., None])[..., 0]
        return rotations, translations


def _vrm_bones(content: Mapping[str, Any]) -> dict[int, str]:
    """The nodes of VRM's humanoid, with their standard names."""
    for name in ("VRMC_vrm_animation", "VRMC_vrm", "VRM"):
        if bones := content.get("extensions", {}).get(name, {}).get("humanoid", {}).get("humanBones"):
            pairs = bones.items() if isinstance(bones, dict) else ((bone["bone"], bone) for bone in bones)
            return {bone["node"]: name for name, bone in pairs if bone.get("node", -1) >= 0}
    return {}


def _skinned(content: Mapping[str, Any], moved: set[int]) -> set[int]:
    """The joints of the skin that moves most, and of the skins that share any of them, such as its clothes."""
    skins = sorted((set(skin["joints"]) for skin in content.get("skins", [])), key=lambda skin: -len(skin & moved))
    return set().union(*(skin for skin in skins if skin & skins[0])) if skins and skins[0] & moved else set()


def _chains(nodes: Sequence[Mapping[str, Any]], chosen: Iterable[int]) -> dict[int, list[int]]:
    """For each chosen node, the way from the top of the scene down to it."""
    parents = {child: node for node, entry in enumerate(nodes) for child in entry.get("children", ())}
    chains = {}
    for node in chosen:
        if node not in range(len(nodes)):
            raise SplError(f"it refers to node {node}, but has {len(nodes)} nodes.")
        chain = [node]
        while chain[-1] in parents:
            chain.append(parents[chain[-1]])
            if len(chain) > limits.MAX_DEPTH:
                raise SplError(f"its nodes form a cycle, or are nested deeper than the limit of {limits.MAX_DEPTH}.")
        chains[node] = chain[::-1]
    return chains


def find_character(document: Document, moved: set[int]) -> Scene:
    """The scene whose joints are VRM's humanoid, or else a skin's joints, or else the `moved` nodes and their tips."""
    nodes = document.json["nodes"]
    names = _vrm_bones(document.json)
    tips = {child for node in moved for child in nodes[node].get("children", ()) if "mesh" not in nodes[child]}
    chosen = set(names) or _skinned(document.json, moved) or moved | tips
    if len(chosen) > limits.MAX_JOINTS:
        raise SplError(f"the rig has {len(chosen)} joints; the limit is {limits.MAX_JOINTS}.")
    chains = _chains(nodes, chosen)
    tops = [chain[0] for chain in chains.values()]
    top = max(sorted(set(tops)), key=tops.count)
    ways = sorted(chain for chain in chains.values() if chain[0] == top)
    # The last node that all ways share is the root. It is a joint even if no skin says so.
    root = [first for first, last in zip(ways[0], ways[-1]) if first == last][-1]
    above = {node: parent for way in ways for parent, node in zip([-1, *way], way)}
    if len(above) > 2 * limits.MAX_JOINTS:
        raise SplError(f"the rig has more than the limit of {2 * limits.MAX_JOINTS} nodes.")
    joints = [root, *(way[-1] for way in ways if way[-1] != root)]
    index = {node: joint for joint, node in enumerate(joints)}
    parents = (-1, *(next(index[node] for node in chains[own][-2::-1] if node in index) for own in joints[1:]))
    labels = tuple(str(names.get(node) or nodes[node].get("name") or f"node_{node}") for node in joints)
    scene = Scene(document, above, tuple(joints), Skeleton(labels, parents, np.zeros((len(joints), 3))))
    return dataclasses.replace(scene, skeleton=Skeleton(labels, parents, scene.poses({}, 1)[1][0]))
