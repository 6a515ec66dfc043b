"""Adding rewrites, operators, schedules and ONNX converters from outside the package."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import onnx
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from stepwell import _custom_ops
from stepwell._callers import at_caller
from stepwell._ir_module import IRModule
from stepwell._relay_expr import (
    Call,
    Expr,
    TensorType,
    Var,
    expression,
    post_order,
    to_module,
)
from stepwell._relay_rewriting import rebuilt
from stepwell.dialects import relay, te
from stepwell.dialects.locations import describe
from stepwell.dialects.module import (
    ENTRY,
    LLVM_IMPORTS,
    entry_of,
    names_attribute,
    set_names_attribute,
)
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.views import results_of
from stepwell.dialects.settings import settings_of
from stepwell.dialects.text import default_context
from stepwell.frontend.onnx.node import CONVERTERS, Node
from stepwell.lowering.schedules.default import REGISTERED_SCHEDULES
from stepwell.support.errors import IRError, ScheduleError, suggest
from stepwell.te import _tensor, create_schedule
from stepwell.te import compute as compute_stage
from stepwell.te._function import _function
from stepwell.transform import Pass, PassContext, PassInfo, _inline_weights, _python_pass

__all__ = ["elementwise_operator", "onnx_converter", "operator", "rewrite", "schedule"]

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def rewrite(
    *op_names: str, opt_level: int = 0, name: str | None = None
) -> Callable[[Callable[[Call], Expr | None]], Pass]:
    """Decorates `rule(call)`, which gives a replacement or None, to make a pass.

    The pass shows the rule each call of these ops once, operands first.
    """
    with at_caller("extend.rewrite"):
        known = [op.name for op in default_context().loaded_ops if issubclass(op, relay.RelayOp)]
        if not op_names or not all(isinstance(op_name, str) for op_name in op_names):
            raise IRError('needs the names of ops, as in @extend.rewrite("relay.add")')
        for op_name in sorted(set(op_names) - set(known)):
            raise IRError(f"there is no op '{op_name}'" + suggest(op_name, known))

    def decorate(rule: Callable[[Call], Expr | None]) -> Pass:
        info = PassInfo(name or rule.__name__, opt_level)

        def transform(mod: IRModule, context: PassContext) -> IRModule:
            replaced, seen = [], set[SSAValue]()

            def apply(call: Call) -> SSAValue:
                seen.add(call._value)
                if call.op.name not in op_names or (new := rule(call)) is None:
                    return call._value
                found = new.checked_type if isinstance(new, Expr) else repr(new)
                if found != call.checked_type:
                    raise IRError(
                        f"{describe(call._op)}: rule '{info.name}' replaces {call.checked_type} "
                        f"with {found}"
                    )
                for value in post_order([new._value], seen):
                    seen.add(value)
                    if isinstance(value.owner, relay.RelayOp):
                        value.owner.location = call._op.location  # which may name an ONNX node
                replaced.append(call)
                return new._value

            body = rebuilt((main := mod[ENTRY]).body, {}, apply)
            if replaced:
                mod[ENTRY] = main._with_body(body)
            return mod

        return _python_pass(info, transform)

    return decorate


def elementwise_operator(
    name: str,
    *,
    reference: Callable[..., Any],
    compute: Callable[..., Any],
    num_inputs: int = 1,
    attrs: Mapping[str, Any] = {},
) -> Callable[..., Expr]:
    """An op whose inputs broadcast and share its element type. It fuses as `relay.add` does.

    `reference` takes NumPy arrays, and `compute` one `te` scalar from each input. Both take
    `attrs` as keywords.
    """

    def whole(op: relay.RelayOp, inputs: Sequence[_tensor.Tensor]) -> Any:
        def read(x: _tensor.Tensor, point: Sequence[Any]) -> Any:
            trailing = zip(x._type.shape, point[len(point) - x.ndim :], strict=True)
            return x(*(0 if extent == 1 else index for extent, index in trailing))

        def element(*point: Any) -> Any:
            return compute(*(read(x, point) for x in inputs), **settings_of(op))

        return compute_stage(op.type.static_shape, element, name.partition(".")[2])

    with at_caller("extend.elementwise_operator"):
        return _custom_ops.register(
            name, relay.ElementwiseOp, {}, num_inputs, attrs, reference, whole
        )


def operator(
    name: str,
    *,
    infer_type: Callable[..., TensorType],
    reference: Callable[..., Any],
    compute: Callable[..., Any],
    num_inputs: int = 1,
    attrs: Mapping[str, Any] = {},
) -> Callable[..., Expr]:
    """Any op with one result. The element-wise ops after it join its kernel.

    `infer_type` takes a `relay.TensorType` for each input, and raises ValueError to refuse them.
    `reference` takes NumPy arrays, and `compute` tensors of `te`. All take `attrs` as keywords.
    """

    def shape_rule(op: relay.RelayOp) -> relay.TensorType:
        try:
            result = infer_type(*map(TensorType._of, op.input_types), **settings_of(op))
        except ValueError as error:
            raise VerifyException(str(error)) from None
        if not isinstance(result, TensorType):
            raise VerifyException(f"infer_type must give a relay.TensorType, not {result!r}")
        return result._type

    def whole(op: relay.RelayOp, inputs: Sequence[_tensor.Tensor]) -> Any:
        return compute(*inputs, **settings_of(op))

    members = {"infer_type": shape_rule}
    with at_caller("extend.operator"):
        return _custom_ops.register(
            name, _custom_ops.AnchorOp, members, num_inputs, attrs, reference, whole
        )


def _kernel_tensors(kernel: func.FuncOp) -> dict[SSAValue, _tensor.Tensor]:
    tensors: dict[SSAValue, _tensor.Tensor] = {
        argument: _tensor.PlaceholderOp(argument.name_hint or "in", [argument]).output(0)
        for argument in kernel.args
    }
    for op in list(kernel.body.block.ops)[:-1]:
        if not isinstance(op, te.ComputeOp):
            raise ScheduleError(f"{describe(op)}: a registered schedule can have only te.compute")
        reads = [tensors[value] for value in dict.fromkeys(read.tensor for read in op.reads)]
        tag = op.tag.data if op.tag else ""
        operation = _tensor.ComputeOp(op.label[1:], op.results, reads, tag=tag)
        tensors.update(zip(op.results, operation._outputs, strict=True))
    return tensors


def schedule(tag: str) -> Callable[[Decorated], Decorated]:
    """Decorates `apply(s, stage, output)`, which schedules each kernel that has this tag in it.

    `s` is the kernel's `te` schedule, `stage` the tensor with the tag, and `output` the kernel's
    result. The stages between that neither reduce nor have a tag are already inlined.
    """
    with at_caller("extend.schedule"):
        _custom_ops.require_own_name(tag)

    def decorate(apply: Decorated) -> Decorated:
        def scheduled(kernel: func.FuncOp, tagged: te.ComputeOp) -> func.FuncOp:
            tensors = _kernel_tensors(kernel)
            outputs = [tensors[value] for value in results_of(kernel.body.block)]
            s = create_schedule(outputs)
            for stage in s.stages:
                if not (stage.op.tag or stage.op.reduce_axis or stage.op in s.outputs):
                    stage.compute_inline()
            apply(s, tensors[tagged.results[0]], outputs[0])
            inputs = [tensors[argument] for argument in kernel.args]
            result = _function(s, inputs, list(map(s._value, outputs)), kernel.sym_name.data)
            result.properties, result.attributes = dict(kernel.properties), dict(kernel.attributes)
            result.location = kernel.location
            if s._llvm_imports and isinstance(module := kernel.parent_op(), ModuleOp):
                texts = [*(names_attribute(module, LLVM_IMPORTS) or ()), *s._llvm_imports]
                set_names_attribute(module, LLVM_IMPORTS, list(dict.fromkeys(texts)))
            return result

        REGISTERED_SCHEDULES[tag] = scheduled
        return apply

    return decorate


def onnx_converter(op_type: str, since: int = 1) -> Callable[[Decorated], Decorated]:
    """Decorates `convert(*inputs, *, attribute, ...)`, for an op of the standard.

    From opset `since` it replaces Stepwell's own, so a release that gains one changes nothing.
    An omitted input is None. A node with an attribute that `convert` does not name is refused.
    """
    with at_caller("extend.onnx_converter"):
        if not isinstance(op_type, str) or not onnx.defs.has(op_type):
            raise IRError(f"{op_type!r} is not an operator of ONNX's standard domain")

    def decorate(convert: Decorated) -> Decorated:
        parameters = inspect.signature(convert).parameters.values()
        keywords = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

        def converter(node: Node, *inputs: Tensor | None) -> list[Tensor]:
            variables = [x and Var("input", TensorType._of(x.type)) for x in inputs]
            attributes = {
                key: node.get(key, None if default is inspect.Parameter.empty else default)
                for key, default in keywords.items()
            }
            try:
                body = expression(convert(*variables, **attributes))
                module, weights = to_module([v for v in variables if isinstance(v, Var)], body)
            except IRError as error:
                node.refuse(str(error))
            _inline_weights(module, IRModule(module, weights))
            block = entry_of(module).body.block
            given = (x.value for x in inputs if x)
            copies: dict[SSAValue, SSAValue] = dict(zip(block.args, given, strict=True))
            for op in list(block.ops)[:-1]:
                node.scope.builder.insert(op.clone(copies))
            return [Tensor(node.scope.builder, copies[value]) for value in results_of(block)]

        others = CONVERTERS.get(op_type, {}).items()
        kept = {v: c for v, c in others if v < since or c.__module__ == __name__}
        CONVERTERS[op_type] = kept | {since: converter}
        return convert

    return decorate
