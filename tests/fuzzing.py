"""Damages files at random, and checks that reading one gives a clip or our own error."""

import re

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from spl_tf import SplError, read_motion

SETTINGS = settings(max_examples=100, derandomize=True, deadline=None, database=None)
_WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"99999999999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b'"x"',
    b"\n",
    b"\0",
    b"\xff",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 10**4), st.sampled_from(_WORDS) | st.binary(max_size=3)), min_size=1, max_size=3
)


def read_damaged(path, data, edits):
    """Writes `data` with some of its words replaced, and reads it. Returns the clip, or None if it was refused."""
    words = re.split(rb"([^\w.]+)", data)
    for place, word in edits:
        words[place % len(words)] = word
    path.write_bytes(b"".join(words))
    try:
        clip = read_motion(path, fps=30)
    except SplError as error:
        assert str(error).startswith(f"{path}: ")
        return None
    assert not np.isinf(clip.positions()).any()
    return clip
