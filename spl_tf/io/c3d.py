"""Reads the markers of C3D files."""

import itertools
import warnings
from typing import Any, BinaryIO

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io.clip import check_fps, most_frames
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.request import Request

_NOT_MARKERS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")  # Stored among the points.
_MOST_COUNTED = 2**16 - 1  # The header's largest frame number. A file that gives it is read to its end.
_UNCOUNTED = 2**40


def _open(file: BinaryIO) -> Any:
    try:
        import c3d
    except ImportError:
        raise SplError("reading C3D needs the `formats` extra: pip install 'spl_tf[formats]'.") from None

    class Reader(c3d.Reader):
        """Forgives rates such as 59.94 Hz, whose ratio to the analog rate is not exact, and overflowing counts."""

        def _check_metadata(self) -> None:
            if self.header.point_count != self.point_used:
                raise ValueError("its header and its parameters give different numbers of points")

        @property
        def analog_per_frame(self) -> int:
            return int(self.header.analog_per_frame)

        @property
        def last_frame(self) -> int:
            last = int(super().last_frame)
            return _UNCOUNTED if last == _MOST_COUNTED else last

    return Reader(file)


def _words(reader: Any, name: str) -> list[str]:
    parameter = reader.get(f"POINT:{name}")
    if parameter is None or not parameter.bytes:
        return []
    words = [parameter.string_value] if len(parameter.dimensions) < 2 else np.ravel(parameter.string_array)
    return [str(word).strip(" \0") for word in words]


def _read(reader: Any, request: Request) -> Keypoints:
    count = int(reader.point_used)
    most = most_frames(count)
    labels = _words(reader, "LABELS") + _words(reader, "LABELS2") + [""] * count
    others = {label for kind in _NOT_MARKERS for label in _words(reader, kind) if label}
    markers = [point for point in range(count) if labels[point] not in others]
    frames = [points[markers, :4] for _, points, _ in itertools.islice(reader.read_frames(), most + 1)]
    stated = reader.last_frame - int(reader.first_frame) + 1
    if reader.last_frame == _UNCOUNTED:
        while frames and not frames[-1].any():  # The last block is padded with zeros.
            frames.pop()
    elif len(frames) < min(stated, most):
        raise SplError(f"the header says {stated} frames, but the file ends after {len(frames)}.")
    table = np.array(frames).reshape(len(frames), len(markers), 4)
    check_fps(float(reader.point_rate), "POINT:RATE")
    return Keypoints(
        table[..., :3],
        request.rate(float(reader.point_rate)),
        names=[labels[point] or f"point_{point}" for point in markers],
        confidence=table[..., 3] >= 0,
        unit="".join(_words(reader, "UNITS")[:1]).lower(),
        up="z" if _words(reader, "Y_SCREEN") == ["+Z"] else None,
    )


def read_c3d(request: Request) -> Keypoints:
    """Reads a C3D file. Analog channels and a model's angles, forces and moments are passed over."""
    with request.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return _read(_open(file), request)
        except SplError:
            raise
        except Exception as error:  # The library checks a file by assertions, and a damaged one fails in many ways.
            raise SplError(f"this is not a readable C3D file: {str(error).strip()[:200]}.") from None
