"""The benchmark's networks, from their papers' tables."""

import numpy as np
import onnx

from benchmarks.network import Network

IMAGE = [1, 3, 224, 224]


def _resnet(
    net: Network, depths: list[int], bottleneck: bool, shape: list[int] = IMAGE, groups: int = 1
) -> onnx.ModelProto:
    """Layers are named as in torchvision and timm, so their checkpoints fit."""
    x = net.relu(net.batch_norm(net.conv(net.input("data", shape), "conv1", 64, 7, 2), "bn1"))
    x = net.max_pool(x, 3, 2, (1, 1, 1, 1))
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            layers = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                inner = width if groups == 1 else 2 * width
                layers = [(inner, 1, 1), (inner, 3, stride, groups), (4 * width, 1, 1)]
            y = x
            for number, layer in enumerate(layers, 1):
                last = number == len(layers)
                y = net.conv(y, f"{name}.conv{number}", *layer)
                y = net.batch_norm(y, f"{name}.bn{number}", 0.3 if last else 1)
                y = y if last else net.relu(y)
            if stride > 1 or net.channels[x] != net.channels[y]:
                x = net.conv(x, f"{name}.downsample.0", net.channels[y], 1, stride)
                x = net.batch_norm(x, f"{name}.downsample.1")
            x = net.relu(net.node("Add", [y, x]))
    return net.finish(net.classifier(x, "fc"))


def resnet18(
    weights: dict[str, np.ndarray] | None = None, shape: list[int] = IMAGE
) -> onnx.ModelProto:
    return _resnet(Network(weights=weights), [2, 2, 2, 2], False, shape)


def resnet50(groups: int = 1, shape: list[int] = IMAGE) -> onnx.ModelProto:
    """With 32 groups, it is ResNeXt-50."""
    return _resnet(Network(), [3, 4, 6, 3], bottleneck=True, shape=shape, groups=groups)


def resnet50_v2() -> onnx.ModelProto:
    """Pre-activation, at opset 7 with a symbolic batch, in the manner of the ONNX model zoo's."""
    net = Network(opset=7)
    x = net.batch_norm(net.input("data", ["N", 3, 224, 224]), "bn_data")
    x = net.max_pool(
        net.relu(net.batch_norm(net.conv(x, "conv0", 64, 7, 2), "bn0")), 3, 2, (1, 1, 1, 1)
    )
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            name, width = f"stage{stage + 1}.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            active = net.relu(net.batch_norm(x, f"{name}.bn1"))
            y = net.relu(net.batch_norm(net.conv(active, f"{name}.conv1", width, 1), f"{name}.bn2"))
            y = net.relu(
                net.batch_norm(net.conv(y, f"{name}.conv2", width, 3, stride), f"{name}.bn3", 0.3)
            )
            y = net.conv(y, f"{name}.conv3", 4 * width, 1)
            shortcut = x if block else net.conv(active, f"{name}.shortcut", 4 * width, 1, stride)
            x = net.node("Add", [y, shortcut])
    return net.finish(net.classifier(net.relu(net.batch_norm(x, "bn_last")), "dense"))


def mobilenet_v2(shape: list[int] = IMAGE) -> onnx.ModelProto:
    net = Network()
    limits = [net.constant(name, np.array(v, np.float32)) for name, v in (("zero", 0), ("six", 6))]

    def unit(x: str, name: str, *layer: int) -> str:
        return net.node("Clip", [net.batch_norm(net.conv(x, name, *layer), f"{name}.bn"), *limits])

    x = unit(net.input("data", shape), "stem", 32, 3, 2)
    stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for stage, (expansion, channels, depth, first_stride) in enumerate(stages):
        for block in range(depth):
            name, hidden = f"stage{stage}.{block}", net.channels[x] * expansion
            y = unit(x, f"{name}.expand", hidden, 1) if expansion > 1 else x
            y = unit(y, f"{name}.depthwise", hidden, 3, 1 if block else first_stride, hidden)
            y = net.batch_norm(net.conv(y, f"{name}.project", channels, 1), f"{name}.bn", 0.5)
            x = net.node("Add", [x, y]) if block else y
    return net.finish(net.classifier(unit(x, "head", 1280, 1), "fc"))


def tiny_yolo_v2(head: int = 125) -> onnx.ModelProto:
    net = Network()
    x = net.input("data", [1, 3, 416, 416])
    for layer, channels in enumerate([16, 32, 64, 128, 256, 512, 1024, 1024]):
        x = net.batch_norm(net.conv(x, f"conv{layer}", channels, 3), f"bn{layer}")
        x = net.node("LeakyRelu", [x], alpha=0.1)
        if layer < 6:
            x = net.max_pool(x, 2, 2) if layer < 5 else net.max_pool(x, 2, 1, (0, 0, 1, 1))
    return net.finish(net.conv(x, "head", head, 1, bias=True))


def unet() -> onnx.ModelProto:
    net = Network()
    scales = net.constant("scales", np.array([1, 1, 2, 2], np.float32))

    def two_convs(x: str, name: str, channels: int) -> str:
        for number in (1, 2):
            x = net.relu(net.conv(x, f"{name}.conv{number}", channels, 3, bias=True))
        return x

    x, skips = net.input("data", [1, 3, 128, 128]), []
    for channels in (16, 32, 64):
        skips.append(two_convs(x, f"down{channels}", channels))
        x = net.max_pool(skips[-1], 2, 2)
    x = two_convs(x, "bottom", 128)
    for skip in reversed(skips):
        x = net.node(
            "Resize",
            [x, "", scales],
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        x = net.node("Concat", [x, skip], channels=net.channels[x] + net.channels[skip], axis=1)
        x = two_convs(x, f"up{net.channels[skip]}", net.channels[skip])
    return net.finish(net.conv(x, "head", 2, 1, bias=True))


MODELS = {
    "resnet18": resnet18,
    "resnet50": resnet50,
    "resnet50-v2": resnet50_v2,
    "mobilenet-v2": mobilenet_v2,
    "tiny-yolo-v2": tiny_yolo_v2,
    "unet": unet,
}
