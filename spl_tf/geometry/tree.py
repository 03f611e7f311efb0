"""Trees given as a list of parents, with -1 for a root. Joints may come in any order."""

import functools
from collections.abc import Sequence

from spl_tf import limits
from spl_tf.errors import SplError


def ancestors(parents: Sequence[int]) -> list[list[int]]:
    """Each joint's ancestors, nearest first. Raises if `parents` is not a forest within the limits."""
    return [list(chain) for chain in _ancestors(tuple(parents))]


@functools.lru_cache(maxsize=64)
def _ancestors(parents: tuple[int, ...]) -> list[list[int]]:
    if not 0 < len(parents) <= limits.MAX_JOINTS:
        raise SplError(f"`parents` must list 1 to {limits.MAX_JOINTS} joints, but lists {len(parents)}.")
    for joint, parent in enumerate(parents):
        if parent not in range(-1, len(parents)):
            raise SplError(f"`parents[{joint}]` is {parent}; expected -1 or a joint from 0 to {len(parents) - 1}.")
    chains = []
    for joint, parent in enumerate(parents):
        chain: dict[int, None] = {}
        while parent >= 0:
            if parent in chain:
                raise SplError(f"`parents` has a cycle through joint {parent}; expected a tree.")
            chain[int(parent)] = None
            parent = parents[parent]
        if len(chain) >= limits.MAX_DEPTH:
            raise SplError(f"Joint {joint} is nested {len(chain) + 1} deep; the limit is {limits.MAX_DEPTH}.")
        chains.append(list(chain))
    return chains


def levels(parents: Sequence[int]) -> list[list[int]]:
    """The joints at each depth, roots first."""
    depths = [len(chain) for chain in ancestors(parents)]
    return [[joint for joint, depth in enumerate(depths) if depth == level] for level in range(max(depths) + 1)]


def subtree_parents(parents: Sequence[int], kept: Sequence[int]) -> tuple[int, ...]:
    """The parents among `kept`, as indices into it: each joint's nearest kept ancestor."""
    index = {joint: position for position, joint in enumerate(kept)}
    chains = ancestors(parents)
    return tuple(next((index[above] for above in chains[joint] if above in index), -1) for joint in kept)


def merge_index(some: Sequence[int], joints: int) -> list[int]:
    """Where each joint is in values for `some` joints followed by values for all, preferring the first."""
    return [some.index(joint) if joint in some else len(some) + joint for joint in range(joints)]
