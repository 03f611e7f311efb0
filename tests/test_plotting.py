import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
import rigs
from matplotlib.colors import to_rgb
from PIL import Image, ImageSequence
from scipy.spatial.transform import Rotation

from spl_tf import Keypoints, Motion, Spec, SplError, read_motion
from spl_tf.datasets import walker
from spl_tf.geometry import humans
from spl_tf.plotting import animate, plot_errors, pose_strip, side_by_side, style
from spl_tf.plotting.scene import project, stage

AWKWARD = r"_$\frac{$ <script>"


@pytest.fixture
def walk(tmp_path):
    return read_motion(rigs.take(rigs.STATIC_ROOT, frames=30, fps=25, swing=8).write(tmp_path / "walk.bvh"))


def shows(image, colour):
    return (np.asarray(image.convert("RGB")) == np.rint(255 * np.array(to_rgb(colour)))).all(axis=-1).sum() > 100


@pytest.mark.parametrize(("turn", "up"), [(("x", 0), None), (("x", 90), None), (("x", 180), "-y"), (("z", -90), "x")])
def test_a_figure_stands_upright_on_the_floor_whichever_axis_is_up(walk, turn, up):
    rotations = walk.rotations.copy()
    rotations[:, 0] = Rotation.from_euler(*turn, degrees=True).as_rotvec()
    turned = walk.replace(rotations=rotations)
    scene = stage(turned[:20], turned[20:], None, None, up)
    heights = scene.seed[..., 2]
    assert scene.seed.shape[1] == 1 + 6 + 3  # The root, bones and tips, but no bone from the static root to the hips.
    assert (heights[:, 2, 1] > heights[:, 0, 0] + 0.2).all()  # The head is above the hips.
    np.testing.assert_allclose(heights.min(axis=(1, 2)), 0, atol=0.03)
    assert scene.forecasts[""][-1, 0, 0, 0] > scene.seed[0, 0, 0, 0]


def test_a_still_body_with_one_moving_joint_is_drawn_whole(walk):
    still = walk.at(np.zeros(5), walk.fps)
    still.rotations[:, 7, 0] = np.linspace(0, 1, 5)
    assert stage(still, still, None, None, None).seed.shape[1] == 1 + 6 + 3


def test_the_gif_plays_the_seed_and_then_each_forecast_over_the_truth(walk, tmp_path):
    held = walk.at(np.full(10, 19), walk.fps)
    animation = animate(walk[:20], {AWKWARD: held, "exact": walk[20:]}, walk[20:], slow_motion=2)
    animation.save(tmp_path / "walk.gif")
    with Image.open(tmp_path / "walk.gif") as gif:
        frames = [frame.copy() for frame in ImageSequence.Iterator(gif)]
    assert frames[0].size == (640, 320) and shows(frames[0], "white")
    assert [frame.info["duration"] for frame in frames[:-1]] == [40] * 20 + [80] * 9
    assert [shows(frame, style.FORECAST) for frame in frames] == [False] * 20 + [True] * 10
    assert shows(frames[-1].crop((0, 0, 320, 290)), style.TRUTH)
    assert not shows(frames[-1].crop((320, 0, 640, 290)), style.TRUTH)  # The exact forecast hides it.
    html = animation._repr_html_()
    assert "script>" not in html
    assert base64.b64decode(html.split("base64,")[1].removesuffix('">')) == (tmp_path / "walk.gif").read_bytes()


def test_arrays_with_a_spec_draw_as_the_motion_does(walk):
    spec = Spec(walk.skeleton, "y", range(1, 8), walk.fps, 20, 10, root=1)
    seed, future = ({"rotations": m.rotations, "root_positions": m.positions()[:, 1]} for m in (walk[:20], walk[20:]))
    tipless = walk.replace(end_sites=())
    found, expected = stage(seed, future, None, spec, None), stage(tipless[:20], tipless[20:], None, spec, None)
    np.testing.assert_allclose(found.forecasts[""], expected.forecasts[""], atol=1e-9)
    bare = stage(seed["rotations"], future["rotations"], None, spec, None)
    np.testing.assert_allclose(bare.forecasts[""][..., 2].min(axis=(1, 2)), 0, atol=1e-9)


