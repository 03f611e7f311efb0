import dataclasses
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import keras
import numpy as np
import pytest
import toys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spl_tf
from spl_tf.datasets import Dataset, store
from spl_tf.errors import SplError
from spl_tf.models import BaseModel, zoo
from spl_tf.training import Config, checkpoint, folder, train
from spl_tf.training.task import Task

# Dropout, a step counter and a schedule: all of them must survive a restart.
OPTIONS = {"units": 8, "layers": 1, "dropout": 0.2, "truth_decay": 0.98, "schedule": "cosine"}
CONFIG = Config("quaternet", OPTIONS, steps=100, batch_size=4, validations=2, keep="last", mirror=True, xla=False)
# The gradient is always clipped, and nothing is random, so that several devices must agree with one.
SHARED = Config(
    "seq2seq_spl", {"units": 8, "head_units": 8, "clip": 0.01}, steps=6, batch_size=8, validations=1, xla=False
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toys.dataset(tmp_path_factory.mktemp("toy") / "data")


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    return workdir, train(CONFIG, workdir, data)


@pytest.fixture(scope="module")
def one_device(data, tmp_path_factory):
    return train(SHARED, tmp_path_factory.mktemp("single"), data).model


def start(data, workdir, config, *blow, **environment):
    script = Path(__file__).with_name("toy_run.py")
    arguments = [script, data.folder, workdir, json.dumps(dataclasses.asdict(config)), *blow]
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def assert_same_weights(a, b, atol=0.0):
    for ours, theirs in zip(a.get_weights(), b.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=atol, rtol=0)


def test_the_run_folder_holds_config_versions_model_scores_and_logs(unbroken):
    workdir, result = unbroken
    record, scores = (json.loads((workdir / name).read_text()) for name in ("config.json", "scores.json"))
    assert (record["config"]["speed"], record["config"]["seed"], record["format_version"]) == (1.0, 0, 1)
    assert "keras" in record["versions"]
    assert [report["split"] for report in scores["reports"]] == ["validation", "test"]
    assert [row["step"] for row in scores["history"]] == [50, 100]
    assert [event.step for event in EventAccumulator(str(workdir / "logs")).Reload().Tensors("validation")] == [50, 100]
    assert_same_weights(spl_tf.load_model(workdir), result.model)


def test_a_killed_run_resumes_to_the_same_weights(data, unbroken, tmp_path):
    assert start(data, tmp_path, CONFIG, signal.SIGKILL.value, 63).wait(300) == -signal.SIGKILL
    (tmp_path / ".partial-left").mkdir()
    steps = []
    result = train(CONFIG, tmp_path, data, lambda _, progress: steps.append(progress.step))
    assert steps[0] == 61
    assert not list(tmp_path.glob(".partial-*"))
    assert_same_weights(result.model, unbroken[1].model)


def test_ctrl_c_keeps_a_usable_model_and_resumes(data, unbroken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(CONFIG, tmp_path, data, lambda _, progress: progress.step == 5 and signal.raise_signal(signal.SIGINT))
    assert spl_tf.load_model(tmp_path).steps_done.numpy() == 6
    assert_same_weights(train(CONFIG, tmp_path, data).model, unbroken[1].model)


def test_a_run_folder_is_not_shared_or_overwritten(data, unbroken, tmp_path):
    workdir, _ = unbroken
    before = (workdir / "model.keras").read_bytes()
    with pytest.raises(SplError, match="seed was 0, not 1"):
        train(dataclasses.replace(CONFIG, seed=1), workdir, data)
    with pytest.raises(SplError, match="the data has changed"):
        train(CONFIG, workdir, toys.dataset(tmp_path / "data", fingerprint="other"))
    with filelock.FileLock(workdir / ".lock"), pytest.raises(SplError, match="Another run is using"):
        train(CONFIG, workdir, data)
    assert (workdir / "model.keras").read_bytes() == before
    (tmp_path / "model.keras").write_text("mine")
    with pytest.raises(SplError, match="not a run folder"):
        train(CONFIG, tmp_path, data)


def test_a_run_without_its_checkpoint_keeps_its_model(data, unbroken, tmp_path):
    shutil.copytree(unbroken[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint.npz").unlink()
    train(CONFIG, tmp_path, data, lambda *_: pytest.fail("A finished run is not trained again."))
    assert (tmp_path / "scores.json").read_bytes() == (unbroken[0] / "scores.json").read_bytes()
    (tmp_path / "scores.json").unlink()
    with pytest.raises(SplError, match="cannot go on"):
        train(CONFIG, tmp_path, data)
    assert (tmp_path / "model.keras").read_bytes() == (unbroken[0] / "model.keras").read_bytes()


def test_a_checkpoint_does_not_depend_on_the_order_of_the_layers(tmp_path):
    def made(*names):
        model = BaseModel()
        for name in names:
            setattr(model, name, keras.layers.Dense(2))
            getattr(model, name).build((2,))
        model.compile()
        model.optimizer.build(model.trainable_variables)
        return model

    first, second = made("a", "b"), made("b", "a")
    first.optimizer.apply([keras.ops.ones((2, 2))], [first.a.kernel])
    checkpoint.save(tmp_path, checkpoint.run_state(first), folder.Progress())
    checkpoint.restore(tmp_path, checkpoint.run_state(second))
    for model in (first, second):
        model.optimizer.apply([keras.ops.eye(2)], [model.a.kernel])
    np.testing.assert_array_equal(second.a.kernel, first.a.kernel)
    np.testing.assert_array_equal(second.b.kernel, first.b.kernel)


@keras.saving.register_keras_serializable(package="tests")
class Level(BaseModel):
    """A model without a rig: one number, which rises as it trains."""

    def __init__(self, spec=None, **kwargs):
        super().__init__(**kwargs)
        self.level = self.add_weight((), "zeros")

    def call(self, inputs):
        return inputs + self.level

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return -keras.ops.mean(y_pred)


class Overshooting(Task):
    """Its validation error is lowest at the level 0.3."""

    def prepare(self, config, model):
        self.validates = True

    def batch(self, step):
        return np.zeros((2, 1), "float32"), np.zeros((2, 1), "float32")

    def validate(self, model):
        return abs(float(model.level) - 0.3)

    def score(self, model):
        return []


@pytest.mark.parametrize(("keep", "level"), [("best", 0.3), ("last", 0.6)])
def test_a_task_trains_a_model_without_a_rig_and_keeps_the_chosen_weights(keep, level, tmp_path, monkeypatch):
    monkeypatch.setitem(zoo.MODELS, "level", Level)
    config = Config("level", {"learning_rate": 0.1}, steps=6, batch_size=2, validations=6, keep=keep)
    for model in (train(config, tmp_path, Overshooting([])).model, spl_tf.load_model(tmp_path)):
        assert float(model.level) == pytest.approx(level, abs=1e-3)


def test_a_nan_loss_stops_the_run_and_keeps_the_best_model(data, tmp_path):
    poisoned = Dataset(data.folder)
    poisoned.frames = data.frames.copy()

    def poison(_, progress):
        if progress.step == 10:
            poisoned.frames[:] = np.nan

    with pytest.raises(SplError, match=r"diverged at step .* NaN"):
        train(dataclasses.replace(SHARED, steps=50, validations=10), tmp_path, poisoned, poison)
    assert all(np.isfinite(weight).all() for weight in spl_tf.load_model(tmp_path).get_weights())


def test_a_full_disk_leaves_the_last_good_checkpoint(tmp_path, monkeypatch):
    def fill(path, *args, **kwargs):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    checkpoint.save(tmp_path, {}, folder.Progress(step=7))
    monkeypatch.setattr(np, "savez", fill)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save(tmp_path, {}, folder.Progress(step=8))
    assert checkpoint.restore(tmp_path, {}).step == 7
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.npz"]


def test_fine_tuning_starts_from_the_weights_and_keeps_the_statistics(data, unbroken, tmp_path):
    workdir, first = unbroken
    config = Config(init_from=str(workdir), steps=2, batch_size=4, train_split="train+validation", xla=False)
    result = train(config, tmp_path, data)
    np.testing.assert_array_equal(result.model.codec.moving, first.model.codec.moving)
    gap = np.abs(result.model.backbone.cores[0].kernel.numpy() - first.model.backbone.cores[0].kernel.numpy()).max()
    assert 0 < gap < 1e-3
    assert [report.split for report in result.reports] == ["test"]
    assert first.model.trained_on == data.fingerprints("train")


def test_fine_tuning_remembers_what_the_first_model_saw_and_does_not_validate_on_it(data, unbroken, tmp_path):
    tasks, config = [], Config(init_from=str(unbroken[0]), steps=1, batch_size=4, train_split="test", xla=False)
    moved = Dataset(data.folder)
    moved._entries = [dataclasses.replace(data.clips("train")[0], split="validation"), *data.clips("test")]
    result = train(config, tmp_path, moved, on_start=tasks.append)
    assert not tasks[0].validates and not result.reports
    assert any("trained on every clip" in note for note in result.notes)
    assert spl_tf.load_model(tmp_path).trained_on == data.fingerprints("train+test")


def test_a_held_out_copy_of_a_training_clip_is_named_before_training_and_not_scored(tmp_path):
    poses, splits = toys.swings(2, 60)[[0, 0, 1, 0]], ["train", "validation", "validation", "test"]
    clips = [store.Recording(f"clip{k}", split, poses[k], np.zeros((60, 3)), 40) for k, split in enumerate(splits)]
    result = train(dataclasses.replace(SHARED, steps=1), tmp_path / "run", toys.dataset(tmp_path / "data", clips))
    assert [(report.split, list(report.left_out)) for report in result.reports] == [("validation", ["clip1"])]
    assert "trained on 1 of the 1 clips" in result.notes[0] and result.notes[1].endswith("clip1.")


def test_a_run_folder_of_an_earlier_release_resumes(tmp_path):
    stored = Path(__file__).with_name("stored")
    shutil.copytree(stored / "run_v1", tmp_path / "run")
    steps = []
    config, data = folder.read_config(tmp_path / "run"), Dataset(stored / "data_v1")
    train(config, tmp_path / "run", data, lambda _, progress: steps.append(progress.step))
    assert steps == [4, 5, 6]


def test_an_earlier_releases_run_finds_the_data_and_the_clips_that_it_trained_on(tmp_path):
    stored = Path(__file__).with_name("stored")
    shutil.copytree(stored / "data_v1", tmp_path / "data/walkers/any/packed")
    run = Path(shutil.copytree(stored / "run_v1", tmp_path / "run"))
    record = json.loads((run / "config.json").read_text())
    record["config"]["data_dir"] = str(tmp_path / "data")
    record["config"]["init_from"] = "fast_spl_smpl"
    (run / "config.json").write_text(json.dumps(record))
    config = folder.read_config(run)
    own, inherited = folder.earlier_data(run).fingerprints("train"), spl_tf.load_model("fast_spl_smpl").trained_on
    assert len(own) > 0 and spl_tf.load_model(run / "model.keras").trained_on == own | inherited
    assert folder.earlier_data(run, dataclasses.replace(config, source="elsewhere")) is None


def test_two_devices_match_one(data, one_device, tmp_path):
    assert start(data, tmp_path, dataclasses.replace(SHARED, strategy="mirrored")).wait(300) == 0
    assert_same_weights(spl_tf.load_model(tmp_path), one_device, atol=2e-5)


def test_two_workers_match_one_device_and_only_the_chief_writes(data, one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    config = dataclasses.replace(SHARED, strategy="multi_worker")
    tasks = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": k}}) for k in range(2)]
    workers = [start(data, tmp_path / f"worker{k}", config, TF_CONFIG=task) for k, task in enumerate(tasks)]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["worker0"]
    assert_same_weights(spl_tf.load_model(tmp_path / "worker0"), one_device, atol=2e-5)


def test_a_recipe_runs_on_jax_and_its_model_loads_on_tensorflow(data, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "tensorflow.py").write_text("raise ImportError('not installed')")
    paths = os.pathsep.join([str(tmp_path), str(Path(spl_tf.__file__).parents[1])])
    process = start(
        data,
        tmp_path / "run",
        dataclasses.replace(SHARED, xla=None, validations=2),
        KERAS_BACKEND="jax",
        PYTHONPATH=paths,
    )
    assert process.communicate(timeout=300)[0] == "True False\n"
    on_jax = json.loads((tmp_path / "run/scores.json").read_text())["reports"][-1]["metrics"]["angle"]["mean"]
    np.testing.assert_allclose(
        spl_tf.evaluate(spl_tf.load_model(tmp_path / "run"), data).metrics["angle"]["mean"], on_jax, rtol=1e-4
    )


def test_data_far_larger_than_memory_trains(data, tmp_path):
    huge = Path(shutil.copytree(data.folder, tmp_path / "data"))
    index, added = json.loads((huge / "index.json").read_text()), 2**32
    last = max(index["clips"], key=lambda clip: clip["start"])
    last.update(split="train", frames=last["frames"] + added)
    (huge / "index.json").write_text(json.dumps(index))
    os.truncate(huge / "frames.f32", (len(data.frames) + added) * data.frames[0].nbytes)  # 288 GiB, with no disk used.
    result = train(dataclasses.replace(CONFIG, steps=4, score_splits=()), tmp_path / "run", Dataset(huge))
    assert result.model.steps_done.numpy() == 4
