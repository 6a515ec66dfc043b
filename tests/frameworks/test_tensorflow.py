"""`from_tensorflow`, against TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import stepwell
from stepwell import relay
from stepwell.relay.frontend import from_tensorflow
from tests.frameworks.running import predict
from tests.harness import assert_match, normal

pytestmark = pytest.mark.filterwarnings("ignore")


def randomised(model):
    """New layers have biases and statistics of 0 and 1, which would hide a wrong axis."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(rng.uniform(0.5, 1.5, weight.shape))
    return model


def convolutional():
    keras.utils.set_random_seed(0)
    image = keras.Input((20, 18, 3), name="image")
    x = layers.Conv2D(16, 3, strides=2)(layers.ZeroPadding2D(1)(layers.Rescaling(0.5, 1)(image)))
    x = layers.ReLU()(layers.BatchNormalization()(x))
    y = layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x))
    y = layers.Conv2D(16, 1)(layers.Activation("swish")(y))
    gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
    x = layers.ReLU(6)(x + y * layers.Conv2D(16, 1, activation="sigmoid")(gate))
    pooled = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(((0, 1), (1, 1)))(x))
    strided = layers.Conv2D(8, 3, strides=2, padding="same", activation="leaky_relu")(x)
    x = layers.BatchNormalization()(layers.Concatenate()([pooled, strided]))
    x = layers.AveragePooling2D(2)(layers.Cropping2D(((1, 0), (0, 1)))(layers.ReLU()(x)))
    x = layers.GlobalAveragePooling2D()(layers.Dropout(0.5)(layers.Conv2D(32, 1)(x)))
    return randomised(keras.Model(image, layers.Dense(5, activation="softmax")(x)))


def transposes(mod):
    """Those that are left to run, outside the preparation of weights."""
    fused = relay.build(mod).get_source("fused").partition("relay.prepare")[0]
    return [line for line in fused.splitlines() if "relay.transpose" in line]


def test_a_keras_network_matches_and_transposes_only_its_input():
    model, image = convolutional(), normal(2, 20, 18, 3)
    mod, params = from_tensorflow(model, shape={"image": image.shape})
    assert_match(predict(mod, params, {"image": image}), [model(image).numpy()])
    (left,) = transposes(mod)
    assert "2x3x20x18xf32" in left


def test_an_open_batch_size_can_stay_open():
    model, image = convolutional(), normal(3, 20, 18, 3)
    imported = from_tensorflow(model, dynamic=True)
    assert_match(predict(*imported, {"image": image}), [model(image).numpy()])


def test_a_saved_model(tmp_path):
    model, image = convolutional(), normal(1, 20, 18, 3)
    model.export(tmp_path, verbose=False)
    with pytest.warns(stepwell.StepwellWarning, match="batch size of 'image'"):
        mod, params = from_tensorflow(tmp_path)
    assert_match(predict(mod, params, {"image": image}), [model(image).numpy()])
    assert len(transposes(mod)) == 1


def test_a_sequential_model():
    model = keras.Sequential([keras.Input((6, 4), name="x"), layers.Conv1D(3, 2), layers.Flatten()])
    x = normal(3, 6, 4)
    imported = from_tensorflow(randomised(model), layout="NCHW", shape={"x": x.shape})
    assert_match(predict(*imported, {"x": x}), [model(x).numpy()])


@pytest.mark.parametrize("by_name", [False, True])
def test_several_inputs_and_outputs(by_name):
    z, a = keras.Input((4,), 2, name="z"), keras.Input((4,), 2, name="a")
    results = [layers.Dense(3, name="second")(z - a), layers.Dense(2, name="first")(a)]
    arrays = {"z": normal(2, 4), "a": normal(2, 4, seed=1)}
    model = keras.Model({"z": z, "a": a} if by_name else [z, a], results)
    expected = [y.numpy() for y in model(arrays if by_name else list(arrays.values()))]
    assert_match(predict(*from_tensorflow(model), arrays), expected)
    assert_match(predict(*from_tensorflow(model, outputs=["first"]), arrays), expected[1:])


class Affine(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(normal(4))

    @tf.function(input_signature=[tf.TensorSpec((2, 4), name=name) for name in "xb"])
    def __call__(self, x, b):
        return {"y": x * self.scale - b, "total": tf.reduce_sum(x, 1)}


def test_a_loaded_saved_model_gives_its_results_in_the_order_of_their_names(tmp_path):
    module, arrays = Affine(), {"x": normal(2, 4), "b": normal(2, 4, seed=1)}
    tf.saved_model.save(module, tmp_path)
    imported, expected = from_tensorflow(tf.saved_model.load(tmp_path)), module(**arrays)
    assert_match(predict(*imported, arrays), [expected["total"].numpy(), expected["y"].numpy()])


def test_mistakes(tmp_path):
    model = keras.Sequential([keras.Input((4,), name="data"), layers.Dense(2, name="fc")])
    spectrum = keras.Sequential([keras.Input((4,), 1), layers.Lambda(tf.math.lgamma)])
    for arguments, message in [
        ({"graph": model, "shape": {"date": (1, 4)}}, "no input 'date'; did you mean 'data'"),
        ({"graph": model, "shape": {"data": (1, 5)}}, r"which \[1, 5\] does not fit"),
        ({"graph": model, "outputs": ["fd"]}, "no output 'fd'"),
        ({"graph": keras.Sequential([layers.Dense(2)])}, "does not state its inputs"),
        ({"graph": tmp_path}, "is not a SavedModel's folder"),
        ({"graph": [model]}, "expected a Keras model or a SavedModel, not list"),
        ({"graph": spectrum}, "Lgamma"),
    ]:
        with pytest.raises(stepwell.StepwellError, match=message):
            from_tensorflow(**arguments)
