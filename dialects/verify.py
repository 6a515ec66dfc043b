"""Verifying a module, with short errors that name the op's source.

xDSL's own `verify()` neither checks that definitions come before uses, nor says where an op is.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import relay, te, tir
from stepwell.dialects.limits import check_limits
from stepwell.dialects.locations import describe
from stepwell.support.errors import IRError, ScheduleError


def verify_module(module: ModuleOp) -> None:
    check_limits(module)  # first, since the rest recurses
    _verify(module, set())
    _verify_params(module)


def verify_op(op: Operation, *, nested: bool = True) -> None:
    """Verify an op on its own, taking its operands to be defined."""
    if nested:
        _verify(op, set(op.operands))
    else:
        _verify_alone(op)


def _verify(op: Operation, visible: set[SSAValue]) -> None:
    if not visible.issuperset(op.operands):
        raise IRError(f"{describe(op)}: uses a value that is not defined before it")
    inside = set() if op.has_trait(IsolatedFromAbove) else visible
    for region in op.regions:
        defined: list[SSAValue] = []
        for block in region.blocks:
            defined += block.args
            inside.update(block.args)
            for inner in block.ops:
                _verify(inner, inside)
                defined += inner.results
                inside.update(inner.results)
        inside.difference_update(defined)
    _verify_alone(op)


def _verify_alone(op: Operation) -> None:
    try:
        op.verify(verify_nested_ops=False)
    except DiagnosticException as error:
        kind = ScheduleError if isinstance(op, te.SchedulePrimitive) else IRError
        raise kind(f"{describe(op)}: {' '.join(str(error).split())}") from None


def _verify_params(module: ModuleOp) -> None:
    prepares = [op for op in module.ops if isinstance(op, relay.PrepareOp)]
    if len(prepares) > 1:
        raise IRError(f"{describe(prepares[1])}: a module can have only one")
    defined = {d.key.data: relay.tensor_type(d.value) for p in prepares for d in p.definitions}
    for op in module.walk():
        if isinstance(op, relay.ParamOp | tir.ParamOp):
            if op.key.data not in defined:
                raise IRError(f"{describe(op)}: relay.prepare does not define {op.key}")
            type_, wanted = defined[op.key.data], op.result.type
            flattened = isinstance(op, tir.ParamOp) and wanted.shape == (type_.size,)
            if wanted.dtype != type_.dtype or (wanted.shape != type_.shape and not flattened):
                raise IRError(f"{describe(op)}: {op.key} is defined as {type_}")
