import numpy as np
import pytest

from spl_tf import Keypoints, Motion, SplError
from spl_tf.geometry import humans
from spl_tf.io import LAYOUTS

H36M_17 = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]


def waving(skeleton=humans.SMPL, frames=40):
    """Positions of a body whose joints all swing a little."""
    phases = np.random.default_rng(0).uniform(0, 6, (len(skeleton), 3))
    rotations = 0.2 * np.sin(np.arange(frames)[:, None, None] / 6 + phases)
    return Motion(skeleton, rotations, np.linspace([1, 1, 0], [1, 1, 1], frames), 30).positions()


def test_an_array_and_a_rate_are_enough():
    points = waving()
    clip = Keypoints(points, fps=30)
    assert (len(clip), clip.fps, clip.layout, clip.names[0], clip.up_axis()) == (40, 30, "smpl22", "pelvis", "y")
    np.testing.assert_array_equal(clip.positions(), points)
    np.testing.assert_array_equal(clip[10:20:2].positions(), points[10:20:2])
    assert (clip[10:20:2].fps, clip[-1:].skeleton.parents) == (15, humans.SMPL.parents)
    np.testing.assert_allclose(clip.resample(60).positions()[1], points[:2].mean(axis=0))
    lengths = [np.linalg.norm(skeleton.offsets, axis=1) for skeleton in (clip.skeleton, humans.SMPL)]
    np.testing.assert_allclose(*lengths, atol=1e-9)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_one_tree_and_is_known_by_its_names_in_any_order(name):
    layout = LAYOUTS[name]
    assert layout.parents.count(-1) == 1 and len(layout.names) == int(name[-2:])
    points = np.random.default_rng(0).normal(size=(3, len(layout.names), 3))
    assert Keypoints(points, 30, layout=name.upper()).names == layout.names
    clip = Keypoints(points, 30, names=[f"Ann:{name.upper()}" for name in layout.names[::-1]])
    last = len(layout.names) - 1
    assert clip.parents[::-1] == tuple(last - parent if parent >= 0 else -1 for parent in layout.parents)


def test_the_data_decides_between_layouts_and_overrules_a_mere_count():
    assert Keypoints(waving(humans.H36M)[:, H36M_17], 30).layout == "h36m17"
    order = np.random.default_rng(1).permutation(22)
    clip = Keypoints(waving()[:, order], 30)
    assert clip.layout is None and clip.names[1] == "point_1"
    wrist, elbow = (list(order).index(humans.SMPL.names.index(name)) for name in ("left_wrist", "left_elbow"))
    assert clip.parents[wrist] == elbow


def test_every_way_of_marking_a_lost_point_gives_nan():
    points, confidence = waving(), np.ones((40, 22))
    points[1, 1, 0], points[2, 2], points[3, 3], points[4, 4, 2], confidence[5, 5] = np.nan, -1, 0, np.inf, 0.1
    masked = np.ma.array(points)
    masked[6, 6] = np.ma.masked
    clip = Keypoints(masked, 30, confidence=confidence)
    assert np.argwhere(~clip.seen()).tolist() == [[k, k] for k in range(1, 7)]
    assert np.isnan(clip.positions()[~clip.seen()]).all() and points[2, 2, 0] == -1
    assert not Keypoints(np.dstack([points, confidence]), 30).seen()[5, 5]


def test_a_point_that_is_really_at_the_origin_is_seen():
    points = waving()
    assert Keypoints(points - points[:, :1], 30).seen().all() and Keypoints(points - points[0, 0], 30).seen().all()


def test_uneven_times_are_resampled_and_a_pause_is_unseen():
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.05, 40))
    times[20:] += 1
    clip = Keypoints(np.eye(3) + times[:, None, None], fps=50, times=times + 1e9)
    ticks = times[-1] - np.arange(len(clip))[::-1] / 50
    seen = clip.seen()[:, 0]
    assert 49 <= (~seen).sum() <= 52 and seen[-1]
    np.testing.assert_allclose(clip.positions()[seen, 0, 1], ticks[seen], atol=0.011)
    np.testing.assert_allclose(clip.positions()[-20:, 0, 1], ticks[-20:], atol=1e-5)
    rounded = Keypoints(waving(), times=np.round(np.arange(40) / 30, 3))
    assert rounded.fps == pytest.approx(30, rel=1e-3)
    np.testing.assert_array_equal(rounded.positions(), waving())


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (waving()[..., :2], {}, "2D"),
        (waving() * [1, 1, 0], {}, "2D"),
        (np.dstack([500 * waving()[..., :2], np.linspace(0.4, 1, 880).reshape(40, 22)]), {}, "2D: pixels"),
        (waving().reshape(40, 66), {}, r"\(frames, points, 3\)"),
        (waving(), {"fps": None}, "give `fps`"),
        (waving(), {"layout": "coco17"}, "17 points"),
        (waving(), {"layout": "hand"}, "Choose from: coco17"),
        (waving(), {"names": ["a"]}, "each of the 22"),
        (waving(), {"parents": [0] * 22}, "cycle"),
        (waving(), {"up": "north"}, "up axis"),
        (waving(), {"confidence": np.ones(22)}, "confidence"),
        (waving(), {"times": -np.arange(40)}, "must rise"),
        (waving()[:0], {}, "1 to"),
    ],
)
def test_bad_points_are_refused(points, options, message):
    with pytest.raises(SplError, match=message):
        Keypoints(points, **{"fps": 30, **options})
