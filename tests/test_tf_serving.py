"""Calls a SavedModel as TensorFlow Serving does. No server runs here: the rules are those of its source.

- It loads the highest numbered folder under its base path, into a session (file_system_storage_path_source.cc).
- REST refuses a signature without inputs, and stacks every input of `instances` along a new axis (json_tensor.cc).
- Batching joins the requests' inputs, and splits the outputs, along the first axis (batching_session.cc).
"""

import contextlib
import json

import numpy as np
import pytest
import tensorflow as tf
import toys

import spl_tf
from spl_tf.cli.main import main
from spl_tf.serving import export

SEEDS = toys.windows(3)[0]
PATHS = SEEDS[:, :, 4]


@contextlib.contextmanager
def server(base):
    """Yields a function from a signature's name and `instances` to `predictions`, and the signatures."""
    newest = max((folder for folder in base.iterdir() if folder.name.isdigit()), key=lambda folder: int(folder.name))
    with contextlib.closing(tf.compat.v1.Session(graph=tf.Graph())) as session:
        with session.graph.as_default():
            signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(newest)).signature_def

        def predict(name, instances):
            inputs, outputs = signatures[name].inputs, signatures[name].outputs
            assert inputs and all(instance.keys() == set(inputs) for instance in instances)
            feeds = {info.name: np.stack([instance[key] for instance in instances]) for key, info in inputs.items()}
            found = session.run({key: info.name for key, info in outputs.items()}, feeds)
            assert {len(values) for values in found.values()} == {len(instances)}
            return found

        yield predict, signatures


@pytest.fixture(scope="module")
def moving():
    model = spl_tf.create_model("constant_velocity", toys.SPEC)
    model.zero_if_missing = ("root_positions",)  # That holds, and so its two forecast signatures share a trace.
    return model


@pytest.fixture(scope="module")
def served(moving, tmp_path_factory):
    base = tmp_path_factory.mktemp("serving") / "served"
    export(moving, base / "1")
    assert [folder.name for folder in base.iterdir()] == ["1"]
    with server(base) as opened:
        yield opened


def test_every_signature_but_spec_takes_a_batch_of_instances(served, moving):
    predict, signatures = served
    fields = [{"rotations": seed, "root_positions": path, "horizon": 2, "row": 0} for seed, path in zip(SEEDS, PATHS)]
    found = {
        name: predict(name, [{key: instance[key] for key in signature.inputs} for instance in fields])
        for name, signature in signatures.items()
        if name not in ("spec", "__saved_model_init_op")
    }
    assert found.keys() == {"serving_default", "one_window", "forecast", "forecast_with_root", "describe"}
    assert spl_tf.Spec.from_dict(json.loads(found.pop("describe")["spec"][2])) == toys.SPEC
    assert found["forecast"].keys() == {"rotations", "positions"}
    np.testing.assert_allclose(found["forecast"]["positions"], toys.SPEC.positions(found["one_window"]), atol=1e-5)
    for outputs in found.values():
        np.testing.assert_allclose(outputs["rotations"], moving(SEEDS), atol=1e-5)


def test_a_batch_gets_its_longest_horizon_and_a_bad_one_is_refused(served, moving):
    def forecast(*horizons):
        return served[0]("forecast", [{"rotations": seed, "horizon": n} for seed, n in zip(SEEDS, horizons)])

    np.testing.assert_allclose(forecast(1, 7, 3)["rotations"], moving.extend(SEEDS, 7), atol=1e-5)
    for bad in (0, 10_001):
        with pytest.raises(tf.errors.InvalidArgumentError, match="The horizon must be"):
            forecast(2, bad)


def test_any_spl_gives_its_radius_and_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = toys.SPEC.positions({"rotations": toys.swings(1, 40)})[0]
    spl_tf.write_motion("like.npz", spl_tf.Keypoints(points, 20, parents=toys.SKELETON.parents, up="y"))
    spl_tf.create_model("any_spl", None, units=8, blocks=1).save("small.keras")
    assert main(["export", "--model=small.keras", "--like=like.npz", "--output=served/1"]) == 0
    points[-2:, 4] = np.nan
    seed = {"positions": points, "seen": np.ones((40, 5), bool)}
    with server(tmp_path / "served") as (predict, _):
        spec = spl_tf.Spec.from_dict(json.loads(predict("describe", [{"row": 0}])["spec"][0]))
        predictor = spl_tf.load_model("small.keras").predictor(spec)
        for name, given in {"forecast": seed, "sample": seed | {"noise": np.linspace(-2, 2, 16)}}.items():
            found = predict(name, [given | {"horizon": 11}])
            expected = predictor.forecast({key: values[None] for key, values in given.items()}, 11)
            assert found.keys() == expected.keys() == {"positions", "radius"}
            for key, values in expected.items():
                np.testing.assert_allclose(found[key], values, atol=1e-4, rtol=1e-3, equal_nan=False)
