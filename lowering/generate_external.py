"""Ask back ends for the code of their kernels, each of which becomes a call of a C function.

The code goes into the module, so from here on nothing needs the back end's package.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl import ir
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.passes import ModulePass

from stepwell.dialects import relay, te, tir
from stepwell.dialects.external import (
    ExternalCode,
    Matched,
    external_code_of,
    is_external,
    matches_in,
    set_external_code,
)
from stepwell.dialects.locations import describe, describe_layers, stamp
from stepwell.dialects.module import BACKEND, fresh_name, functions, string_attribute, target_of
from stepwell.dialects.relay.views import results_of
from stepwell.dialects.types import Array
from stepwell.lowering.host_writer import HostWriter
from stepwell.lowering.signatures import buffer_for
from stepwell.passes.relay.external_backends import Code, blaming, find_backend
from stepwell.passes.relay.external_patterns import is_fixed
from stepwell.passes.relay.external_views import Region, Viewer, constant_in
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.relay.workloads import prepare_of
from stepwell.support.errors import IRError, StepwellError


def _viewer(
    kernel: func.FuncOp, calls: Sequence[relay.CallOp], params: Mapping[str, ir.SSAValue]
) -> Viewer:
    """What is known of the kernel's arguments is what holds in all of its calls."""
    weight_only, weights, constants = WeightOnly(), set[ir.SSAValue](), dict[ir.SSAValue, Array]()
    for formal, *actuals in zip(kernel.args, *(call.operands for call in calls), strict=True):
        sources = {
            params[x.owner.key.data] if isinstance(x.owner, relay.ParamOp) else x for x in actuals
        }
        if sources and all(source in weight_only for source in sources):
            weights.add(formal)
        if len(sources) == 1 and (array := constant_in(*sources)) is not None:
            constants[formal] = array
    for op in kernel.body.block.ops:
        if weights.issuperset(op.operands):
            weights.update(op.results)
    return Viewer(weights.__contains__, constants.get)


def _region(
    kernel: func.FuncOp, matches: Sequence[Matched], viewer: Viewer, symbol: str, triple: str
) -> Region:
    inputs = tuple(viewer.tensor(value, f"in{k}") for k, value in enumerate(kernel.args))
    results = results_of(kernel.body.block)
    outputs = tuple(viewer.tensor(value, f"out{k}") for k, value in enumerate(results))
    views = tuple(
        viewer.match(pattern, ops, ops[-1].result, values, status)
        for status, (pattern, ops, values) in enumerate(matches, 1)
    )
    return Region(symbol, inputs, outputs, views, triple)


def _call_instead(
    kernel: func.FuncOp, matches: Sequence[Matched], code: ExternalCode, workspace: int
) -> None:
    block = kernel.body.block
    results = list(results_of(block))
    body = ir.Block(arg_types=map(buffer_for, [*block.args, *results]))
    writer = HostWriter(body, kernel)
    memory = writer.add(tir.AllocOp(tir.byte_buffer(max(workspace, 1))), "workspace")
    call = tir.CallExternOp(code.symbol, [*body.args, memory], [i32])
    status, failed = writer.emit(call, np.dtype("int32")), f"back end '{code.backend}' failed"
    # The first failure is the one that is reported, so the check that takes any comes last.
    for number, match in enumerate(matches if len(matches) > 1 else (), 1):
        holds = status.differs(number)
        writer.builder.insert(tir.CheckOp(holds.value, f"{describe_layers(match.ops)}: {failed}"))
    writer.builder.insert(tir.CheckOp(status.equals(0).value, f"{code.layers}: {failed}"))

    extern = te.ExternOp(block.args, [result.type for result in results], ir.Region(body))
    for op in reversed(list(block.ops)):
        block.erase_op(op)
    block.add_ops([extern, func.ReturnOp(*extern.results)])
    stamp(extern, kernel.location)
    del kernel.attributes[BACKEND]


class _Generator:
    def __init__(self, module: ModuleOp) -> None:
        self.codes, self._triple = external_code_of(module), target_of(module).triple
        self._symbols = {code.symbol for code in self.codes}
        self._shared: dict[ExternalCode, str] = {}
        prepare = prepare_of(module)
        self._params = {d.key.data: d.value for d in (prepare.definitions if prepare else ())}
        self._calls = defaultdict[str, list[relay.CallOp]](list)
        for op in module.walk():
            if isinstance(op, relay.CallOp):
                self._calls[op.callee.string_value()].append(op)

    def generate(self, kernel: func.FuncOp) -> None:
        backend = find_backend(string_attribute(kernel, BACKEND) or "")
        if not all(isinstance(x.type, relay.TensorType) and is_fixed(x) for x in kernel.args):
            raise IRError(f"{describe(kernel)}: must take tensors of fixed shapes, none empty")
        matches = list(matches_in(kernel))
        for pattern, ops, _ in matches:
            if pattern not in backend.patterns:
                raise IRError(
                    f"{describe(ops[-1])}: back end '{backend.name}' has no pattern '{pattern}'"
                )
        symbol = fresh_name(f"stepwell_{backend.name}_region", self._symbols)
        viewer = _viewer(kernel, self._calls[kernel.sym_name.data], self._params)
        region = _region(kernel, matches, viewer, symbol, self._triple)
        ops = [op for match in matches for op in match.ops]
        with blaming(backend, "generate code", ops):
            if not isinstance(given := backend.generate(region), Code):
                raise StepwellError(f"it gave {given!r:.80}, not a codegen.Code")
        code = ExternalCode(
            backend.name,
            symbol,
            describe_layers(ops),
            backend.needs,
            tuple(given.source.split("\n")) if given.source else (),
            tuple(content.hex() for content in given.objects),
            tuple(given.compile_flags),
            tuple(given.link_flags),
        )
        _call_instead(kernel, matches, self._keep(code), given.workspace)

    def _keep(self, code: ExternalCode) -> ExternalCode:
        """Equal layers get sources that differ only in the function's name. One will do."""
        source = tuple(line.replace(code.symbol, "\0") for line in code.source)
        key = code._replace(source=source, symbol="", layers="")
        if not any("\0" in line for line in source) or key not in self._shared:
            self._shared[key] = code.symbol
            self.codes.append(code)
        return code._replace(symbol=self._shared[key])


@dataclass(frozen=True)
class GenerateExternalPass(ModulePass):
    """Replace the ops of each external kernel with a call of the code that its back end gives."""

    name = "relay-generate-external"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if kernels := list(filter(is_external, functions(op))):
            generator = _Generator(op)
            for kernel in kernels:
                generator.generate(kernel)
            set_external_code(op, generator.codes)
