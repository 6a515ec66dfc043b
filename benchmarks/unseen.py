"""Networks and shapes that no schedule was written for, to show whether the speed generalises."""

import onnx

from benchmarks import models
from benchmarks.network import Network


def _concat(net: Network, *parts: str) -> str:
    return net.node("Concat", list(parts), channels=sum(map(net.channels.get, parts)), axis=1)


def squeezenet() -> onnx.ModelProto:
    """Version 1.1."""
    net = Network()

    def unit(x: str, name: str, *layer: int) -> str:
        return net.relu(net.conv(x, name, *layer, bias=True))

    x = unit(net.input("data", models.IMAGE), "stem", 64, 3, 2)
    for number, width in enumerate([16, 16, 32, 32, 48, 48, 64, 64]):
        x = net.max_pool(x, 3, 2) if number in (0, 2, 4) else x
        x = unit(x, f"fire{number}.squeeze", width, 1)
        x = _concat(net, *(unit(x, f"fire{number}.expand{k}", 4 * width, k) for k in (1, 3)))
    return net.finish(net.node("GlobalAveragePool", [unit(x, "head", 1000, 1)]))


def densenet121() -> onnx.ModelProto:
    net = Network()

    def unit(x: str, name: str, *layer: int) -> str:
        return net.conv(net.relu(net.batch_norm(x, f"{name}.bn")), name, *layer)

    x = net.batch_norm(net.conv(net.input("data", models.IMAGE), "stem", 64, 7, 2), "stem.bn")
    x = net.max_pool(net.relu(x), 3, 2, (1, 1, 1, 1))
    for block, depth in enumerate([6, 12, 24, 16]):
        if block:
            x = unit(x, f"transition{block}", net.channels[x] // 2, 1)
            x = net.node("AveragePool", [x], kernel_shape=[2, 2], strides=[2, 2])
        for layer in range(depth):
            name = f"block{block}.{layer}"
            x = _concat(net, x, unit(unit(x, f"{name}.conv1", 128, 1), f"{name}.conv2", 32, 3))
    return net.finish(net.classifier(net.relu(net.batch_norm(x, "last")), "fc"))


def efficientnet_b0() -> onnx.ModelProto:
    net = Network()

    def swish(x: str) -> str:
        return net.node("Mul", [x, net.node("Sigmoid", [x])])

    def unit(x: str, name: str, *layer: int) -> str:
        return swish(net.batch_norm(net.conv(x, name, *layer), f"{name}.bn"))

    x = unit(net.input("data", models.IMAGE), "stem", 32, 3, 2)
    stages = [(16, 1, 3, 1), (24, 2, 3, 2), (40, 2, 5, 2), (80, 3, 3, 2)]
    stages += [(112, 3, 5, 1), (192, 4, 5, 2), (320, 1, 3, 1)]
    for stage, (channels, depth, kernel, stride) in enumerate(stages):
        for block in range(depth):
            name, hidden = f"stage{stage}.{block}", net.channels[x] * (6 if stage else 1)
            y = unit(x, f"{name}.expand", hidden, 1) if stage else x
            y = unit(y, f"{name}.depthwise", hidden, kernel, 1 if block else stride, hidden)
            gate = net.node("GlobalAveragePool", [y])
            gate = swish(net.conv(gate, f"{name}.squeeze", net.channels[x] // 4, 1, bias=True))
            gate = net.node("Sigmoid", [net.conv(gate, f"{name}.excite", hidden, 1, bias=True)])
            y = net.conv(net.node("Mul", [y, gate]), f"{name}.project", channels, 1)
            y = net.batch_norm(y, f"{name}.bn")
            x = net.node("Add", [x, y]) if block else y
    return net.finish(net.classifier(unit(x, "head", 1280, 1), "fc"))


MODELS = {
    "squeezenet": squeezenet,
    "densenet121": densenet121,
    "efficientnet-b0": efficientnet_b0,
    "resnext50": lambda: models.resnet50(groups=32),
    "resnet18-199x301": lambda: models.resnet18(shape=[1, 3, 199, 301]),
    "mobilenet-v2-161x227": lambda: models.mobilenet_v2([1, 3, 161, 227]),
    "resnet18-batch8": lambda: models.resnet18(shape=[8, 3, 224, 224]),
    "mobilenet-v2-batch8": lambda: models.mobilenet_v2([8, 3, 224, 224]),
}
