import json
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from spl_tf import layers
from spl_tf.errors import SplError
from spl_tf.layers import noise

PARENTS = [2, 0, -1, 2, -1, 1]  # Two trees, and children before their parents.
CHAINS = [[2], [0, 2], [], [2], [], [1, 0, 2]]


def randomize(layer):
    random = np.random.default_rng(0)
    layer.set_weights([0.4 * random.normal(size=weight.shape) for weight in layer.weights])


def values_and_gradients(function, sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = tf.nest.flatten(function())
        loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
    return outputs, [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, sources)]


def assert_same(ours, plain):
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(plain), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(("connectivity", "reach"), [("dense", None), ("sparse", 1), ("independent", 0)])
@pytest.mark.parametrize(("per_joint_context", "as_a_large_rig"), [(False, False), (True, False), (True, True)])
def test_spl_equals_one_small_network_for_each_joint(
    connectivity, reach, per_joint_context, as_a_large_rig, monkeypatch
):
    if as_a_large_rig:
        monkeypatch.setattr(layers.structured, "_MOST_PARTS", 0)
    layer = layers.StructuredPrediction(PARENTS, 3, 5, connectivity, per_joint_context)
    context = tf.random.stateless_normal((4, 2, 12), (0, 0))
    layer(context)
    randomize(layer)
    links = [(above, joint) for joint, chain in enumerate(CHAINS) for above in chain[:reach]]

    def joint_output(joint):
        k = layer.order.index(joint)
        own = context[..., 2 * joint : 2 * joint + 2] if per_joint_context else context
        inputs = tf.concat([own, *map(joint_output, CHAINS[joint][:reach])], -1)
        rows = [layer.ancestor_kernel[links.index((above, joint))] for above in CHAINS[joint][:reach]]
        hidden = tf.nn.relu(inputs @ tf.concat([layer.context_kernel[:, k], *rows], 0) + layer.hidden_bias[k])
        return hidden @ layer.output_kernel[k] + layer.output_bias[k]

    sources = [context, *(weight.value for weight in layer.weights)]
    plain = values_and_gradients(lambda: tf.concat([joint_output(joint) for joint in range(6)], -1), sources)
    for training in (True, False):
        assert_same(values_and_gradients(partial(layer, context, training=training), sources), plain)


@pytest.mark.parametrize("connectivity", ["dense", "sparse"])
@pytest.mark.parametrize("joint", range(6))
def test_a_joints_weights_move_it_and_its_descendants_and_no_other(connectivity, joint):
    layer = layers.StructuredPrediction(PARENTS, 3, connectivity=connectivity)
    context = np.random.default_rng(0).normal(size=(4, 7))
    before = layer(context).numpy()
    kernel = layer.context_kernel.numpy()
    kernel[:, layer.order.index(joint)] += 1
    layer.context_kernel.assign(kernel)
    moved = (layer(context).numpy() != before).reshape(4, 6, 3).any(axis=(0, 2))
    assert moved.tolist() == [other == joint or joint in chain for other, chain in enumerate(CHAINS)]


def test_spl_trains_and_reloads_on_a_users_backbone(tmp_path):
    inputs = keras.Input((None, 9))
    outputs = layers.StructuredPrediction([-1, 0, 1], 3)(keras.layers.GRU(8, return_sequences=True)(inputs))
    model = keras.Model(inputs, outputs)
    model.compile("adam", layers.PerJointLoss(3))
    poses = np.random.default_rng(0).normal(size=(8, 4, 9))
    losses = model.fit(poses, poses, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "own.keras")(poses), model(poses))
    assert json.loads(json.dumps(model.layers[-1].get_config()))["parents"] == [-1, 0, 1]


def test_the_per_joint_loss_sums_unsquared_norms_and_has_a_gradient_at_zero():
    predicted = tf.constant([[[3.0, 4, 0, 0], [0, 1, 0, 2]]])
    (loss,), (gradient,) = values_and_gradients(lambda: layers.PerJointLoss(2)(0 * predicted, predicted), [predicted])
    assert float(loss) == pytest.approx((5 + 0 + 1 + 2) / 2)
    assert np.isfinite(gradient).all()


def test_spl_refuses_a_cycle():
    with pytest.raises(SplError, match="cycle"):
        layers.StructuredPrediction([1, 0], 3)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize(("frames", "batch", "xla"), [(6, 3, True), (6, 3, False), (6, 1, False), (1, 3, False)])
def test_the_cores_equal_keras_in_values_and_gradients(name, frames, batch, xla):
    inputs = tf.random.stateless_normal((frames, batch, 4), (0, 0))
    ours, stock = getattr(layers, name)(5), getattr(keras.layers, name)(5, return_sequences=True, return_state=True)
    state = [tf.random.stateless_normal((batch, 5), (1, k)) for k in range(ours.states)]
    ours(inputs)
    stock(inputs)
    randomize(ours)
    stock.set_weights(ours.get_weights())

    def run_stock():
        outputs, *last = stock(tf.transpose(inputs, (1, 0, 2)), initial_state=state)
        return tf.transpose(outputs, (1, 0, 2)), last

    plain = values_and_gradients(run_stock, [inputs, *state, *(weight.value for weight in stock.weights)])
    sources = [inputs, *state, *(weight.value for weight in ours.weights)]

    def run(training):
        return values_and_gradients(lambda: ours(inputs, state=state, training=training), sources)

    for training in (True, False):
        assert_same(tf.function(run, jit_compile=xla, autograph=False)(training), plain)


@pytest.mark.parametrize("use_bias", [True, False])
def test_linear_equals_dense_in_values_and_gradients(use_bias):
    inputs = tf.random.stateless_normal((2, 3, 4), (0, 0))
    ours, stock = (kind(5, "relu", use_bias=use_bias) for kind in (layers.Linear, keras.layers.Dense))
    ours(inputs)
    stock(inputs)
    randomize(ours)
    stock.set_weights(ours.get_weights())
    assert_same(
        *(
            values_and_gradients(partial(layer, inputs, training=True), [inputs, *(w.value for w in layer.weights)])
            for layer in (ours, stock)
        )
    )


def test_noise_is_normal_and_unrelated_along_each_axis_and_between_draws():
    seeds = keras.random.SeedGenerator(0)
    values, later = (noise.normal((30, 40, 50), seeds).numpy() for _ in range(2))
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.01
    for other in (later, *(np.roll(values, 1, axis) for axis in range(3))):
        assert abs(stats.pearsonr(values.ravel(), other.ravel()).statistic) < 0.015
