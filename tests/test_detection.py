"""A small detector that ends in NonMaxSuppression, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from benchmarks.network import Network
from stepwell._building import build
from stepwell.lowering.pipelines import Options
from tests.harness import (
    assert_match,
    floats,
    imported,
    ints,
    normal,
    run_executable,
    run_onnxruntime,
    single_op,
)

SIDE, CLASSES, ANCHORS = 48, 5, 2


class Detector(Network):
    """Like SSD: heads on two feature maps, whose offsets are decoded against prior boxes."""

    def __call__(self, op_type, *operands, **attributes):
        names = [
            x if isinstance(x, str) else self.constant(f"c{len(self._tensors)}", x)
            for x in operands
        ]
        return self.node(op_type, names, channels=1, **attributes)

    def top_k(self, x, k):
        name = self("TopK", x, k)
        self._nodes[-1].output.append(f"{name}.order")
        return f"{name}.order"

    def heads(self, image):
        """Boxes `[N, 4]` and scores `[N, CLASSES]`."""
        x, rows, priors = self.relu(self.conv(image, "stem", 16, 3, 2)), [], []
        for stride in (4, 8):
            x = self.relu(self.conv(x, f"down{stride}", 16, 3, 2))
            head = self.conv(x, f"head{stride}", ANCHORS * (4 + CLASSES), 3, bias=True)
            last = self("Transpose", head, perm=[0, 2, 3, 1])
            rows.append(self("Reshape", last, ints(-1, 4 + CLASSES)))
            cells = np.ndindex(SIDE // stride, SIDE // stride, ANCHORS)
            priors += [np.array([y + 0.5, x + 0.5, 2 + a, 3 - a]) * stride for y, x, a in cells]
        centres, sizes = np.split(np.array(priors, np.float32), 2, 1)
        joined = self("Concat", *rows, axis=0)
        shift, growth, logits = (
            self("Slice", joined, ints(start), ints(end), ints(1))
            for start, end in ((0, 2), (2, 4), (4, 4 + CLASSES))
        )
        centre = self("Add", self("Mul", shift, sizes * 0.1), centres)
        half = self("Mul", self("Exp", self("Mul", growth, floats(0.2))), sizes / 2)
        boxes = self("Concat", self("Sub", centre, half), self("Add", centre, half), axis=1)
        return boxes, self("Sigmoid", self("Sub", logits, floats(3)))

    def per_class(self, boxes, scores):
        """SSD's tail: the best candidates, and then suppression within each class."""
        best = self.top_k(self("ReduceMax", scores, axes=[1], keepdims=0), ints(100))
        boxes = self("Gather", boxes, best)
        scores = self("Unsqueeze", self("Transpose", self("Gather", scores, best)), ints(0))
        settings = ints(20), floats(0.45), floats(0.3)
        kept = self("NonMaxSuppression", self("Unsqueeze", boxes, ints(0)), scores, *settings)
        labels, chosen = (self("Gather", kept, np.int64(k), axis=1) for k in (1, 2))
        return self("Gather", boxes, chosen), self("GatherND", scores, kept), labels

    def batched(self, boxes, scores):
        """torchvision's tail: a threshold, and then one suppression with the classes set apart."""
        pairs = self("Transpose", self("NonZero", self("Greater", scores, floats(0.3))))
        rows, labels = (self("Gather", pairs, np.int64(k), axis=1) for k in (0, 1))
        boxes, scores = self("Gather", boxes, rows), self("GatherND", scores, pairs)
        apart = self("Mul", self("Cast", labels, to=TensorProto.FLOAT), floats(4 * SIDE))
        moved = self("Unsqueeze", self("Add", boxes, self("Unsqueeze", apart, ints(1))), ints(0))
        settings = ints(2**63 - 1), floats(0.45)
        kept = self("NonMaxSuppression", moved, self("Unsqueeze", scores, ints(0, 1)), *settings)
        chosen = self("Gather", kept, np.int64(2), axis=1)
        most = self("Min", self("Shape", chosen), ints(30))
        chosen = self("Gather", chosen, self.top_k(self("Gather", scores, chosen), most))
        return [self("Gather", x, chosen) for x in (boxes, scores, labels)]


@pytest.mark.parametrize(
    ("tail", "level"),
    [
        ("batched", 3),
        *(
            pytest.param(*pair, marks=pytest.mark.sweep)
            for pair in (("batched", 0), ("per_class", 0), ("per_class", 3))
        ),
    ],
)
def test_a_detector_matches_onnxruntime(tail, level):
    net = Detector()
    outputs = getattr(net, tail)(*net.heads(net.input("image", [1, 3, SIDE, SIDE])))
    model = net.finish(outputs[0])
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs[1:]))
    executable, counts = build(*imported(model), Options(opt_level=level)).load(), []
    for seed, contrast in enumerate((1, 0, 0.45)):
        image = normal(1, 3, SIDE, SIDE, seed=seed) * np.float32(contrast)
        expected = run_onnxruntime(model, {"image": image})
        assert_match(run_executable(executable, [image]), expected)
        counts.append(len(expected[0]))
    assert counts[0] > counts[2] > counts[1] == 0


@pytest.mark.sweep
@pytest.mark.parametrize("least", [0, 0.99])
def test_suppression_at_the_size_of_yolo(least):
    random = np.random.default_rng(0)
    boxes = random.random((1, 25_200, 4), np.float32) * floats(640, 640, 200, 200)
    operands = boxes, random.random((1, 80, 25_200), np.float32), ints(100), floats(0.45)
    model, inputs = single_op(
        "NonMaxSuppression", *operands, floats(least), variable=2, center_point_box=1
    )
    executable = build(*imported(model), Options()).load()
    assert_match(run_executable(executable, inputs.values()), run_onnxruntime(model, inputs))
