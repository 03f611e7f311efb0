"""Forecasts of many windows, under XLA and without."""

import numpy as np
import pytest
import tensorflow as tf
import threadpoolctl
import toys

import spl_tf
from spl_tf.models.core import batching


@pytest.mark.parametrize(("compiled", "xla"), [(True, True), (True, False), (False, True)])
def test_any_number_of_windows_gives_each_its_own_forecast(compiled, xla):
    model, seeds = toys.model("seq2seq"), toys.windows(150)[0]
    model.compile(jit_compile=compiled)
    inputs = {"root_positions": seeds[:, :, 4], "rotations": seeds}
    expected = model(inputs)
    for count, batch_size in [(1, 256), (3, 256), (7, 4), (150, 256)]:
        found = model.forecast({key: value[:count] for key, value in inputs.items()}, batch_size=batch_size, xla=xla)
        for key in inputs:
            np.testing.assert_allclose(found[key], expected[key][:count], atol=1e-5)


def test_a_compiled_forecast_follows_the_weights():
    model, seeds = toys.model("seq2seq"), toys.windows(1)[0]
    model.compile(jit_compile=True)
    before = model.predict(seeds)
    model.output_layer.set_weights([weight + 0.1 for weight in model.output_layer.get_weights()])
    assert np.abs(model.predict(seeds) - before).max() > 0.05
    np.testing.assert_allclose(model.predict(seeds), model(seeds), atol=1e-5)


def test_scoring_does_not_wait_for_xla(walkers, monkeypatch):
    model, traces, function = toys.model("seq2seq", walkers.spec), [], tf.function
    model.compile(jit_compile=True)

    def noting(*args, **options):
        traces.append(options.get("jit_compile"))
        return function(*args, **options)

    monkeypatch.setattr(tf, "function", noting)
    spl_tf.evaluate(model, walkers, batch_size=7)
    assert traces and not any(traces)


@pytest.mark.parametrize("windows", [1, 5, 6, 23])
def test_numpy_batches_keep_the_order_and_give_the_cores_back(windows, monkeypatch):
    monkeypatch.setattr(batching, "_NUMPY_THREADS", 3)
    before, sizes = threadpoolctl.threadpool_info(), []

    def run(batch):
        sizes.append(len(batch["x"]))
        return {"y": -batch["x"]}

    np.testing.assert_array_equal(
        batching.in_numpy_batches(run, {"x": np.arange(windows)}, 5)["y"], -np.arange(windows)
    )
    assert sum(sizes) == windows and max(sizes) <= 5
    assert threadpoolctl.threadpool_info() == before


def test_few_sizes_are_compiled_and_little_is_padded():
    sizes = {windows: batching.padded_size(windows, 256) for windows in range(1, 2000)}
    assert len(set(sizes.values())) == 5
    assert all(-windows % size < 2 * windows for windows, size in sizes.items())
