"""Reads BVH files."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.io.bvh.channels import EULER_TRACK, POSITIONS, ROTATIONS, BvhSource, angles_to_rotvec
from spl_tf.io.clip import check_size
from spl_tf.io.motion import Motion
from spl_tf.io.request import Request
from spl_tf.io.text import Lines, open_text

_BLOCK_CHARS = 2**22  # Rows are parsed this much at a time, so a file's text is never in memory whole.
_STATEMENT = re.compile(r"[{}]|[^{}\s][^{}]*")

_Tracks = tuple[np.ndarray, dict[int, np.ndarray]]  # Every joint's Euler angles, and the positions of those with any.


@dataclasses.dataclass
class _Node:
    """A joint, or an end site if it has no name."""

    name: str | None
    parent: int
    offset: tuple[float, ...] | None = None
    channels: tuple[str, ...] | None = None


def _unexpected(found: str, expected: str) -> SplError:
    return SplError(f"expected {expected}, but found {repr(found.strip()[:40]) if found else 'the end of the file'}.")


def _expect(statements: Iterator[str], pattern: str, expected: str) -> re.Match[str]:
    found = next(statements, "")
    if not (match := re.fullmatch(pattern, found, re.IGNORECASE)):
        raise _unexpected(found, expected)
    return match


def _table(rows: list[str], columns: int) -> np.ndarray | None:
    """Rows of text as `(rows, columns)`, or None if they are anything other than that many sound numbers."""
    try:
        table = np.loadtxt(rows, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if table.shape[1] == columns and (np.abs(table) <= limits.MAX_MAGNITUDE).all() else None


def _numbers(text: str, count: int) -> tuple[float, ...]:
    words = text.split()
    if len(words) != count:
        raise SplError(f"expected {count} number{'s' * (count != 1)} with spaces between them, but found {len(words)}.")
    if (table := _table([" ".join(words)], count)) is None:
        bad = next(word for word in words if _table([word], 1) is None)
        raise _unexpected(bad, f"a finite number such as -1.5, up to {limits.MAX_MAGNITUDE:g}")
    return tuple(table[0].tolist())


def _channels(text: str) -> tuple[str, ...]:
    count, *names = [word.capitalize() for word in text.split()] or [""]
    for name in names:
        if name not in POSITIONS + ROTATIONS:
            raise _unexpected(name, f"one of the channels {', '.join(POSITIONS + ROTATIONS)}")
    if count != str(len(names)) or len(set(names)) != len(names):
        raise _unexpected(text, "CHANNELS to give a count and then that many different channels")
    return tuple(names)


def _read_hierarchy(statements: Iterator[str]) -> tuple[list[_Node], list[_Node]]:
    """Reads up to and including MOTION, and returns the joints and the end sites."""
    joints: list[_Node] = []
    sites: list[_Node] = []
    stack: list[tuple[int, _Node]] = []  # The open nodes, each with its index among the joints.
    _expect(statements, "HIERARCHY", "a BVH file, which starts with HIERARCHY")
    while True:
        statement = next(statements, "")
        word, rest = [*statement.split(maxsplit=1), "", ""][:2]
        word = word.upper()
        index, node = stack[-1] if stack else (-1, None)
        in_joint = node is not None and node.name is not None
        if (word in ("ROOT", "JOINT") and (in_joint or node is None)) or (word == "END" and in_joint):
            child = _Node(None if word == "END" else rest, index)
            stack.append((len(joints), child))
            (sites if child.name is None else joints).append(child)
            if max(len(joints), len(sites)) > limits.MAX_JOINTS:
                raise SplError(f"the rig has more than the limit of {limits.MAX_JOINTS} joints.")
            if child.name is not None and len(stack) > limits.MAX_DEPTH:
                raise SplError(f"joints are nested deeper than the limit of {limits.MAX_DEPTH}.")
            _expect(statements, "{", "{")
        elif node is None:
            if word == "MOTION" and joints:
                return joints, sites
            raise _unexpected(statement, "MOTION" if joints else "ROOT")
        elif word == "OFFSET" and node.offset is None:
            node.offset = _numbers(rest, 3)
        elif word == "CHANNELS" and in_joint and node.channels is None:
            node.channels = _channels(rest)
        elif word == "}" and node.offset is not None:
            stack.pop()
        else:
            raise _unexpected(
                statement, "OFFSET" if node.offset is None else "JOINT, End Site or }" if in_joint else "}"
            )


def _blocks(lines: Lines) -> Iterator[dict[int, str]]:
    """The remaining lines by number, some at a time."""
    block, size = {}, 0
    for line in lines:
        block[lines.number] = line
        size += len(line)
        if size > _BLOCK_CHARS:
            yield block
            block, size = {}, 0
    if block:
        yield block


def _parse_block(block: dict[int, str], columns: int, lines: Lines) -> np.ndarray:
    """Parses rows in one call, and halves them on a fault until its line is found."""
    if (table := _table(list(block.values()), columns)) is not None:
        return table
    rows = list(block.items())
    if len(rows) == 1:
        reached, (lines.number, row) = lines.number, rows[0]
        values = _numbers(row, columns)
        lines.number = reached
        return np.array([values])
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return np.concatenate([_parse_block(dict(half), columns, lines) for half in halves])


def _read_rows(lines: Lines, frames: int, joints: list[_Node]) -> np.ndarray:
    """All whole rows, which must be at least `frames`."""
    if not (columns := sum(len(joint.channels or ()) for joint in joints)):
        raise SplError("no joint has any CHANNELS, so the file holds no motion.")
    tables, filled = [], 0
    for block in _blocks(lines):
        tables.append(_parse_block(block, columns, lines))
        filled += len(block)
        check_size(filled, len(joints))
    if filled < frames:
        raise SplError(f"the header says `Frames: {frames}`, but the file ends after {filled}.")
    return np.concatenate(tables)


def _by_joint(table: np.ndarray, joints: list[_Node]) -> _Tracks:
    offsets = np.array([joint.offset for joint in joints])
    angles = np.zeros((len(table), len(joints), 3))
    translations = {0: np.tile(offsets[0], (len(table), 1))}
    columns = iter(table.T)
    for joint, node in enumerate(joints):
        for name in node.channels or ():
            if name in ROTATIONS:
                angles[:, joint, ROTATIONS.index(name)] = next(columns)
            else:
                if joint not in translations:
                    translations[joint] = np.tile(offsets[joint], (len(table), 1))
                translations[joint][:, POSITIONS.index(name)] = next(columns)
    return angles, translations


def _assemble(joints: list[_Node], sites: list[_Node], tracks: _Tracks, fps: float, encoding: str) -> Motion:
    (angles, translations), offsets = tracks, [joint.offset for joint in joints]
    channels = tuple(joint.channels or () for joint in joints)
    return Motion(
        geometry.Skeleton(tuple(str(j.name) for j in joints), tuple(j.parent for j in joints), offsets, unit=""),
        angles_to_rotvec(angles, channels),
        translations.pop(0),
        fps,
        translations,
        end_sites=tuple((site.parent, site.offset or ()) for site in sites),
        channels=channels,
        tracks={EULER_TRACK: angles},
        source=BvhSource(encoding),
    )


def read_bvh(request: Request) -> Motion:
    """Reads a BVH file. Errors name the line, and `read_motion` adds the file."""
    with open_text(request.path) as file:
        lines = Lines(file)
        statements = (match[0].strip() for line in lines for match in _STATEMENT.finditer(line))
        with lines.blamed():
            joints, sites = _read_hierarchy(statements)
            frames = int(_expect(statements, r"Frames\s*:\s*([0-9]{1,30})", "`Frames:` and a whole number")[1])
            check_size(frames, len(joints))
            (frame_time,) = _numbers(_expect(statements, r"Frame\s*Time\s*:(.*)", "`Frame Time:`")[1], 1)
            if not 1 / limits.MAX_FPS <= frame_time <= limits.MAX_FPS:
                raise _unexpected(f"{frame_time:g}", f"a Frame Time of {1 / limits.MAX_FPS:g} to {limits.MAX_FPS:g} s")
            tracks = _by_joint(_read_rows(lines, frames, joints), joints)
    if (rows := len(tracks[0])) > frames:
        request.note(f"the header says `Frames: {frames}`, but {rows} rows follow. All were read.")
    return _assemble(joints, sites, tracks, request.rate(1 / frame_time), file.encoding)
