"""Int8 layers as Relay, and running them on the simulator with every check on."""

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from stepwell import reference
from stepwell._building import build
from stepwell.dialects import relay
from stepwell.dialects.module import new_module
from stepwell.dialects.relay.builder import Tensor
from stepwell.lowering.pipelines import Options
from stepwell.runtime.executable import Instance
from stepwell.vta.testing import simulator

CONFIGURATIONS = {
    "default": "vta",
    "block-8": "vta -log-block=3 -log-inp-buff-size=14 -log-wgt-buff-size=16 -log-acc-buff-size=16",
    "block-32": "vta -log-block=5",
    "batch-2": "vta -log-batch=1",
    "small": "vta -log-inp-buff-size=12 -log-wgt-buff-size=14 -log-acc-buff-size=13 "
    "-log-uop-buff-size=9",
}


class Graph:
    """A module in the making, with seeded arrays for its inputs and weights."""

    def __init__(self, seed=0):
        self.random, self.inputs, self.weights = np.random.default_rng(seed), [], {}
        self._block = Block()
        self._builder = Builder(InsertPoint.at_end(self._block))

    def input(self, *shape):
        self.inputs.append(self.random.integers(-128, 128, shape).astype(np.int8))
        type_ = relay.TensorType(map(int, shape), np.int8)
        return Tensor(self._builder, self._block.insert_arg(type_, len(self._block.args)))

    def weight(self, shape, low=-128, high=128, dtype=np.int8):
        name = f"w{len(self.weights)}"
        self.weights[name] = array = self.random.integers(low, high, shape).astype(dtype)
        return Tensor.of(self._builder, relay.WeightOp(name, relay.TensorType(array.shape, dtype)))

    def requantize(self, total, terms, shape, low=-128):
        """With shifts that keep most results clear of the limits, so that errors show."""
        least = min(7 + int(terms).bit_length() // 2, 14)
        bias = self.weight(shape, -4000, 4000, np.int32)
        shift = self.weight(shape, least, least + 2, np.int32)
        return total.apply(relay.RequantizeOp, bias, shift, low, 127)

    def conv(self, x, channels, windows, groups=1):
        weight = self.weight((channels, x.dims[1] // groups, *(w.kernel for w in windows)))
        total = x.apply(relay.ConvOp, weight, windows, groups, widen=True)
        return self.requantize(total, np.prod(weight.dims[1:]), (channels, *[1] * len(windows)))

    def finish(self, *results):
        self._block.add_op(func.ReturnOp(*(result.value for result in results)))
        types = self._block.arg_types, [result.type for result in results]
        return new_module([func.FuncOp("main", types, Region(self._block))])


def run_checked(built, inputs):
    """The outputs under each behaviour of the simulator."""
    instance = Instance(built.load())
    for position, array in enumerate(inputs):
        instance.set_input(position, array)
    for behaviour in ("fsim", "hardware"):
        with simulator.configure(behaviour=behaviour, checks=True):
            instance.run()
        yield [instance.output(k) for k in range(len(instance.executable.outputs))]


def check_exact(module, inputs, weights, target="vta", **options):
    """Compile, and compare with the reference bit for bit. Returns the build."""
    expected = reference.run_module(module, inputs, weights)
    built = build(module.clone(), weights, Options(target, **options))
    for outputs in run_checked(built, inputs):
        for actual, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
    return built


def devices(built):
    return [layer["device"] for layer in built.interface["layers"]]