def test_a_strip_has_a_row_for_each_forecast_and_the_right_times(walk):
    figure = pose_strip(walk[:20], {AWKWARD: walk[20:], "short": walk[20:24]}, walk[20:], poses=2)
    assert [axes.get_ylabel() for axes in figure.axes] == [AWKWARD, "short"]
    assert [label.get_text() for label in figure.axes[1].get_xticklabels()] == ["-200 ms", "0 ms", "200 ms", "400 ms"]
    assert [len(axes.collections) for axes in figure.axes] == [6, 4]
    assert shows(Image.open(io.BytesIO(figure._repr_png_())), style.FORECAST)


def test_smpl_is_drawn_standing_whichever_way_its_world_is_turned():
    for turn in (0, np.pi / 2, np.pi):
        rotations = np.zeros((4, 22, 3))
        rotations[:, 0, 0] = turn
        clip = Motion(humans.SMPL, rotations, np.zeros((4, 3)), 30)
        assert stage(clip, clip, None, None, None).seed[0, 15, 1, 2] > 0.9  # The head.


def test_keypoints_are_drawn_with_their_gaps_and_with_spheres_about_the_limbs_ends(walk):
    points = walk.positions()[:, 1:]
    points[5:9, 0] = points[10] = points[15:20, 4] = np.nan
    clip = Keypoints(points, 25, parents=[-1, 0, 1, 0, 3, 0, 5])
    scene = stage(clip[:20], clip[20:], None, None, None, radius=np.full((10, 7), 10.0))
    assert np.isnan(scene.seed[-1, :, 1, 0]).sum() == 1 and np.isfinite(scene.seed[:, 0]).all()
    np.testing.assert_allclose(scene.outlines[..., :-1, :].mean(axis=2)[:, 0], project(scene.forecasts[""][:, 0, 0]))
    assert np.ptp(scene.outlines[0, 0, :, 0]) == pytest.approx(20 / 105, rel=0.05)
    gif = Image.open(io.BytesIO(animate(clip[:20], clip[20:], radius=np.full((10, 7), 20.0)).gif))
    gif.seek(gif.n_frames - 1)
    assert shows(gif, style.SPHERE)
    assert shows(Image.open(io.BytesIO(pose_strip(clip[:20], clip[20:])._repr_png_())), style.SEED)


def test_a_list_of_futures_is_a_fan_in_one_panel(walk):
    futures = [walk[20:], *(walk.at(np.full(10, frame), walk.fps) for frame in (19, 15, 10))]
    gif = Image.open(io.BytesIO(animate(walk[:20], futures).gif))
    gif.seek(gif.n_frames - 1)
    assert gif.size == (320, 320) and shows(gif, style.FAN)
    assert len(pose_strip(walk[:20], futures, poses=2).axes[0].collections) == 2 + 2 * 4


def report(scores, protocol="amass"):
    return SimpleNamespace(protocol=protocol, horizons_ms=[100, 400], metrics={"angle": {"mean": scores}})


def test_error_curves_hold_the_reports_numbers_and_names():
    figure = plot_errors({AWKWARD: report([1, 3]), "b": report([2, 5])})
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [[[100, 1], [400, 3]], [[100, 2], [400, 5]]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [AWKWARD, "b"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_mistake_is_named(walk):
    mistakes = {
        "one protocol": lambda: plot_errors({"a": report([1, 2]), "b": report([1, 2], "h36m_euler")}),
        "Unknown metric 'pck'": lambda: plot_errors({"a": report([1, 2])}, "pck"),
        "also give `spec=`": lambda: animate(walk.rotations, walk.rotations),
        "one frame rate": lambda: animate(walk, walk[::2]),
        "Unknown up axis": lambda: pose_strip(walk, walk, up="w"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(SplError, match=message):
            mistake()


def test_animations_side_by_side_keep_each_ones_pictures_and_the_longer_ones_length():
    walk = walker()
    short, long = (animate(walk[:4], walk[4:end]) for end in (5, 8))
    *parts, joined = (Image.open(io.BytesIO(one.gif)) for one in (short, long, side_by_side(short, long)))
    for image in (*parts, joined):
        image.seek(image.n_frames - 1)
    expected = np.hstack([part.convert("RGB") for part in parts]).astype(int)
    np.testing.assert_allclose(joined.convert("RGB"), expected, atol=16)  # Pillow matches colours coarsely.
