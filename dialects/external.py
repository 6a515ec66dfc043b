"""How the IR records what back ends have taken, and the code that they gave for it.

An external kernel is a private function with `stepwell.backend`. Its body is Relay, so the
reference can run it, and is a list of matches, each of which ends in an op with `stepwell.pattern`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import BACKEND, EXTERNAL_CODE, NAMES, PATTERN, string_attribute
from stepwell.support.errors import IRError


def is_external(op: Operation | None) -> bool:
    """Whether it is a kernel that waits for its back end's code. No pass may change its ops."""
    return op is not None and BACKEND in op.attributes


class Matched(NamedTuple):
    pattern: str
    ops: Sequence[relay.RelayOp]
    """In program order. Only the last has users outside."""
    values: Mapping[str, SSAValue]
    """By the names that the pattern gives them."""

    def mark(self) -> None:
        """Each name is a position among the operands and then the result of one of the ops."""
        unplaced = dict(self.values)
        for op in self.ops:
            for stale in (NAMES, PATTERN):  # the op may be a copy of one that was matched before
                op.attributes.pop(stale, None)
            own = [*op.operands, op.result]
            if here := {name: own.index(value) for name, value in unplaced.items() if value in own}:
                op.attributes[NAMES] = DictionaryAttr(
                    {name: IntegerAttr(position, i64) for name, position in here.items()}
                )
                unplaced = {name: value for name, value in unplaced.items() if name not in here}
        self.ops[-1].attributes[PATTERN] = StringAttr(self.pattern)


def _named_values(op: relay.RelayOp) -> dict[str, SSAValue]:
    names, own = cast(Any, op.attributes.get(NAMES, DictionaryAttr({}))), [*op.operands, op.result]
    try:
        return {name: own[position.value.data] for name, position in names.data.items()}
    except (AttributeError, IndexError, TypeError):
        raise IRError(f"{describe(op)}: {NAMES} must number its operands and result") from None


def matches_in(kernel: FuncOp) -> Iterator[Matched]:
    *body, terminator = kernel.body.block.ops
    ops, results = list[relay.RelayOp](), set[SSAValue]()
    for op in body:
        if not isinstance(op, relay.RelayOp) or not op.operands or op.symbols:
            raise IRError(f"{describe(op)}: cannot be inside an external kernel")
        ops.append(op)
        if (pattern := string_attribute(op, PATTERN)) is not None:
            if any(use.operation not in ops for inner in ops[:-1] for use in inner.result.uses):
                raise IRError(f"{describe(op)}: only the last result of a match can be used later")
            values = {name: value for inner in ops for name, value in _named_values(inner).items()}
            yield Matched(pattern, ops, values)
            ops = []
            results.add(op.result)
    if ops:
        raise IRError(f"{describe(ops[-1])}: is in no match, since no {PATTERN} follows it")
    if len(results.intersection(terminator.operands)) != len(terminator.operands):
        raise IRError(f"{describe(kernel)}: each result must come from a match of its own")


class ExternalCode(NamedTuple):
    """What defines the C function `symbol`."""

    backend: str
    symbol: str
    layers: str
    """How a message refers to those that it computes."""
    needs: str
    source: Sequence[str]
    """Its lines."""
    objects: Sequence[str]
    """In hexadecimal."""
    compile_flags: Sequence[str]
    link_flags: Sequence[str]


def _to_attribute(field: str | Sequence[str]) -> Attribute:
    return StringAttr(field) if isinstance(field, str) else ArrayAttr(map(StringAttr, field))


def _from_attribute(attribute: Attribute, is_list: bool) -> Any:
    if is_list and isinstance(attribute, ArrayAttr):
        return tuple(_from_attribute(item, False) for item in attribute)
    if is_list or not isinstance(attribute, StringAttr):
        raise TypeError(attribute)
    return attribute.data


def external_code_of(module: ModuleOp) -> list[ExternalCode]:
    kinds = ExternalCode.__annotations__
    try:
        return [
            ExternalCode(**{k: _from_attribute(v, kinds[k] is not str) for k, v in row.items()})
            for row in (e.data for e in cast(Any, module.attributes.get(EXTERNAL_CODE, ())))
        ]
    except (AttributeError, KeyError, TypeError):
        raise IRError(f"attribute {EXTERNAL_CODE} is not as Stepwell wrote it") from None


def set_external_code(module: ModuleOp, codes: Sequence[ExternalCode]) -> None:
    module.attributes[EXTERNAL_CODE] = ArrayAttr(
        DictionaryAttr({key: _to_attribute(field) for key, field in code._asdict().items()})
        for code in codes
    )
