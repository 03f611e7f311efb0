"""Prepared data follows its source, survives interruption, and is ordinary TFDS data."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from fake_data import splits_of, stored, write_amass, write_lists

from spl_tf import specs
from spl_tf.datasets import builders, find_prepared, load_dataset, store
from spl_tf.datasets.sources.amass import AmassSource
from spl_tf.errors import SplError


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    for seed in range(3):
        write_amass(tmp_path / "source" / f"{seed}.npz", seed)
    return tmp_path / "source"


def load_in_a_process(source, before="", after=""):
    code = f"import sys, spl_tf\n{before}\ndata = spl_tf.load_dataset('amass', sys.argv[1])\n{after}"
    return subprocess.run([sys.executable, "-c", code, source], capture_output=True, text=True)


def test_prepared_data_follows_its_files(source):
    first = load_dataset("amass", source)
    assert load_dataset("amass", source).folder == first.folder

    before = (source / "0.npz").stat()
    changed = write_amass(source / "0.npz", seed=7)
    os.utime(source / "0.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    second = load_dataset("amass", source)
    np.testing.assert_allclose(stored(second, "0.npz")[0], changed, atol=1e-6)
    assert second.description.fingerprint != first.description.fingerprint

    write_amass(source / "new/3.npz", seed=3)
    assert "new/3.npz" in splits_of(load_dataset("amass", source))
    (source / "1.npz").unlink()
    last = load_dataset("amass", source)
    assert list(splits_of(last)) == ["0.npz", "2.npz", "new/3.npz"]
    assert list(source.parent.glob("prepared/amass/[!.]*")) == [last.folder.parent]  # Older copies are gone.


def test_prepared_data_follows_its_lists(source, tmp_path):
    fingerprints = set()
    for test, train in (("0.npz", "1.npz"), ("1.npz", "0.npz")):
        data = load_dataset("amass", source, split_dir=write_lists(tmp_path / "lists", [train], [], [test]))
        assert splits_of(data) == {train: "train", test: "test"}
        fingerprints.add(data.description.fingerprint)
    assert len(fingerprints) == 2


def test_a_copy_in_an_odd_place_gives_the_same_data_and_fingerprint(source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(source, tmp_path / "mes données [1]")
    (tmp_path / "mes données [1]" / "loop").symlink_to(".")
    plain, odd = load_dataset("amass", source), load_dataset("amass", "~/mes données [1]", data_dir="~/déjà prêt [2]")
    assert odd.folder.is_relative_to(tmp_path / "déjà prêt [2]")
    assert odd.description == plain.description
    np.testing.assert_array_equal(odd.frames, plain.frames)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mocap", {}, "Unknown dataset 'mocap'. Choose from: walkers, h36m, amass, folder"),
        ("h36m", {}, "needs `source`"),
        ("h36m", {"source": "nowhere"}, "nowhere does not exist"),
        ("h36m", {"source": "source"}, "Found no .txt files below .*S5/walking_1.txt"),
        ("h36m", {"source": "source", "split_dir": "source"}, "does not take split_dir"),
        ("walkers", {"source": "source"}, "does not take source"),
        (
            "amass",
            {"source": "source", "fps": 30},
            "does not take fps. It takes source, split_dir, skip_bad, rates, splits",
        ),
        ("amass", {"source": "source", "splits": "random"}, "Choose from: hash, subset"),
        ("amass", {"source": "source", "splits": "subset"}, "no usable clips"),
        ("amass", {"source": "gs://bucket/amass"}, "must be a folder on this machine"),
        ("amass", {"source": "source/0.npz"}, "0.npz is a file"),
        ("amass", {"source": "source", "data_dir": "source/0.npz"}, "Could not prepare"),
    ],
)
def test_mistakes_are_explained(source, monkeypatch, name, options, message):
    monkeypatch.chdir(source.parent)
    with pytest.raises(SplError, match=message):
        load_dataset(name, **options)


def test_tfds_load_prepares_records_that_load_dataset_reuses(source, monkeypatch):
    clips, info = tfds.load("amass", split="all", builder_kwargs={"source": source}, with_info=True)
    examples = {example["name"].decode(): example for example in clips.as_numpy_iterator()}
    assert info.metadata["stored_fps"] == 60
    monkeypatch.setattr(AmassSource, "plan", lambda *_: pytest.fail("prepared twice"))
    data = load_dataset("amass", source)
    for name in splits_of(data):
        np.testing.assert_array_equal(examples[name]["rotations"], stored(data, name)[0])
    without_our_code = tfds.builder_from_directory(data.folder.parent / "1.0.0").as_dataset("all")
    assert [example["rotations"].shape for example in without_our_code] == [(200, 22, 3)] * 3


def test_tfds_load_takes_a_version_whether_or_not_the_data_is_prepared(source, walkers):
    assert len(tfds.load("amass:1.0.0", split="all", builder_kwargs={"source": source})) == 3
    assert len(tfds.load("walkers:1.0.0", split="test", data_dir=walkers.folder.parents[2])) == 18


def test_a_remote_data_folder_gets_the_records_and_the_packed_clips_stay_local(source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    given, init = [], tfds.core.DatasetBuilder.__init__

    def in_a_pretend_bucket(self, *, data_dir, **options):
        given.append(data_dir)
        init(self, data_dir=tmp_path / data_dir.removeprefix("gs://"), **options)

    monkeypatch.setattr(tfds.core.DatasetBuilder, "__init__", in_a_pretend_bucket)
    for bucket in ("one", "two"):
        data = load_dataset("amass", source, data_dir=f"gs://{bucket}/data")
        assert data.folder.is_relative_to(tmp_path / "tensorflow_datasets")
        assert list(tmp_path.glob(f"{bucket}/data/amass/*/1.0.0/*.tfrecord*"))
    assert given == ["gs://one/data", "gs://two/data"]
    assert not (tmp_path / "gs:").exists()


def test_a_run_folder_of_the_first_release_still_knows_its_data(tmp_path):
    rotations = np.arange(2 * 22 * 3).reshape(2, 22, 3) / 256
    description = store.Description("amass", specs.AMASS, 60.0, "amass")
    store.pack(description, [store.Recording("a.npz", "train", rotations, np.zeros((2, 3)), 60.0)], tmp_path / "packed")
    assert store.unpack(tmp_path / "packed")[0].fingerprint == "430288c98394104d"


def test_what_the_first_release_prepared_is_kept_and_found_by_its_fingerprint(source, tmp_path):
    old = tmp_path / "prepared/amass/8a131ada81_a3012ec0e9/packed"
    shutil.copytree(Path(__file__).parent / "stored/data_v1", old)
    new = load_dataset("amass", source)
    assert find_prepared("amass", store.unpack(old)[0].fingerprint).folder == old
    assert find_prepared("amass", new.description.fingerprint) is None


def test_opening_prepared_data_needs_no_tensorflow(source):
    load_dataset("amass", source)
    heavy = "{'tensorflow', 'tensorflow_datasets', 'keras'}"
    process = load_in_a_process(source, after=f"print(len(data.frames), {heavy} & set(sys.modules))")
    assert (process.stdout, process.stderr) == ("600 set()\n", "")


def test_a_kill_leaves_nothing_that_passes_for_whole(source):
    kill = (
        "import os, spl_tf.datasets.store as store; entry = store.Entry\n"
        "store.Entry = lambda name, *rest: os.kill(os.getpid(), 9) if name == '2.npz' else entry(name, *rest)"
    )
    assert load_in_a_process(source, before=kill).returncode == -signal.SIGKILL
    (config,) = source.parent.glob("prepared/amass/[!.]*")
    assert list(config.iterdir())
    assert len(load_dataset("amass", source).frames) == 600
    assert sorted(path.name for path in config.iterdir()) == ["1.0.0", "packed"]


def test_a_full_disk_is_one_message_and_keeps_the_last_good_copy(source):
    resource = pytest.importorskip("resource")
    good = load_dataset("amass", source)
    write_amass(source / "3.npz", seed=3)
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limit[1]))
    try:
        with pytest.raises(SplError, match=r"Could not prepare the amass dataset in .*too large"):
            load_dataset("amass", source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert len(store.unpack(good.folder)[2]) == 600
    assert len(load_dataset("amass", source).frames) == 800


def test_two_at_once_prepare_once_and_quietly(source, monkeypatch, capfd, caplog):
    plans, plan = [], AmassSource.plan
    monkeypatch.setattr(AmassSource, "plan", lambda self, shelf: plans.append(self) or plan(self, shelf))
    with ThreadPoolExecutor(2) as pool:  # Each takes the lock on a file handle of its own, as two processes would.
        one, other = pool.map(lambda _: load_dataset("amass", source), range(2))
    assert (len(plans), len(one.frames), len(other.frames)) == (1, 600, 600)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_preparing_holds_a_shard_in_memory_and_not_the_dataset(source, monkeypatch):
    load_dataset("amass", source)  # So that imports are not counted.
    for seed in range(3, 100):
        write_amass(source / f"{seed}.npz", seed, frames=600)
    monkeypatch.setattr(builders, "_SHARD_BYTES", 2**20)
    tracemalloc.start()
    try:
        data = load_dataset("amass", source)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.frames.nbytes / 3


def test_a_clip_larger_than_a_shard_is_recorded_in_parts(source, monkeypatch):
    monkeypatch.setattr(builders, "_SHARD_BYTES", 150 * 23 * 12)
    clips = tfds.load("amass", split="all", builder_kwargs={"source": source})
    parts = {example["name"].decode(): example["rotations"] for example in clips.as_numpy_iterator()}
    whole = stored(load_dataset("amass", source), "1.npz")[0]
    np.testing.assert_array_equal(np.concatenate([parts["1.npz"], parts["1.npz@150"]]), whole)
    assert len(parts) == 6


def test_the_scale_benchmark_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["scale.py", "--frames=5000", "--clips=10", f"--json={tmp_path / 'scale.json'}"])
    runpy.run_path(str(Path(__file__).parents[1] / "experiments/benchmarks/scale.py"), run_name="__main__")
    figures = json.loads((tmp_path / "scale.json").read_text())
    assert (figures["frames"], figures["clips"]) == (5000, 10)
