"""One kernel as a CUDA C function. Every decision was made by a pass; this only translates."""

import functools
import json
import math
import re
import textwrap
from collections.abc import Sequence

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, fused, node_names
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.types import lanes_of
from stepwell.lowering.gpu.analysis import (
    GridRanges,
    has_barrier,
    is_reached_together,
    unshared_arguments,
)
from stepwell.lowering.gpu.cuda_arithmetic import ARITHMETIC, arithmetic, lowest_bit
from stepwell.lowering.gpu.cuda_block import CBlock, declared_type
from stepwell.lowering.gpu.cuda_expressions import (
    BOOL,
    HALF,
    INT,
    LONG,
    UNSIGNED,
    Binding,
    Code,
    c_type,
    call,
    cast,
    choice,
    infix,
    literal,
    prefix,
    type_name,
)
from stepwell.lowering.gpu.cuda_indices import IndexWriter
from stepwell.lowering.gpu.cuda_lines import wrapped
from stepwell.lowering.gpu.cuda_memory import MemoryWriter, pointer_type
from stepwell.lowering.gpu.cuda_names import STATUS, Names
from stepwell.lowering.gpu.cuda_repeats import repeated_indices
from stepwell.lowering.gpu.cuda_vectors import Packed, Value, parts_of, unpack, whole
from stepwell.lowering.gpu.kernels import failure_number, kernel_symbol
from stepwell.lowering.gpu.unrolling import unrolled_loops, varies_in_length
from stepwell.lowering.llvm.body import check_bound, check_types
from stepwell.support.errors import IRError
from stepwell.support.index import variable

_SHORTEST_NAMED = 16
"""Characters, of an index that is worth a variable."""


def _quoted(text: str) -> str:
    """Safe in a `//` comment: one line of ASCII, which does not end in a backslash."""
    return json.dumps(text)


def _all_of(conditions: Sequence[Code]) -> Code:
    return functools.reduce(lambda a, b: infix(a, "&&", b, BOOL), conditions)


