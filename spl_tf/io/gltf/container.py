"""A glTF file as JSON and buffers. The JSON stays as it is, so that every extension survives."""

import base64
import binascii
import dataclasses
import io
import json
import struct
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.io.text import parse_json

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_FLOAT = 5126
_SIZES = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_IMAGE_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp", ".ktx2": "ktx2"}


def _file_in(folder: Path, uri: str) -> Path | None:
    """The file that a URI names, if it is in `folder` or below it, also after following links."""
    if urllib.parse.urlsplit(uri).scheme:
        return None
    path = (folder / urllib.parse.unquote(uri)).resolve()
    return path if path.is_relative_to(folder) and path.is_file() else None


def _data_uri(data: bytes, media_type: str = "application/octet-stream") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """A binary file's first two chunks, by type."""
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start < len(data) and len(chunks) < 2:
        length, kind = struct.unpack_from("<I4s", data, start)
        chunks[kind] = data[start + 8 : start + 8 + length]
        if len(chunks[kind]) < length or not length:
            raise SplError("the file is cut short.")
        start += 8 + length
    return chunks


@dataclasses.dataclass(eq=False)
class Document:
    """A glTF file's JSON, the bytes of each of its buffers, and the folder that its images are in."""

    json: dict[str, Any]
    buffers: list[bytes]
    folder: Path | None = None

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Reads a text or binary file, with the buffers that lie beside it. Nothing is fetched from anywhere else."""
        data = path.read_bytes()
        chunks = _chunks(data) if data.startswith(b"glTF") else {b"JSON": data}
        content = parse_json(io.BytesIO(chunks[b"JSON"]))
        if not str(content["asset"]["version"]).startswith("2."):
            raise SplError(f"this is glTF {content['asset']['version']}; expected 2.0.")
        document = cls(content, [], path.parent.resolve())
        room = limits.MAX_FILE_BYTES
        for buffer in content.get("buffers", []):
            own = b"" if document.buffers else chunks.get(b"BIN\0", b"")
            document.buffers.append(document._buffer(buffer["uri"], room) if "uri" in buffer else own)
            room -= len(document.buffers[-1])
        return document

    def _buffer(self, uri: str, room: int) -> bytes:
        if uri.startswith("data:"):
            try:
                return base64.b64decode(uri.partition(",")[2])
            except binascii.Error:
                raise SplError("an embedded buffer is damaged.") from None
        path = self.folder and _file_in(self.folder, uri)
        if path is None:
            raise SplError(
                f"its buffer {uri[:200]!r} is not a file in its folder, and nothing is read from anywhere else. "
                "Put the buffer beside the file, or export as .glb."
            )
        if path.stat().st_size > room:
            raise SplError(f"its buffers are larger than the limit of {limits.MAX_FILE_BYTES} bytes.")
        return path.read_bytes()

    def _view(self, place: dict[str, Any], component: int, shape: tuple[int, int]) -> np.ndarray:
        view, dtype = self.json["bufferViews"][place["bufferView"]], np.dtype(_COMPONENTS[component])
        if any("meshopt" in name for name in view.get("extensions", ())):
            raise SplError("its animation is compressed with meshopt. Export it without compression.")
        start = view.get("byteOffset", 0)
        data = memoryview(self.buffers[view["buffer"]])[start : start + view["byteLength"]]
        stride, offset = view.get("byteStride") or shape[1] * dtype.itemsize, place.get("byteOffset", 0)
        if min(stride, offset) < 0 or offset + (shape[0] - 1) * stride + shape[1] * dtype.itemsize > len(data):
            raise SplError("an accessor reaches past the end of its buffer. The file may be cut short.")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))

    def size(self, accessor: int) -> int:
        """How many numbers an accessor holds."""
        entry = self.json["accessors"][accessor]
        return abs(int(entry["count"])) * _SIZES[entry["type"]]

    def values(self, accessor: int) -> np.ndarray:
        """An accessor's numbers, `(count, components)`."""
        entry = self.json["accessors"][accessor]
        component, shape = entry["componentType"], (entry["count"], _SIZES[entry["type"]])
        values = self._view(entry, component, shape).astype(np.float64) if "bufferView" in entry else np.zeros(shape)
        if sparse := entry.get("sparse"):
            rows = self._view(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values[rows[:, 0]] = self._view(sparse["values"], component, (sparse["count"], shape[1]))
        if entry.get("normalized") and component != _FLOAT:
            values = np.maximum(values / np.iinfo(_COMPONENTS[component]).max, -1)
        if not values.size or not np.isfinite(values).all():
            raise SplError(f"accessor {accessor} is empty, or holds a number that is not finite.")
        return values

    def append(self, arrays: list[np.ndarray]) -> list[int]:
        """Adds arrays `(count, components)` to the first buffer, and returns their accessors."""
        views, accessors = self.json.setdefault("bufferViews", []), self.json.setdefault("accessors", [])
        if not self.buffers:
            self.json["buffers"], self.buffers = [{}], [b""]
        data = bytearray(self.buffers[0] + bytes(-len(self.buffers[0]) % 4))
        for array in arrays:
            array = array.astype(_COMPONENTS[_FLOAT])
            kind = next(kind for kind, size in _SIZES.items() if size == array.shape[1])
            accessor = {"bufferView": len(views), "componentType": _FLOAT, "count": len(array), "type": kind}
            accessors.append({**accessor, "min": array.min(axis=0).tolist(), "max": array.max(axis=0).tolist()})
            views.append({"buffer": 0, "byteOffset": len(data), "byteLength": array.nbytes})
            data += array.tobytes()
        self.buffers[0] = bytes(data)
        return list(range(len(accessors) - len(arrays), len(accessors)))

    def _embed(self, binary: bool) -> None:
        """Puts the buffers and the images of the folder into the JSON, but for a binary file's first buffer."""
        for index, (entry, data) in enumerate(zip(self.json["buffers"], self.buffers)):
            if data:
                entry.update(byteLength=len(data), uri="" if binary and not index else _data_uri(data))
            if not entry.get("uri"):
                entry.pop("uri", None)
        room = limits.MAX_FILE_BYTES
        for image in self.json.get("images", []):
            path = self.folder and _file_in(self.folder, image.get("uri", ""))
            if path and path.suffix.lower() in _IMAGE_TYPES and (room := room - path.stat().st_size) > 0:
                image["uri"] = _data_uri(path.read_bytes(), f"image/{_IMAGE_TYPES[path.suffix.lower()]}")

    def write(self, path: Path, *, binary: bool) -> None:
        """Writes one file that needs no other. This changes the JSON's URIs."""
        self._embed(binary)
        text = json.dumps(self.json, separators=(",", ":")).encode()
        if binary:
            chunks = {b"JSON": text + b" " * (-len(text) % 4), b"BIN\0": self.buffers[0]}
            body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks.items())
            text = struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
        path.write_bytes(text)
