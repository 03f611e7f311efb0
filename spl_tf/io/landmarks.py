"""Reads JSON lists of landmarks, as programs around MediaPipe save them."""

from typing import Any

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io.clip import check_fps, check_size
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.layouts import LAYOUTS, simplified
from spl_tf.io.request import Request
from spl_tf.io.text import open_text, parse_json
from spl_tf.io.timed import timed_keypoints

# Keys are compared in `simplified` form. World landmarks come first, as they are in metres, not image fractions.
_POINT_KEYS = (
    *("poseworldlandmarks", "worldlandmarks", "keypoints3d", "poselandmarks", "landmarks", "landmark"),
    *("keypoints", "pose", "joints", "points"),
)
_FRAME_KEYS = ("frames", "data", "poses", *_POINT_KEYS)
_TIME_KEYS = {"timestampms": "ms", "timems": "ms", "timestamp": None, "time": None, "t": None}
_NUMBER_KEYS = ("frame", "frameindex", "frameidx", "frameid", "framenumber")
_EXPECTED = 'Expected a list of frames, each a list of points such as {"x": 0.1, "y": 0.2, "z": 0.3, "visibility": 1}.'
_MOST_WRAPPERS = 4


def _entry(value: Any, keys: Any) -> Any:
    """What a dict holds under the first of `keys` that it has, and otherwise None."""
    entries = {simplified(key): entry for key, entry in value.items()} if isinstance(value, dict) else {}
    return next((entries[key] for key in keys if key in entries), None)


def _is_point(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and not isinstance(value[0], list | dict)
    return isinstance(value, dict) and "x" in value


def _points(frame: Any) -> dict[Any, Any]:
    """A frame's points by name or by place; empty if nobody was found."""
    for _ in range(_MOST_WRAPPERS):
        if isinstance(frame, dict):
            named = {name: point for name, point in frame.items() if _is_point(point)}
            frame = _entry(frame, _POINT_KEYS)
            if frame is None:
                return named
        elif not frame:
            return {}
        elif not isinstance(frame, list):
            break
        elif any(map(_is_point, frame)):
            names = [point.get("name") if isinstance(point, dict) else None for point in frame]
            keys = names if all(isinstance(name, str) for name in names) else range(len(frame))
            return dict(zip(keys, frame))
        elif len(frame) > 1 and any(frame):
            raise SplError(f"it holds {len(frame)} people or lists; expected one person's points.")
        else:
            frame = frame[0]
    raise SplError(f"it holds no points. {_EXPECTED}")


def _coordinates(point: Any) -> list[Any]:
    """x, y, z and a confidence."""
    if isinstance(point, dict):
        sure = next((point[key] for key in ("visibility", "score", "confidence") if point.get(key) is not None), 1)
        point = [point[key] for key in "xyz" if key in point] + [sure] * ("z" in point)
    if point is not None and len(point) == 2:
        raise SplError("its points have no z, so they are 2D. spl_tf forecasts 3D points.")
    return [np.nan] * 4 if point is None else [*point, 1][:4]


def _column(frames: list[Any], keys: Any) -> np.ndarray | None:
    values = [_entry(frame, keys) for frame in frames]
    return np.array(values, np.float64) if all(isinstance(value, int | float) for value in values) else None


def _table(frames: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """`(frames, points, 4)`, and each point's name or place."""
    table = np.empty(0)
    keys: list[Any] = []
    for number, frame in enumerate(frames):
        try:
            points = _points(frame)
            if points and not keys:
                check_size(len(frames), len(points))
                table, keys = np.full((len(frames), len(points), 4), np.nan), list(points)
            if points and (not set(points) <= set(keys) or (keys[0] == 0 and len(points) != len(keys))):
                raise SplError(f"its {len(points)} points are not the {len(keys)} of the frames before it.")
            if points:
                table[number] = [_coordinates(points.get(key)) for key in keys]
        except SplError as error:
            raise SplError(f"frame {number}: {error}") from None
        except (TypeError, ValueError, OverflowError):
            raise SplError(f"frame {number}: a point is not three numbers. {_EXPECTED}") from None
    if not keys:
        raise SplError(f"no frame holds any points. {_EXPECTED}")
    return table, keys


def read_landmarks(request: Request) -> Keypoints:
    """Reads a JSON file. A frame that is empty or null was not seen."""
    with open_text(request.path) as file:
        content = parse_json(file)
    frames = _entry(content, _FRAME_KEYS) if isinstance(content, dict) else content
    if (
        isinstance(content, dict)
        and frames is None
        and all(simplified(key).lstrip("frame").isdigit() for key in content)
    ):
        frames = list(content.values())
    if not isinstance(frames, list):
        raise SplError(f"the file holds no list of frames. {_EXPECTED}")
    table, keys = _table(frames)
    if not np.nan_to_num(table[..., 3]).any():  # Some of MediaPipe's interfaces leave every visibility at 0.
        table = table[..., :3]
    fps = _entry(content, ("fps", "framerate"))
    if fps is not None:
        check_fps(fps)
    time_key = next((key for key in _TIME_KEYS if _entry(frames[0], [key]) is not None), "time")
    is_mediapipe = len(keys) == len(LAYOUTS["mediapipe33"].names)
    return timed_keypoints(
        table,
        request,
        fps=fps,
        times=_column(frames, [time_key]),
        time_unit=_TIME_KEYS[time_key],
        frames=_column(frames, _NUMBER_KEYS),
        names=keys if isinstance(keys[0], str) and not keys[0].isdigit() else None,
        layout="mediapipe33" if is_mediapipe and keys[0] == 0 else None,
        up="-y" if is_mediapipe else None,
    )