class KernelWriter:
    def __init__(self, kernel: func.FuncOp, ranges: GridRanges, failures: list[str]) -> None:
        self._kernel, self._grid, self._failures = kernel, Grid.of(kernel), failures
        self._values: dict[SSAValue, Value] = {}
        self._ages: dict[SSAValue, int] = {}
        self._indices = IndexWriter(ranges, self._lane_of, self._ages.__getitem__)
        self._memory, self._ranges = MemoryWriter(self._indices), ranges
        self._unrolled = unrolled_loops(kernel, ranges)
        self._repeated = repeated_indices(self._grid.body)

    def text(self) -> str:
        kernel, grid, ops = self._kernel, self._grid, list(self._kernel.walk())
        for op in ops:
            check_types(op, op.results)
            check_bound(op, op.indices if isinstance(op, tir.IndexedOp) else ())
            for value in (*op.results, *(a for region in op.regions for a in region.block.args)):
                self._ages[value] = len(self._ages)
        names = Names(op.symbol.data for op in ops if isinstance(op, tir.CallExternOp))
        body = CBlock(names, self._values)
        unshared = unshared_arguments(kernel)
        parameters = [self._parameter(arg, body, arg in unshared) for arg in kernel.args]
        for op in ops:  # each lasts as long as the block of threads, wherever it is made
            if isinstance(op, tir.AllocOp) and op.scope == StringAttr("shared"):
                self._memory.allocate(op, body)
        for axis, loop in grid.loops.items():
            if loop.counter.uses:
                hint = loop.counter.name_hint or axis[0] + axis[-1]
                body.define(loop.counter, body.named(Code(axis, INT), hint))
        self._block(grid.body, body)
        return "\n".join(
            [
                *self._heading(ops),
                f'extern "C" __global__ void __launch_bounds__({math.prod(grid.block_shape)})',
                f"{kernel_symbol(kernel)}(",
                *(f"    {parameter}," for parameter in parameters),
                f"    int* {STATUS}) {{",
                *(part for line in body.lines for part in wrapped(f"  {line}")),
                "}",
            ]
        )

    def _heading(self, ops: Sequence[Operation]) -> list[str]:
        nodes = node_names(fused(op.location for op in ops))
        listed = f"Node{'s' * (len(nodes) > 1)} " + ", ".join(map(_quoted, nodes))
        # Each line must end as a name does, so lines break only between names.
        lines = textwrap.wrap(
            re.sub(r'(?<!",) ', "\0", listed), 96, break_long_words=False, break_on_hyphens=False
        )
        sizes = (self._indices.value(self._grid.size(axis)) for axis in reversed(tir.BLOCK_AXES))
        blocks = " x ".join(size.within(Binding.ATOM) for size in sizes)
        launch = f"// {blocks} blocks of {' x '.join(map(str, self._grid.block_shape))} threads"
        return [*("// " + line.replace("\0", " ") for line in lines if nodes), launch]

    def _parameter(self, argument: SSAValue, body: CBlock, restricted: bool) -> str:
        name = body.names.fresh(argument.name_hint or "argument")
        if isinstance(argument.type, tir.BufferType):
            body.define(argument, Code(name, argument.type.dtype))
            return f"{pointer_type(argument)}{' __restrict__' * restricted} {name}"
        body.define(argument, Code(name, LONG))
        return f"{type_name(LONG)} {name}"

    def _lane_of(self, variable: SSAValue, lane: int) -> Code:
        value = self._values[variable]
        if isinstance(value, Code):
            return value
        return (unpack(value) if isinstance(value, Packed) else value)[lane]

    def _block(self, source: Block, block: CBlock) -> list[Value]:
        """Returns what the block yields."""
        outer, yielded = dict(self._indices.named), []
        for op in source.ops:
            for index in self._repeated.get(op, ()):
                if len((code := self._indices.value(index)).text) >= _SHORTEST_NAMED:
                    (self._indices.named[index],) = parts_of(block.named(code, "ix"))
            if isinstance(op, tir.YieldOp):
                yielded = [block.take(operand) for operand in op.operands]
            elif (value := self._expression(op, block)) is not None:
                block.define(op.results[0], value)
            else:
                self._statement(op, block)
        self._indices.named = outer
        return yielded

    def _expression(self, op: Operation, block: CBlock) -> Value | None:
        """None unless the op only computes a value."""
        if isinstance(op, tir.ReadingOp) and len(op.indices) == 1:
            return self._memory.load(op, block)
        if isinstance(op, arith.ConstantOp) and (number := constant_of(op.result)) is not None:
            return literal(number, c_type(op.result.type))
        lanes = lanes_of(op.result_types[0]) if op.results else None
        if type(op) in ARITHMETIC:
            operands = [block.lanes(operand) for operand in op.operands]
            codes = [arithmetic(op, lane) for lane in zip(*operands, strict=True)]
        elif isinstance(op, tir.BroadcastOp):
            codes = [block.scalar(op.input)] * (lanes or 1)
        elif isinstance(op, tir.IndexOp):
            codes = [self._indices.value(op.indices[0], lane) for lane in range(lanes or 1)]
        elif isinstance(op, tir.TestOp):
            codes = [
                _all_of([self._indices.holds(condition, lane) for condition in op.indices])
                for lane in range(lanes or 1)
            ]
        else:
            return None
        return codes[0] if lanes is None else codes

    def _statement(self, op: Operation, block: CBlock) -> None:
        if isinstance(op, tir.WritingOp) and len(op.indices) == 1:
            self._memory.store(op, block)
        elif isinstance(op, tir.ForOp) and op.thread is None:
            self._loop(op, block)
        elif isinstance(op, tir.IfOp):
            self._branch(op, block)
        elif isinstance(op, tir.WhileOp):
            block.before_writing()
            self._block(op.body.block, body := block.inner())
            flag = lowest_bit(self._memory.element(block, op.operands[0], 0))
            block.lines.append("#pragma unroll 1")
            block.nest(f"while ({flag.text})", body)
        elif isinstance(op, tir.AllocOp):
            if op.result not in self._values:
                self._memory.allocate(op, block)
        elif isinstance(op, tir.ViewOp):
            self._memory.view(op, block)
        elif isinstance(op, tir.BarrierOp):
            block.before_writing()
            block.lines.append("__syncthreads();")
        elif isinstance(op, tir.ShuffleOp):
            self._shuffle(op, block)
        elif isinstance(op, tir.CheckOp):
            self._check(op, block)
        elif isinstance(op, tir.CallExternOp):
            self._call_extern(op, block)
        elif isinstance(op, tir.CopyOp):
            source, target = (block.scalar(buffer).text for buffer in op.plain_operands)
            block.before_writing(op.operands[1])
            count = self._indices.value(op.indices[0]).text
            block.lines.append(f"move_bytes({target}, {source}, {count});")
        elif not isinstance(op, tir.PrefetchOp):  # a GPU hides latency with other threads instead
            hint = "; run to-low-tir first" * isinstance(
                op, tir.AccessOp | tir.ForOp | tir.AllreduceOp
            )
            raise IRError(f"{describe(op)}: cannot be emitted as CUDA C{hint}")

    def _loop(self, op: tir.ForOp, block: CBlock) -> None:
        block.before_writing()
        body, dtype = block.inner(), INT if self._indices.counts_in_int(op) else LONG
        name = body.names.fresh(op.counter.name_hint or "i")
        body.define(op.counter, counter := Code(name, dtype))
        bounds = op.indices
        if op in self._unrolled and varies_in_length(op):
            at, bounds = variable(op.counter), list(self._ranges.of_loop(op))
            limits = (at - op.indices[0], op.indices[1] - at - 1)
            tests = [self._indices.holds(x) for x in limits if not self._ranges.of(x).is_natural]
            self._block(op.body.block, guarded := body.inner())
            body.nest(f"if ({_all_of(tests or [literal(True, BOOL)]).text})", guarded)
        else:
            self._block(op.body.block, body)
        begin, end = map(self._indices.value, bounds)
        test = infix(counter, "<", end, BOOL).text
        if op in self._unrolled or op.kind is tir.LoopKind.UNROLL:
            block.lines.append("#pragma unroll")
        elif has_barrier(op):
            block.lines.append("#pragma unroll 1")
        block.nest(f"for ({type_name(dtype)} {name} = {begin.text}; {test}; ++{name})", body)

    def _branch(self, op: tir.IfOp, block: CBlock) -> None:
        condition = block.scalar(op.condition)
        names = [block.names.fresh(result.name_hint) for result in op.results]
        dtypes, arms = list(map(c_type, op.result_types)), [block.inner(), block.inner()]
        yielded: list[list[Code]] = []
        for region, arm in zip(op.regions, arms, strict=True):
            values = self._block(region.block, arm)
            yielded.append([whole(v, dtype) for v, dtype in zip(values, dtypes, strict=True)])
        if len(names) == 1 and not any(arm.lines for arm in arms):
            block.names.release(names[0])
            self._define_whole(op.results[0], choice(condition, *yielded[0], *yielded[1]), block)
            return
        block.before_writing()
        for number, (result, name) in enumerate(zip(op.results, names, strict=True)):
            block.lines.append(f"{declared_type(dtypes[number], lanes_of(result.type))} {name};")
            for arm, codes in zip(arms, yielded, strict=True):
                arm.assign(name, codes[number])
            self._define_whole(result, Code(name, dtypes[number]), block)
        block.nest(f"if ({condition.text})", *arms)

    def _define_whole(self, result: SSAValue, code: Code, block: CBlock) -> None:
        lanes = lanes_of(result.type)
        block.define(result, code if lanes is None else Packed(code, lanes))

    def _shuffle(self, op: tir.ShuffleOp, block: CBlock) -> None:
        value, bits = block.scalar(op.value), literal(op.bits.data, INT)
        if value.dtype.kind != "f" and value.dtype.itemsize < INT.itemsize:
            sent = cast(value, INT)
        else:
            sent = value
        together = is_reached_together(op, self._grid)
        mask = Code("0xffffffff", UNSIGNED) if together else call("pair_mask", UNSIGNED, bits)
        received = cast(call("__shfl_xor_sync", sent.dtype, mask, sent, bits), value.dtype)
        # It has a statement of its own, for every thread must do it here.
        block.define(op.result, block.named(received, op.result.name_hint))

    def _check(self, op: tir.CheckOp, block: CBlock) -> None:
        fails = prefix("!", _all_of(block.lanes(op.condition)), BOOL)
        number = failure_number(self._failures, op.message.data)
        block.lines.append(f"// {_quoted(op.message.data)}")
        block.lines.append(f"if ({fails.text}) atomicCAS({STATUS}, 0, {number});")
        if op.stop is not None:
            block.lines.append(f"if (*(volatile int*){STATUS} != 0) return;")

    def _call_extern(self, op: tir.CallExternOp, block: CBlock) -> None:
        name = op.symbol.data
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise IRError(f"{describe(op)}: {_quoted(name)} is not the name of a C function")
        scalars = [v for v in (*op.operands, *op.results) if not isinstance(v.type, tir.BufferType)]
        if any(c_type(value.type) == HALF for value in scalars):
            raise IRError(f"{describe(op)}: {name} cannot take or give float16; cast to float32")
        operands = [
            [cast(lane, c_type(v.type)) if v in scalars else lane for lane in block.lanes(v)]
            for v in op.operands
        ]
        block.before_writing()
        lanes = lanes_of(op.result_types[0]) if op.results else None
        calls = [
            f"{name}({', '.join(operand[lane].text for operand in operands)})"
            for lane in range(lanes or 1)
        ]
        if not op.results:
            block.lines.append(f"{calls[0]};")
        elif isinstance((result := op.results[0]).type, tir.BufferType):
            local, pointer = block.names.fresh(result.name_hint), pointer_type(result)
            block.lines.append(f"{pointer} {local} = ({pointer}){calls[0]};")
            block.define(result, Code(local, result.type.dtype))
        else:
            codes = [Code(text, c_type(result.type)) for text in calls]
            named = [parts_of(block.named(code, result.name_hint))[0] for code in codes]
            block.define(result, named[0] if lanes is None else named)
        # If CUDA has no such function, nvcc quotes this line.
        block.lines[-1] += f"  // {_quoted(describe(op))}"
