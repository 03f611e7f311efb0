"""A model from the user's own code, through the runner. test_docs.py trains the manual's transformer."""

import dataclasses
import json
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import toys

import spl_tf
from spl_tf import SplError
from spl_tf.cli.main import main
from spl_tf.models import own
from spl_tf.training import Config, train

CODE = """
import keras
from spl_tf.models import Forecaster

@keras.saving.register_keras_serializable(package="mine")
class Drift(Forecaster):
    reads = writes = ("rotations",)

    def __init__(self, spec, size=3, **kwargs):
        super().__init__(spec, **kwargs)
        self.drift = self.add_weight((size,), "zeros")

    def continuation(self, seed, horizon, training):
        return {"rotations": seed["rotations"][:, -1:] + self.drift + keras.ops.zeros((horizon, 1, 1))}

    def objective(self, seed, future):
        miss = self.continuation(seed, 1, True)["rotations"] - future["rotations"]
        return keras.ops.mean(miss**2, axis=(1, 2, 3))

class Unregistered(Drift):
    pass

def plain(spec):
    return keras.Sequential([keras.layers.Dense(3)])
"""


def forget():
    """As in a new process."""
    sys.modules.pop("my_drift", None)
    keras.saving.get_custom_objects().pop("mine>Drift", None)


@pytest.fixture(autouse=True)
def in_the_folder_of_the_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_drift.py").write_text(CODE)
    yield
    forget()


def test_the_commands_import_only_the_code_that_the_user_names(walkers, capsys):
    command = ["train", "--model=my_drift:Drift", "--steps=2", "--validations=1", "--score_splits=test"]
    assert main(command) == main(command) == 0
    run, path = "runs/my_drift_Drift_walkers", list(sys.path)
    assert json.loads(Path(run, "config.json").read_text())["config"]["model"] == "my_drift:Drift"

    forget()
    Path("theirs.flags").write_text("--model=my_drift:Drift\n")
    Path("more.flags").write_text("--code=my_drift\n")
    for refused, advice in (
        (["evaluate", f"--model={run}"], "--code=MODULE"),
        (["train", f"--init_from={run}"], "--code=MODULE"),
        (["train", "--flagfile=theirs.flags"], "on the command line"),
        (["evaluate", f"--model={run}", "--flagfile=more.flags"], "on the command line"),
    ):
        assert main(refused) == 1
        assert advice in capsys.readouterr().err
        assert "my_drift" not in sys.modules

    assert main(["evaluate", f"--model={run}", "--code=my_drift"]) == 0
    assert "my_drift_Drift" in capsys.readouterr().out
    assert main(["export", f"--model={run}", "--code", "my_drift", "--output=served"]) == 0
    assert Path("served/saved_model.pb").exists() and sys.path == path


def test_a_model_object_resumes_as_if_unbroken_and_another_is_refused(tmp_path):
    data, drift = toys.dataset(tmp_path / "data"), own.import_code("my_drift").Drift
    config = Config(steps=4, batch_size=4, validations=1, score_splits=())

    def stop(steps, progress):
        if progress.step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(config, "broken", data, stop, model=drift(data.spec))
    with pytest.raises(SplError, match="settings have changed"):
        train(config, "broken", data, model=drift(data.spec, learning_rate=0.5))
    steps, whole = [], drift(data.spec)
    resumed = train(config, "broken", data, lambda _, progress: steps.append(progress.step), model=drift(data.spec))
    train(config, "whole", data, model=whole)
    assert steps == [3, 4] and np.all(whole.drift.numpy() != 0)
    np.testing.assert_array_equal(resumed.model.drift.numpy(), whole.drift.numpy())
    with pytest.raises(SplError, match="trained as it is"):
        train(dataclasses.replace(config, options={"clip": 2}), "other", data, model=whole)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nowhere.at_all:build", {}, "cannot be imported"),
        ("my_drift.py:Drift", {}, "a module's name"),
        ("my_drift:build", {}, "no function or class named build"),
        ("my_drift:plain", {}, "but got Sequential"),
        ("my_drift:Unregistered", {}, "could not be opened again"),
        ("my_drift:Drift", {"size": 1}, "would have other weights"),
    ],
)
def test_a_mistake_in_a_model_is_found_before_anything_is_written(name, options, message, walkers):
    with pytest.raises(spl_tf.SplError, match=message):
        train(Config(name, options), "run", walkers)
    assert not Path("run").exists()
