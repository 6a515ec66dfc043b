"""Relay ops from outside the package: their classes, meanings and definitions."""

import math
import numbers
import re
from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell._relay_expr import UNPLACED, Expr, integers, tensor
from stepwell._relay_operators import builds
from stepwell.dialects import relay, te
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.settings import Setting, settings_of
from stepwell.dialects.text import DIALECTS, default_context
from stepwell.dialects.types import Array, format_shape
from stepwell.lowering import operators
from stepwell.reference.evaluate import MEANINGS
from stepwell.support.errors import IRError, suggest
from stepwell.te import _tensor, create_schedule, placeholder

_KINDS: dict[type, type[Attribute]] = {
    int: IntAttr,
    float: FloatAttr,
    str: StringAttr,
    tuple: relay.IntsAttr,
}
_WORD = r"[A-Za-z_][A-Za-z0-9_]*"


class AnchorOp(relay.RelayOp, ABC):
    """The base of ops about which nothing is known, so that only what follows them can fuse."""

    FUSION: ClassVar[relay.FusionKind] = relay.FusionKind.ANCHOR


def require_own_name(name: str) -> None:
    """A prefix keeps an extension's names apart from any that Stepwell has or will have."""
    if not isinstance(name, str) or not re.fullmatch(rf"{_WORD}\.{_WORD}", name):
        raise IRError(f"the name must be like 'mypackage.thing', not {name!r}")
    if (prefix := name.partition(".")[0]) in {"stepwell", *(d.name for d in DIALECTS)}:
        raise IRError(f"the prefix '{prefix}' is taken; use your package's name")


def _setting(name: str, value: Any, default: Any) -> Setting:
    """`value` in the type of `default`."""
    if isinstance(default, tuple):
        return tuple(integers(value, name))
    if isinstance(default, float) and isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if type(default) is int and isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(default, bool) and value in (False, True):
        return bool(value)
    if isinstance(default, str) and isinstance(value, str):
        return value
    raise IRError(f"attribute '{name}' must be a value like {default!r}, not {value!r}")


def _op_class(
    name: str,
    base: type[Any],
    members: dict[str, Any],
    inputs: int,
    attrs: Mapping[str, Any],
) -> type[relay.RelayOp]:
    require_own_name(name)
    if default_context().get_optional_op(name) is not None:
        raise IRError(f"there is already an op '{name}'")
    if not isinstance(inputs, int) or inputs < 1:
        raise IRError(f"num_inputs must be at least 1, not {inputs!r}")
    fields: dict[str, Any] = {f"input{k}": operand_def(relay.TensorType) for k in range(inputs)}
    for key, default in attrs.items():
        if not re.fullmatch(_WORD, key) or type(default) not in (bool, *_KINDS):
            raise IRError(
                f"attribute {key!r} needs a plain name, and a default that is a bool, an int, "
                "a float, a string or a tuple of ints"
            )
        fields[f"setting_{key}"] = (
            opt_prop_def(UnitAttr, prop_name=key)
            if isinstance(default, bool)
            else prop_def(_KINDS[type(default)], prop_name=key)
        )
    return irdl_op_definition(
        type(name.replace(".", "_"), (base,), {"name": name} | fields | members)
    )


def _spliced(
    stages: operators.Stages, result: _tensor.Tensor, inputs: Mapping[_tensor.Tensor, SSAValue]
) -> SSAValue:
    """Insert the stages that compute `result`, reading `inputs` for their placeholders."""
    if result in inputs:
        return inputs[result]
    schedule = create_schedule(result.op)
    if strangers := [given.name for given in schedule._inputs if given not in inputs]:
        raise IRError(f"compute reads placeholder {strangers[0]}, which is not one of its inputs")
    for stage in schedule.stages:
        # Tags with no prefix, such as topi's, would be mistaken for those of Stepwell's own ops.
        if "." in stage.op.tag and isinstance(stage._stage, te.ComputeOp):
            stage._stage.properties["tag"] = StringAttr(stage.op.tag)
    copies = {value: inputs[given] for given, value in schedule._inputs.items()}
    for op in schedule._block.ops:
        if isinstance(op, te.StageOp | te.StateOp):
            stages.builder.insert(op.clone(copies))
    return copies[schedule._value(result)]


def register(
    name: str,
    base: type[Any],
    members: dict[str, Any],
    num_inputs: int,
    attrs: Mapping[str, Any],
    reference: Callable[..., Any],
    compute: Callable[[relay.RelayOp, Sequence[_tensor.Tensor]], Any],
) -> Callable[..., Expr]:
    """Make the op known to the parser, the reference and the lowering. Returns its constructor."""
    op_class, defaults = _op_class(name, base, members, num_inputs, attrs), dict(attrs)

    def meaning(op: relay.RelayOp, *arrays: Array) -> Array:
        result = np.asarray(reference(*arrays, **settings_of(op)))
        if result.shape != op.type.shape:
            raise IRError(
                f"{describe(op)}: its reference gives shape {format_shape(result.shape)}, "
                f"but its type is {op.type}"
            )
        return result

    def definition(
        stages: operators.Stages, op: relay.RelayOp, *operands: operators.Tensor
    ) -> operators.Tensor:
        inputs = {
            placeholder(relay.tensor_type(x.value).static_shape, x.dtype.name, f"in{k}"): x.value
            for k, x in enumerate(operands)
        }
        result = compute(op, list(inputs))
        if not isinstance(result, _tensor.Tensor) or result._type != op.type:
            found = result._type if isinstance(result, _tensor.Tensor) else repr(result)
            raise IRError(f"{describe(op)}: its compute gives {found}, but its type is {op.type}")
        return operators.Tensor(stages, _spliced(stages, result, inputs))

    def construct(*inputs: Expr, **given: Any) -> Tensor:
        if len(inputs) != num_inputs:
            raise IRError(f"takes {num_inputs} input(s), not {len(inputs)}")
        for key in sorted(given.keys() - defaults.keys()):
            raise IRError(f"there is no attribute '{key}'" + suggest(key, defaults))
        settings = {k: _setting(k, given.get(k, d), d) for k, d in defaults.items()}
        op = op_class.__new__(op_class)
        op._build([tensor(x).value for x in inputs], **settings)
        return Tensor.of(UNPLACED, op)

    default_context().load_op(op_class)
    MEANINGS[op_class], operators.DEFINITIONS[op_class] = meaning, definition
    construct.__name__ = construct.__qualname__ = name
    return builds(construct)
