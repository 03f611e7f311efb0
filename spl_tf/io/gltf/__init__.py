"""Reads and writes skeletal animations in glTF 2.0: `.gltf`, `.glb` and `.vrma`."""

from spl_tf.io.gltf.reader import read_gltf
from spl_tf.io.gltf.scene import CHANNEL_TRACK
from spl_tf.io.gltf.writer import write_gltf

__all__ = ["CHANNEL_TRACK", "read_gltf", "write_gltf"]
