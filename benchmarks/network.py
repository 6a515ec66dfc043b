"""Writing convolutional networks as ONNX, with seeded weights that keep activations alive."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Network:
    """Layers take and return tensor names. `weights` supplies tensors by name in place of seeds."""

    def __init__(self, opset: int = 13, weights: dict[str, np.ndarray] | None = None) -> None:
        self.opset = opset
        self.channels: dict[str, int] = {}
        self._weights = weights
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: list[int | str], dtype: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        self.channels[name] = int(shape[1])
        return name

    def constant(self, name: str, array: np.ndarray) -> str:
        self._tensors.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, name: str, shape: tuple[int, ...], mean: float, deviation: float) -> str:
        if self._weights is not None:
            return self.constant(name, self._weights[name].reshape(shape))
        return self.constant(name, self._random.normal(mean, deviation, shape).astype(np.float32))

    def node(
        self, op_type: str, inputs: list[str], name: str = "", channels: int = 0, **attributes
    ) -> str:
        name = name or f"{op_type.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0], 0)
        return name

    def conv(
        self,
        x: str,
        name: str,
        channels: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> str:
        shape = (channels, self.channels[x] // groups, kernel, kernel)
        inputs = [x, self.weight(f"{name}.weight", shape, 0, (2 / np.prod(shape[1:])) ** 0.5)]
        inputs += [self.weight(f"{name}.bias", (channels,), 0, 0.1)] if bias else []
        geometry = {
            "kernel_shape": [kernel] * 2,
            "strides": [stride] * 2,
            "pads": [kernel // 2] * 4,
        }
        return self.node("Conv", inputs, name, channels, group=groups, **geometry)

    def batch_norm(self, x: str, name: str, gain: float = 1) -> str:
        """A `gain` below 1 on the last layer of a branch keeps a residual sum from growing."""
        moments = {
            "weight": (gain, gain / 10),
            "bias": (0, 0.1),
            "running_mean": (0, 0.1),
            "running_var": (1, 0.1),
        }
        statistics = [
            self.weight(f"{name}.{key}", (self.channels[x],), *m) for key, m in moments.items()
        ]
        return self.node("BatchNormalization", [x, *statistics], name)

    def relu(self, x: str) -> str:
        return self.node("Relu", [x])

    def max_pool(
        self, x: str, kernel: int, stride: int, pads: tuple[int, ...] = (0, 0, 0, 0)
    ) -> str:
        return self.node("MaxPool", [x], kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads)

    def classifier(self, x: str, name: str, classes: int = 1000) -> str:
        features = self.node("Flatten", [self.node("GlobalAveragePool", [x])])
        weight = self.weight(
            f"{name}.weight", (classes, self.channels[x]), 0, self.channels[x] ** -0.5
        )
        bias = self.weight(f"{name}.bias", (classes,), 0, 0.1)
        return self.node("Gemm", [features, weight, bias], name, classes, transB=1)

    def finish(self, output: str) -> onnx.ModelProto:
        inputs, opsets = list(self._inputs), [helper.make_opsetid("", self.opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        if ir_version < 4:  # then every initializer had to be an input too
            inputs += [
                helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in self._tensors
            ]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, self._tensors)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        return onnx.shape_inference.infer_shapes(model)
