"""Train a small convolutional network to tell which way stripes run, with one compiled step.

Run it with `python -m examples.train`.
"""

import numpy as np

from stepwell import relay
from stepwell.relay import nn

BATCH, SIZE, CLASSES = 32, 12, 4
SHAPES = {"conv1": (8, 1, 3, 3), "bias1": (8,), "conv2": (8, 8, 3, 3), "dense": (CLASSES, 8)}


def stripes(rng):
    """Noisy images of stripes at one of four angles, and their labels as one-hot rows."""
    labels = rng.integers(CLASSES, size=BATCH)
    angle, phase = labels[:, None, None] * np.pi / CLASSES, rng.uniform(0, 7, (BATCH, 1, 1))
    rows, columns = np.mgrid[:SIZE, :SIZE]
    images = np.sin(1.5 * (rows * np.cos(angle) + columns * np.sin(angle)) + phase)
    images += rng.normal(0, 0.5, images.shape)
    return images[:, None].astype(np.float32), np.eye(CLASSES, dtype=np.float32)[labels]


def network(images, conv1, bias1, conv2, dense):
    x = nn.relu(nn.bias_add(nn.conv2d(images, conv1, padding=1), bias1))
    x = nn.relu(nn.conv2d(nn.max_pool2d(x, 2, 2), conv2))
    return nn.dense(nn.batch_flatten(nn.global_avg_pool2d(x)), dense)


def training_step(rate):
    """From a batch and the weights to the loss, the scores and the next weights."""
    images = relay.var("images", shape=(BATCH, 1, SIZE, SIZE))
    labels = relay.var("labels", shape=(BATCH, CLASSES))
    weights = [relay.var(name, shape=shape) for name, shape in SHAPES.items()]
    inputs = [images, labels, *weights]

    scores = network(images, *weights)
    cross_entropy = -relay.sum(nn.log_softmax(scores) * labels) / BATCH
    backward = relay.transform.gradient(relay.Function(inputs, cross_entropy), wrt=weights)
    loss, gradients = backward(*inputs)
    updated = [
        weight - rate * gradient for weight, gradient in zip(weights, gradients, strict=True)
    ]
    return relay.Function(inputs, relay.Tuple([loss, scores, relay.Tuple(updated)]))


def main(steps=100):
    step = relay.create_executor("graph").evaluate(training_step(rate=0.15))
    rng, losses = np.random.default_rng(0), []
    weights = [
        rng.normal(0, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0, shape).astype(np.float32)
        for shape in SHAPES.values()
    ]
    for count in range(1, steps + 1):
        images, labels = stripes(rng)
        loss, scores, weights = step(images, labels, *weights)
        losses.append(float(loss.numpy()))
        # Each batch is new, so this is measured on images that the weights have not seen.
        accuracy = np.mean(scores.numpy().argmax(1) == labels.argmax(1))
        if count == 1 or count % 10 == 0:
            print(f"step {count:3}: loss {losses[-1]:.3f}, accuracy {accuracy:.0%}")
    return losses, accuracy


if __name__ == "__main__":
    main()
