"""Find GELU in the arithmetic that exporters write it as.

Its factors come in every order, and its constants are multiplied, divided or merged. So rather than
list the forms, the pass multiplies out the ops around an `erf` or `tanh` and compares polynomials.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.transformer import GeluOp
from stepwell.passes.relay.matching import number_of
from stepwell.passes.rewriting import rewrite

_Polynomial: TypeAlias = dict[tuple[int, int], float]
"""Coefficients, by the powers of `x` and of the `erf` or `tanh`."""

_GELU: _Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_ARGUMENTS: dict[type[relay.RelayOp], _Polynomial] = {
    relay.ErfOp: {(1, 0): math.sqrt(0.5)},
    relay.TanhOp: {(1, 0): math.sqrt(2 / math.pi), (3, 0): math.sqrt(2 / math.pi) * 0.044715},
}
_TOLERANCE = 1e-6
"""Admits constants that were rounded to float32, but not shortened ones such as 1.414."""
_DEEPEST = 6
_ARITHMETIC = relay.AddOp | relay.MultiplyOp | relay.DivideOp


def _expand(
    value: SSAValue, atoms: dict[SSAValue, _Polynomial], depth: int = _DEEPEST
) -> _Polynomial | None:
    if value in atoms:
        return atoms[value]
    if (number := number_of(value)) is not None:
        return {(0, 0): number}
    if depth == 0 or not isinstance(op := value.owner, _ARITHMETIC):
        return None
    left, right = (_expand(operand, atoms, depth - 1) for operand in op.operands)
    if left is None or right is None:
        return None
    if isinstance(op, relay.AddOp):
        return {powers: left.get(powers, 0) + right.get(powers, 0) for powers in left | right}
    if isinstance(op, relay.DivideOp):
        if not (divisor := number_of(op.rhs)):
            return None
        right = {(0, 0): 1 / divisor}
    product: _Polynomial = defaultdict(float)
    for ((i, j), a), ((k, m), b) in itertools.product(left.items(), right.items()):
        product[i + k, j + m] += a * b
    return product


def _equals(found: _Polynomial | None, wanted: _Polynomial) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[powers], c, rel_tol=_TOLERANCE) for powers, c in wanted.items())


def _sources(value: SSAValue) -> Iterator[SSAValue]:
    """The values along one path up from `value`. If it is a polynomial in `x`, they include `x`."""
    for _ in range(_DEEPEST):
        if not isinstance(op := value.owner, _ARITHMETIC):
            return
        yield (value := op.lhs if number_of(op.lhs) is None else op.rhs)


def _curves_under(value: SSAValue, depth: int = 3) -> Iterator[relay.ErfOp | relay.TanhOp]:
    if isinstance(op := value.owner, relay.ErfOp | relay.TanhOp):
        yield op
    elif depth > 0 and isinstance(op, _ARITHMETIC):
        for operand in op.operands:
            yield from _curves_under(operand, depth - 1)


class RecognizeGelu(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.AddOp | relay.MultiplyOp | relay.DivideOp, rewriter: PatternRewriter
    ) -> None:
        for curve in _curves_under(op.result) if op.type.dtype == "float32" else ():
            for x in _sources(curve.input):
                atoms = {x: {(1, 0): 1.0}, curve.result: {(0, 1): 1.0}}
                if (
                    x.type == op.type
                    and _equals(_expand(curve.input, atoms), _ARGUMENTS[type(curve)])
                    and _equals(_expand(op.result, atoms), _GELU)
                ):
                    rewriter.replace(op, GeluOp(x, tanh=isinstance(curve, relay.TanhOp)))
                    return


@dataclass(frozen=True)
class RecognizeGeluPass(ModulePass):
    """Replace the decomposed forms of GELU with `relay.gelu`."""

    name = "relay-recognize-gelu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeGelu())
