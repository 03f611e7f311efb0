"""`any_spl` as a Keras model: training on several rigs at once, fine-tuning, saving and export."""

import dataclasses
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import rigs
import tensorflow as tf

import spl_tf
from spl_tf import Keypoints, SplError
from spl_tf.cli.main import main
from spl_tf.datasets import walker
from spl_tf.models.any_spl import curves, loss
from spl_tf.models.any_spl.calibration import Misses
from spl_tf.models.any_spl.history import read
from spl_tf.models.any_spl.view import observe
from spl_tf.serving import export, load_exported
from spl_tf.serving.binding import clip_spec
from spl_tf.training import Config, train
from spl_tf.training.mixed.mix import load_mix
from spl_tf.training.mixed.pool import Pool
from spl_tf.training.mixed.sampler import AS_RECORDED, MixedSampler, Variety

WALK = walker("walk", 0)


@pytest.fixture(scope="module")
def human():
    return spl_tf.load_model("any_spl_human")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A folder of BVH files on a small rig, and one of keypoints with gaps."""
    home = tmp_path_factory.mktemp("mix")
    (home / "small, rig").mkdir(), (home / "points").mkdir()
    for number in range(10):
        rigs.take(frames=120, seed=number).write(home / "small, rig" / f"{number}.bvh")
        points = walker("wave", number)[:120].positions()
        points[np.random.default_rng(number).random(points.shape[:2]) < 0.1] = np.nan
        points[40:110] = np.nan if number == 0 else points[40:110]
        spl_tf.write_motion(home / "points" / f"{number}.npz", Keypoints(points, 30, parents=WALK.skeleton.parents))
    return home


def test_a_mix_is_drawn_by_its_weights_and_a_step_repeats(source):
    mix = load_mix(Config(source=str(source), mix=("small, rig,weight=3", "points,weight=1")))
    pool = Pool([(data, "all", weight) for data, weight in mix])
    assert np.mean(MixedSampler(pool, 800, variety=AS_RECORDED)(0)["has_turns"]) == pytest.approx(0.75, abs=0.05)
    first, again, other = (MixedSampler(pool, 64)(step) for step in (3, 3, 4))
    assert all(np.isfinite(first[name]).all() and np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["points"], other["points"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mix": ("points,weight=1", "small, rig")}, "weight to every"),
        ({"mix": ("points,weight=-1",)}, "positive"),
        ({"mix": ("points",), "model": "fast_spl"}, "Only any_spl"),
        ({"mix": ("small, rig",), "options": {"posed": 1}}, "one dataset of rotations"),
    ],
)
def test_a_wrong_mix_is_refused(source, tmp_path, settings, message):
    with pytest.raises(SplError, match=message):
        train(Config(**{"model": "any_spl", "source": str(source), **settings}), tmp_path)


def test_the_runner_trains_on_two_rigs_and_remembers_both(source, tmp_path):
    options = {"units": 8, "blocks": 1, "heads": 1, "sampled": 2, "learning_rate": 0.02, "algorithm": "adam"}
    mix = ("small, rig", "points")
    config = Config("any_spl", options, source=str(source), mix=mix, steps=60, batch_size=16, validations=6, xla=False)
    result = train(config, tmp_path)
    assert {report.protocol for report in result.reports} == {"world"}
    assert all(report.shares["pose"][1] < 0.8 for report in result.reports)
    model = spl_tf.load_model(tmp_path)
    assert model.spec is None and len(model.trained_on) == sum(len(data.clips("train")) for data, _ in load_mix(config))
    assert np.abs(model.snapshot().net.weights["calibration"]).max() > 0
    assert main(["evaluate", f"--model={tmp_path}"]) != 0  # It would not know which dataset is meant.


def test_a_folder_fine_tunes_the_pretrained_model_which_is_kept_if_that_only_harms(human, source, tmp_path, capsys):
    flags = ["train", "--dataset=folder", f"--source={source / 'small, rig'}", "--steps=1", "--batch_size=4", "--noxla"]
    assert not main([*flags, f"--workdir={tmp_path / 'default'}", "--score_splits=test"])
    assert "fine-tunes any_spl_human" in capsys.readouterr().out
    tuned, data = spl_tf.load_model(tmp_path / "default"), spl_tf.load_dataset("folder", source / "small, rig")
    assert tuned.spec == data.spec and tuned.predict(data.arrays("test")[0]).shape == data.arrays("test")[1].shape
    assert len(spl_tf.forecast(tuned, WALK[:60])) == 12  # It still takes any rig.

    config = Config(init_from="any_spl_human", options={"learning_rate": 1.0, "algorithm": "adam"})
    result = train(
        dataclasses.replace(config, steps=1, batch_size=4, xla=False, score_splits=()), tmp_path / "harm", data
    )
    assert "started from" in result.notes[-1]
    np.testing.assert_array_equal(*(spl_tf.forecast(model, WALK[:60]).rotations for model in (result.model, human)))


def test_tuning_to_one_rig_lowers_its_mpjpe_and_keeps_a_radius(source, tmp_path):
    options = {"units": 8, "blocks": 1, "heads": 1, "sampled": 1, "learning_rate": 0.02, "algorithm": "adam"}
    options |= {"posed": 10, "pass_seconds": 0.6}
    data = spl_tf.load_dataset("folder", source / "small, rig")
    train(Config("any_spl", options, steps=40, batch_size=8, validations=2, xla=False, score_splits=()), tmp_path, data)
    model, (seed, future) = spl_tf.load_model(tmp_path), data.arrays("test")
    assert model.spec == data.spec and model.training_horizon == round(0.6 * data.spec.fps)
    assert json.loads((tmp_path / "config.json").read_text())["config"]["mirror"]
    true, ours, held = map(data.spec.body_positions, (future, model.predict(seed), seed[:, -1:]))
    assert np.linalg.norm(ours - true, axis=-1).mean() < 0.8 * np.linalg.norm(held - true, axis=-1).mean()
    assert np.abs(model.snapshot().net.weights["calibration"]).max() > 0


def test_a_headset_alone_is_no_body_so_its_folder_trains_fast_spl(tmp_path):
    head = spl_tf.Skeleton(("head",), (-1,), [[0, 0, 0]])
    for take in range(5):
        walk = walker("walk", take)
        spl_tf.write_motion(
            tmp_path / f"clips/{take}.bvh", spl_tf.Motion(head, walk.rotations[:, :1], walk.path(15), 30)
        )
    flags = ["--dataset=folder", f"--source={tmp_path / 'clips'}", "--steps=1", "--noxla", "--score_splits="]
    assert not main(["train", *flags, f"--workdir={tmp_path / 'run'}"])
    assert spl_tf.load_model(tmp_path / "run").name == "fast_spl"


def test_calibration_gives_each_level_its_share_of_other_windows(human, walkers):
    sampler = MixedSampler(Pool([(walkers, "train", 1)]), 128, variety=Variety())
    net = human.snapshot().net
    fitted, other = (Misses.of(net, [sampler(first), sampler(first + 1)]) for first in (0, 2))
    for factor in (0.3, 1, 3):  # As if the network were too sure, or too unsure.
        correction = fitted._replace(distances=factor * fitted.distances).correction()
        inside = other._replace(distances=factor * other.distances).inside(correction)
        assert np.moveaxis(inside, 2, 3)[other.known].mean(axis=0) == pytest.approx(curves.LEVELS, abs=0.05)


def test_a_sampled_window_is_true_to_its_clip(walkers):
    """Its points keep their distances where bones join them, and go on smoothly from the seed into the truth."""
    batch = MixedSampler(Pool([(walkers, "train", 1)]), 64, variety=AS_RECORDED)(0)
    seed, tree, truth = loss.unpack(batch)
    view = observe(read(seed), tree)
    steps = np.linalg.norm(loss.true_moves(view, truth)[..., 1], axis=-1) / np.maximum(truth.leads[:, 1:2], 1e-3)
    speeds = np.linalg.norm(np.diff(seed.points[:, -2:], axis=1)[:, 0], axis=-1) / seed.ages[:, -2:-1]
    assert np.corrcoef(steps.ravel(), (speeds / view.size[:, None]).ravel())[0, 1] > 0.8


def test_a_bound_model_shares_its_weights_and_is_saved_with_its_rig(tmp_path, walkers):
    free = spl_tf.create_model("any_spl", None, units=8, blocks=1, heads=1, algorithm="adam", weight_decay=0.0)
    bound, (seed, future) = free.for_spec(walkers.spec), walkers.fixed("train")[:8].cut()
    before = spl_tf.forecast(free, WALK[:60]).positions()
    bound.compile(run_eagerly=True)
    first, *_, last = (bound.train_on_batch(seed, future) for _ in range(4))
    assert last < first
    assert np.abs(spl_tf.forecast(free, WALK[:60]).positions() - before).max() > 1e-3
    bound.save(tmp_path / "bound.keras")
    np.testing.assert_array_equal(
        spl_tf.load_model(tmp_path / "bound.keras").predict(seed)["rotations"], bound.predict(seed)["rotations"]
    )
    with pytest.raises(SplError, match="for_spec"):
        free.fit(seed, future)


def test_a_bound_model_keeps_its_horizon_and_holds_the_joints_that_its_spec_leaves_out(human):
    clip, knee = WALK[:60], WALK.names.index("left_knee")
    spec = clip_spec(clip).replace(modelled=set(range(22)) - {knee}, fps=10, horizon=2)
    future = spl_tf.forecast(human.for_spec(spec), clip)
    assert len(future) == 6 and np.ptp(future.rotations[:, knee + 1], axis=0).max() > 0.01
    np.testing.assert_allclose(future.rotations[:, knee], clip.rotations[[-1] * 6, knee], atol=1e-6)


def test_a_forecast_follows_a_change_to_any_weight():
    model = spl_tf.create_model("any_spl", None, units=8, blocks=1, heads=1)
    before = spl_tf.forecast(model, WALK[:60]).positions()
    (filters,) = (weight for weight in model.weights if weight.name == "move_filters")
    filters.assign(filters + 0.01)
    assert np.abs(spl_tf.forecast(model, WALK[:60]).positions() - before).max() > 1e-3


def test_tensors_give_what_numpy_gives_over_several_passes(human, walkers):
    seed = walkers.fixed("test")[:2].cut()[0] | {"noise": np.random.default_rng(0).normal(size=(2, 16))}
    bound = human.for_spec(walkers.spec)
    expected = bound.forecast(seed, 20)
    for name, values in bound.extend(seed, 20).items():
        np.testing.assert_allclose(values, expected[name], atol=2e-3)


def test_the_signatures_that_share_a_trace_each_give_their_own_forecast(walkers, tmp_path):
    bound = spl_tf.create_model("any_spl", walkers.spec, units=8, blocks=1, heads=1)
    bound.export(tmp_path)
    served = tf.saved_model.load(str(tmp_path))
    seed = walkers.fixed("test")[:2].cut()[0] | {"noise": np.float32(np.random.default_rng(0).normal(size=(2, 16)))}
    for fields, signature in enumerate(["forecast", "forecast_with_root", "sample"], 1):
        given = {name: seed[name] for name in bound.reads[:fields]}
        found, expected = served.signatures[signature](horizon=20, **given), bound.forecast(given, 20)
        assert set(found) == {"positions", *expected}
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("format", "as_points"), [("onnx", False), ("litert", True)])
def test_an_export_gives_the_forecast_and_the_radius(human, tmp_path, format, as_points):
    clip = Keypoints(WALK[:60].positions(), 30, parents=WALK.skeleton.parents) if as_points else WALK[:60]
    export(human.for_spec(clip_spec(clip)), tmp_path / "model", format, root_motion=not as_points)
    seed = {"positions": clip.positions()}
    if not as_points:
        seed = {"rotations": clip.rotations, "root_positions": clip.root_positions}
    seed = {name: np.float32(values[None]) for name, values in seed.items()}
    found = load_exported(tmp_path / "model", format)(seed)
    np.testing.assert_allclose(found["radius"][0, ..., 1], spl_tf.forecast_radius(human, clip), rtol=0.01)
    expected = spl_tf.forecast(human, clip)
    pose = "positions" if as_points else "rotations"
    np.testing.assert_allclose(found[pose][0], expected.positions() if as_points else expected.rotations, atol=2e-3)


def test_the_demo_beats_holding_still_on_each_rig_and_its_last_line_works(tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/demo.py"))["main"](tmp_path)
    printed = capsys.readouterr().out
    shares = [int(share) for share in re.findall(r"(\d+)%", printed)]
    assert len(shares) == 3 and max(shares) < 60
    assert not main(printed.splitlines()[-1].split()[1:])
    assert len(spl_tf.read_motion(tmp_path / "next.bvh")) == 12
