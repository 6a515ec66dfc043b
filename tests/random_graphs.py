"""Seeded random Relay graphs, shaped like small convolutional networks."""

import random

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import relay
from stepwell.dialects.module import new_module
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.support.window import Window

CHANNELS = [1, 2, 3, 4, 8, 12, 16, 20, 32, 48]


class RandomGraph:
    """Each `op_` method makes a tensor from `x`, or raises VerifyException if it cannot."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.block, self.inputs, self.weights = Block(), [], {}
        self.builder = Builder(InsertPoint.at_end(self.block))
        rng = self.rng
        self.dtype = rng.choice(["float32"] * 9 + ["float64"])
        spatial = [
            rng.randint(1, limit) for limit in rng.choice([[40], *[[18, 34]] * 6, [5, 6, 9]])
        ]
        self.tensors = [self.input([rng.choice([1, 1, 2, 3]), rng.choice(CHANNELS), *spatial])]
        makers = [getattr(self, name) for name in dir(self) if name.startswith("op_")]
        makers += [self.op_conv] * 5 + [self.op_binary, self.op_batch_norm] * 2
        for _ in range(rng.randint(2, 10)):
            try:
                made = rng.choice(makers)(
                    self.tensors[-1] if rng.random() < 0.8 else rng.choice(self.tensors)
                )
            except VerifyException:
                continue
            if 0 < made.type.size < 60_000:
                self.tensors.append(made)
        last = rng.choice([self.dense, self.arg_reduce, *[lambda x: x] * 4])(self.tensors[-1])
        results = [last, *rng.choices(self.tensors, k=rng.choice([0, 0, 1, 2]))]
        self.block.add_op(func.ReturnOp(*(tensor.value for tensor in results)))
        erase_unused(self.block)
        signature = (self.block.arg_types, [tensor.type for tensor in results])
        self.module = new_module([func.FuncOp("main", signature, Region(self.block))])

    def array(self, shape, scale=1.0, shift=0.0):
        return np.asarray(self.numbers.normal(shift, scale, shape), self.dtype)

    def input(self, shape, *moments):
        self.inputs.append(self.array(shape, *moments))
        type_ = relay.TensorType(shape, self.dtype)
        return Tensor(self.builder, self.block.insert_arg(type_, len(self.block.args)))

    def operand(self, shape, *moments):
        """Mostly a weight, but now and then an input or an inline constant."""
        chance = self.rng.random()
        if chance < 0.12:
            return self.input(shape, *moments)
        array = self.array(shape, *moments)
        if chance < 0.6 and array.size <= 8:
            return Tensor.of(self.builder, relay.ConstantOp(array))
        self.weights[name := f"w{len(self.weights)}"] = array
        return Tensor.of(self.builder, relay.WeightOp(name, relay.TensorType(shape, self.dtype)))

    def windows(self, x, pool=False):
        rng, ceil_mode = self.rng, pool and self.rng.random() < 0.4
        if not pool and rng.random() < 0.35:
            return [Window(1, rng.choice([1, 1, 2])) for _ in x.dims[2:]]
        windows = []
        for _ in x.dims[2:]:
            kernel = rng.choice([1, 2, 3, 3, 5] if x.rank < 5 else [1, 2, 3])
            dilation = 1 if pool else rng.choice([1, 1, 1, 2])
            pads = [rng.randrange(kernel if pool else kernel + 1) for _ in range(2)]
            windows.append(Window(kernel, rng.choice([1, 1, 2, 3]), dilation, *pads, ceil_mode))
        return windows

    def groups(self, x):
        channels = x.dims[1]
        return self.rng.choice([1, 1, 1, channels, *(g for g in (2, 3) if channels % g == 0)])

    def op_conv(self, x):
        windows, groups = self.windows(x), self.groups(x)
        outputs = self.rng.choice([1, 1, 2] if groups == x.dims[1] > 3 else CHANNELS)
        shape = [groups * outputs, x.dims[1] // groups, *(w.kernel for w in windows)]
        return x.apply(
            relay.ConvOp, self.operand(shape, np.prod(shape[1:]) ** -0.5), windows, groups
        )

    def op_conv_transpose(self, x):
        rng, groups = self.rng, self.groups(x)
        windows = [
            Window(
                rng.randint(1, 4),
                rng.randint(1, 3),
                rng.choice([1, 1, 2]),
                rng.randint(-1, 3),
                rng.randint(-2, 2),
            )
            for _ in x.dims[2:]
        ]
        shape = [x.dims[1], rng.choice([1, 3, 16]), *(w.kernel for w in windows)]
        return x.apply(relay.ConvTransposeOp, self.operand(shape, 0.3), windows, groups)

    def op_pool(self, x):
        if self.rng.random() < 0.5:
            return x.apply(relay.MaxPoolOp, self.windows(x, pool=True))
        return x.apply(relay.AvgPoolOp, self.windows(x, pool=True), self.rng.random() < 0.5)

    def op_batch_norm(self, x):
        statistics = [self.operand(x.dims[1:2]) for _ in range(3)] + [
            self.operand(x.dims[1:2], 0.1, 1)
        ]
        return x.apply(relay.BatchNormOp, [tensor.value for tensor in statistics], 1e-3)

    def op_unary(self, x):
        ops = [
            relay.ReluOp,
            relay.ReluOp,
            relay.SigmoidOp,
            relay.TanhOp,
            relay.ErfOp,
            relay.NegativeOp,
        ]
        return x.apply(self.rng.choice(ops))

    def op_poison_spare_lanes(self, x):
        """Harmless on real channels, but NaN on the zeros that pad a block."""
        weight = self.operand([x.dims[1]], 0.1, 2).along_channels(x.rank)
        return x / weight * weight.apply(relay.LogOp)

    def op_leaky_relu(self, x):
        return (x < 0).where(x * 0.1, x)

    def op_binary(self, x):
        rng = self.rng
        peers = [tensor for tensor in self.tensors if tensor.shape == x.shape]
        shape = [size if rng.random() < 0.5 else 1 for size in x.dims][rng.randint(0, x.rank) :]
        per_channel = [x.dims[1], *[1] * (x.rank - 2)]
        other = (
            rng.choice(peers)
            if rng.random() < 0.4
            else self.operand(rng.choice([shape, per_channel]))
        )
        op = rng.choice([relay.AddOp, relay.MultiplyOp, relay.SubtractOp, relay.MaximumOp])
        return x.apply(op, other) if rng.random() < 0.5 else other.apply(op, x)

    def op_reduce(self, x):
        axes = self.rng.sample(range(x.rank), self.rng.randint(1, 2))
        y = self.rng.choice([x.mean, lambda a: x.reduce("max", a), lambda a: x.reduce("min", a)])(
            axes
        )
        return x * y.apply(relay.SigmoidOp) if self.rng.random() < 0.6 else y

    def op_normalise(self, x):
        if self.rng.random() < 0.3:
            return x.apply(relay.LrnOp, self.rng.randint(1, 5), 0.3, 0.75, 1.5)
        return x.apply(relay.SoftmaxOp, self.rng.randrange(x.rank), self.rng.random() < 0.3)

    def op_concat(self, x):
        axis = self.rng.choice([1, 1, self.rng.randrange(x.rank)])
        rest = x.dims[:axis] + x.dims[axis + 1 :]
        peers = [t for t in self.tensors if t.dims[:axis] + t.dims[axis + 1 :] == rest]
        parts = [*self.rng.choices(peers, k=self.rng.randint(1, 3)), x]
        return Tensor.of(self.builder, relay.ConcatOp([part.value for part in parts], axis))

    def op_slice(self, x):
        rng, axis = self.rng, self.rng.randrange(x.rank)
        start = rng.choice([0, 16, rng.randrange(x.dims[axis])])
        return x.slice(
            {axis: range(x.dims[axis])[start :: rng.choice([1, 1, 2, -1])][: rng.randint(1, 30)]}
        )

    def op_pad(self, x):
        rng = self.rng
        widths = {
            axis: (rng.randint(0, 3), rng.randint(0, 3)) for axis in rng.sample(range(x.rank), 2)
        }
        return x.pad(
            widths, rng.choice([0, -1.5]), rng.choice(["constant", "edge", "reflect", "wrap"])
        )

    def op_take(self, x):
        axis = self.rng.randrange(x.rank)
        positions = self.numbers.integers(-1, x.dims[axis] + 1, self.rng.randint(1, 20))
        return x.apply(relay.TakeOp, x.constant(positions, "int32"), axis)

    def op_transpose(self, x):
        return x.transpose(self.rng.sample(range(x.rank), x.rank))

    def op_reshape(self, x):
        return x.reshape(self.rng.sample(x.dims, x.rank))

    def op_shuffle_channels(self, x):
        split = x.reshape((x.dims[0], 2, x.dims[1] // 2, *x.dims[2:]))
        return split.transpose([0, 2, 1, *range(3, split.rank)]).reshape(x.shape)

    def op_matmul(self, x):
        batch = self.rng.choice([(), (), x.dims[:-2], x.dims[-3:-2]])
        other = self.operand([*batch, x.dims[-1], self.rng.choice(CHANNELS)], x.dims[-1] ** -0.5)
        return x.apply(relay.MatmulOp, other)

    def dense(self, x):
        rows = x.mean(range(2, x.rank)).reshape(x.dims[:2])
        y = self.op_matmul(rows)
        return y * self.operand(y.dims[-1:]) + self.operand(y.dims[-1:])

    def arg_reduce(self, x):
        """On an input, where rounding cannot change the winner."""
        index = self.tensors[0].apply(relay.ArgReduceOp, "max", self.rng.randrange(x.rank))
        return index.astype(self.dtype).mean(range(index.rank)) + x
