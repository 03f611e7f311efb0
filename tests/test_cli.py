import json
import os
import re
import subprocess
import sys
from pathlib import Path

import fake_data
import numpy as np
import pytest
import toys

import spl_tf
from spl_tf.cli import flags
from spl_tf.cli.main import main

FLAGFILES = sorted(Path(__file__).parents[1].glob("experiments/*/*.flags"))


def test_own_clips_go_from_training_to_a_forecast_and_a_served_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clips = fake_data.write_folder(tmp_path / "my clips [é]", map(fake_data.biped, range(5)))
    Path("tiny.flags").write_text("--set=units=8\n--set=blocks=1\n--steps=4\n--validations=1\n--noxla\n")
    assert main(["train", "--dataset=folder", f"--source={clips.name}", "--workdir=run", "--flagfile=tiny.flags"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Training with Keras on tensorflow") and "zero-velocity" in printed

    assert main(["evaluate", "--model=run", "--json=report.json"]) == 0
    report, scores = (json.loads(Path(name).read_text()) for name in ("report.json", "run/scores.json"))
    assert report["metrics"]["position"]["mean"] == pytest.approx(
        scores["reports"][-1]["metrics"]["position"]["mean"], rel=1e-4
    )

    clip = next(clips.glob("*.bvh"))
    assert main(["predict", "--model=run", f"--input={clip}", "--output=next.bvh", "--horizon_ms=200"]) == 0
    assert len(spl_tf.read_motion("next.bvh")) == 12
    assert main(["export", "--model=run", "--output=served"]) == 0
    assert Path("served/saved_model.pb").exists()

    before = {path: path.read_bytes() for path in [clip, *Path("run").glob("*.*")]}
    for command in (
        ["evaluate", "--json=run/config.json"],
        ["evaluate", "--json=run/logs/../scores.json"],
        ["evaluate", f"--json={clip}"],
        ["predict", f"--input={clip}", "--output=run/checkpoint.npz"],
        ["export", "--format=onnx", "--output=run/model.keras"],
    ):
        assert main([*command, "--model=run"]) == 1
    assert before == {path: path.read_bytes() for path in before}

    clip.unlink()  # The other clips may now be split differently.
    assert main(["evaluate", "--model=run"]) == 1
    assert "not the data that run was trained on" in capsys.readouterr().err


def test_train_says_when_a_gpu_is_present_but_unusable(tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA T4'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("spl_tf.training.devices._accelerators", list)
    main(["train", "--steps=0"])
    assert re.search(r"NVIDIA T4.* cannot be used.*spl_tf\[cuda\]", capsys.readouterr().err)


@pytest.mark.parametrize("name", ["zero_velocity", "constant_velocity"])
def test_a_baseline_predicts_from_keypoints_that_state_no_rate(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    points = spl_tf.Motion(toys.SKELETON, toys.swings(1, 9)[0], np.zeros((9, 3)), fps=30).positions()
    np.save("points.npy", points)
    command = ["predict", f"--model={name}", "--input=points.npy", "--output=next.npy", "--up=y"]
    assert main(command) == 1
    assert "fps" in capsys.readouterr().err
    assert main([*command, "--fps=30"]) == 0
    future = np.load("next.npy")
    assert future.shape == (12, 5, 3)
    assert np.allclose(future, points[-1], atol=1e-6) == (name == "zero_velocity")


def test_samples_go_to_numbered_files_and_never_over_the_input(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spl_tf.serving, "forecast_samples", lambda model, clip, n, *_: [clip[k:] for k in range(n)])
    spl_tf.write_motion("take_2.bvh", spl_tf.Motion(toys.SKELETON, toys.swings(1, 9)[0], np.zeros((9, 3)), fps=30))
    command = ["predict", "--model=zero_velocity", "--input=take_2.bvh", "--samples=2"]
    assert main([*command, "--output=take.bvh"]) == 1
    assert "is the input file" in capsys.readouterr().err
    assert main([*command, "--output=next.bvh"]) == 0
    assert [len(spl_tf.read_motion(f"next_{number}.bvh")) for number in (1, 2)] == [9, 8]


def test_a_report_does_not_replace_a_pipe(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe")
    assert main(["evaluate", "--model=zero_velocity", f"--json={tmp_path / 'pipe'}"]) == 1
    assert "a device or a pipe" in capsys.readouterr().err


def test_a_pretrained_model_is_fine_tuned_on_a_folder_at_its_own_rate(tmp_path):
    for index in range(5):
        fake_data.write_amass(tmp_path / "clips" / f"{index}.npz", index)
    data = ["--dataset=folder", f"--source={tmp_path / 'clips'}", f"--workdir={tmp_path / 'run'}", "--score_splits="]
    assert (
        main(["train", "--init_from=fast_spl_smpl", *data, "--steps=2", "--batch_size=2", "--validations=1", "--noxla"])
        == 0
    )
    assert spl_tf.load_model(tmp_path / "run").spec == spl_tf.specs.AMASS


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fly", "Unknown command 'fly'"),
        ("train --stepz=3", "stepz"),
        ("train --steps=0", "`steps` must be at least 1"),
        ("train --set=units", "NAME=VALUE"),
        ("train --flagfile=nowhere", "nowhere"),
        ("train --model=zero_velocity", "nothing to train"),
        ("train --dataset=h36m --source=nowhere", "nowhere"),
        ("train --source=clips", "source"),
        ("train --protocol=h36m_euler", "h36m"),
        ("train --split=test", "does not take --split"),
        ("evaluate", "needs --model"),
        ("evaluate --model=rnn_spl", "not a trained model"),
        ("evaluate --model=fast_spl_h36m", "is another"),
        ("export --model=nowhere --output=out", "no model at nowhere"),
    ],
)
def test_a_mistake_gives_one_message_and_a_failing_status(command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_help_and_the_list_of_models_do_not_wait_for_tensorflow():
    script = "from spl_tf.cli.main import main, sys; main(['train', '--help']); main(['models']); print(*sys.modules)"
    words = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert {"--workdir", *spl_tf.list_models(), "fast_spl_h36m", "fast_spl_smpl"} <= words
    assert not {"keras", "tensorflow"} & words


def test_tensorflow_starts_without_noise(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")  # The default on recent processors, and the noisier one.
    command = [sys.executable, "-m", "spl_tf", "export", "--model=nowhere", "--output=out"]
    assert subprocess.run(command, capture_output=True, text=True).stderr.startswith("Error: There is no model")


@pytest.mark.parametrize("path", FLAGFILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_flagfile_is_the_configuration_of_its_results(path, monkeypatch):
    monkeypatch.chdir(path.parents[2])  # Flagfiles include each other from the project's root.
    config = flags.to_config(flags.parse("train", [f"--flagfile={path}"]))
    results = [*path.parent.glob(f"{path.stem}.json"), *path.parent.glob(f"{path.stem}.seed*.json")]
    if path.parent.name == "amass":  # The published sizes, which have no results: nothing may be changed.
        assert (config.model, config.dataset, config.options, config.batch_size) == (path.stem, "amass", {}, 64)
        assert config.model in spl_tf.list_models()
    elif path.parent.name == "later":  # The published recipes, which have no results yet.
        assert (config.model, config.dataset) == (path.stem, "h36m")
    else:
        assert results
    for result in results:
        ran = json.loads(result.read_text())["config"]
        assert (ran["model"], ran["dataset"]) == (config.model, config.dataset)
        assert ran["options"] == json.loads(json.dumps(config.options))
        assert (ran["train_split"], ran["batch_size"]) == (config.train_split, config.batch_size)
        assert config.steps in (None, ran["steps"])
