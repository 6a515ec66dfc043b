"""The C expression for one lane of each op on scalars and vectors."""

from collections.abc import Sequence

from xdsl.dialects import arith, math
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.types import DType
from stepwell.lowering.gpu.cuda_expressions import (
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    UNSIGNED,
    Code,
    c_type,
    call,
    cast,
    choice,
    infix,
    literal,
    prefix,
    signed_type,
    type_name,
    unsigned_type,
)

_FLOAT_OPERATORS: dict[type[Operation], str] = {
    arith.AddfOp: "+",
    arith.SubfOp: "-",
    arith.MulfOp: "*",
    arith.DivfOp: "/",
    arith.NegfOp: "-",
}
_FLOAT_FUNCTIONS: dict[type[Operation], str] = {
    tir.MulAddOp: "fma",
    arith.MaximumfOp: "maximum",
    arith.MinimumfOp: "minimum",
    math.AbsFOp: "fabs",
    math.SqrtOp: "sqrt",
    math.FloorOp: "floor",
    math.CeilOp: "ceil",
    math.TruncOp: "trunc",
    math.RoundEvenOp: "rint",
    math.ExpOp: "exp",
    math.LogOp: "log",
    math.TanhOp: "tanh",
    math.ErfOp: "erf",
    math.PowFOp: "pow",
}
_SIGNED: dict[type[Operation], str] = {
    arith.DivSIOp: "/",
    arith.RemSIOp: "%",
    arith.ShRSIOp: ">>",
    arith.MaxSIOp: "max",
    arith.MinSIOp: "min",
}
_UNSIGNED: dict[type[Operation], str] = {
    arith.DivUIOp: "/",
    arith.RemUIOp: "%",
    arith.ShRUIOp: ">>",
    arith.MaxUIOp: "max",
    arith.MinUIOp: "min",
    arith.ShLIOp: "<<",
}
_WRAPPING: dict[type[Operation], str] = {arith.AddiOp: "+", arith.SubiOp: "-", arith.MuliOp: "*"}
_BITWISE: dict[type[Operation], str] = {arith.AndIOp: "&", arith.OrIOp: "|", arith.XOrIOp: "^"}
_INTEGER = _SIGNED | _UNSIGNED | _WRAPPING | _BITWISE
_LOGICAL = {"&": "&&", "|": "||", "^": "!="}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_BITS_OF = {HALF: "__half_as_short", FLOAT: "__float_as_int", DOUBLE: "__double_as_longlong"}
_FROM_BITS = {HALF: "__short_as_half", FLOAT: "__int_as_float", DOUBLE: "__longlong_as_double"}

ARITHMETIC = {
    *_FLOAT_OPERATORS,
    *_FLOAT_FUNCTIONS,
    *_INTEGER,
    *(tir.CmpOp, tir.SelectOp, tir.CastOp, arith.BitcastOp),
}


def arithmetic(op: Operation, operands: Sequence[Code]) -> Code:
    """For an op whose class is in `ARITHMETIC`. Each operand appears once in the result."""
    source, result = c_type(op.operand_types[0]), c_type(op.result_types[0])
    if isinstance(op, tir.SelectOp):
        return choice(operands[0], *_alike(operands[1], operands[2], result))
    if isinstance(op, tir.CmpOp):
        return _compare(op.predicate.data, operands, source)
    if isinstance(op, tir.CastOp):
        return _convert(operands[0], source, result, op.unsigned is not None)
    if isinstance(op, arith.BitcastOp):
        return _reinterpret(operands[0], source, result)
    if type(op) in _INTEGER:
        return _on_integers(type(op), *operands, dtype=result)
    # float16 is computed in float32, and rounded.
    return _rounded(_on_floats(type(op), list(map(_widened, operands))), result)


def _alike(a: Code, b: Code, dtype: DType) -> tuple[Code, Code]:
    """For an op that does not care about the sign."""
    if a.dtype.itemsize == dtype.itemsize:
        dtype = b.dtype if a.number is not None and b.dtype.itemsize == dtype.itemsize else a.dtype
    return cast(a, dtype), cast(b, dtype)


def _widened(code: Code) -> Code:
    if code.dtype != HALF:
        return code
    return call("__half2float", FLOAT, code) if code.number is None else literal(code.number, FLOAT)


def _rounded(code: Code, dtype: DType) -> Code:
    if dtype != HALF:
        return cast(code, dtype)
    return call("__double2half" if code.dtype == DOUBLE else "__float2half", HALF, code)


def _on_floats(kind: type[Operation], operands: Sequence[Code]) -> Code:
    dtype = operands[0].dtype
    if kind in _FLOAT_FUNCTIONS:
        return call(_FLOAT_FUNCTIONS[kind] + "f" * (dtype == FLOAT), dtype, *operands)
    if len(operands) == 1:
        return prefix(_FLOAT_OPERATORS[kind], operands[0], dtype)
    return infix(operands[0], _FLOAT_OPERATORS[kind], operands[1], dtype)


def _with_sign(code: Code, dtype: DType, unsigned: bool) -> Code:
    """The integer of the IR's type `dtype`, read with or without a sign."""
    if dtype == BOOL:
        return code if unsigned else prefix("-", cast(code, INT), INT)
    return cast(code, unsigned_type(dtype) if unsigned else dtype)


def _on_integers(kind: type[Operation], a: Code, b: Code, *, dtype: DType) -> Code:
    symbol, promoted = _INTEGER[kind], dtype.itemsize < INT.itemsize
    if kind in _BITWISE and dtype == BOOL:
        negates = symbol == "^" and b.number
        return prefix("!", a, BOOL) if negates else infix(a, _LOGICAL[symbol], b, BOOL)
    if kind in _BITWISE:
        a, b = _alike(a, b, dtype)
    else:
        # Only unsigned arithmetic may wrap. Narrow signed types cannot overflow the `int`.
        unsigned = kind in _UNSIGNED or (kind in _WRAPPING and not promoted)
        a = _with_sign(a, dtype, unsigned)
        b = _distance(b, dtype) if symbol in ("<<", ">>") else _with_sign(b, dtype, unsigned)
    if symbol.isalpha():
        a, b = (cast(a, INT), cast(b, INT)) if promoted and dtype == BOOL else (a, b)
        code = call(symbol, INT if promoted else a.dtype, a, b)
    else:
        code = infix(a, symbol, b, INT if promoted else a.dtype)
    if dtype == BOOL:
        return lowest_bit(code)
    return cast(code, a.dtype) if promoted else code


def lowest_bit(code: Code) -> Code:
    return cast(infix(code, "&", literal(1, INT), INT), BOOL)


def _distance(code: Code, dtype: DType) -> Code:
    """A shift by the width or more has no value in the IR, but in C it would be undefined."""
    most = 8 * dtype.itemsize - 1
    if code.number is not None:
        return literal(int(code.number) & most, INT)
    return infix(code, "&", literal(most, INT), code.dtype)


def _compare(predicate: str, operands: Sequence[Code], dtype: DType) -> Code:
    if dtype.kind == "f":
        a, b = map(_widened, operands)
    elif predicate in ("eq", "ne"):
        a, b = _alike(operands[0], operands[1], dtype)
    else:
        a, b = (_with_sign(operand, dtype, predicate[0] == "u") for operand in operands)
    return infix(a, _COMPARISONS[predicate.removeprefix("u")], b, BOOL)


def _convert(code: Code, source: DType, result: DType, unsigned: bool) -> Code:
    if source.kind == "f" and result.kind == "f":
        return _rounded(_widened(code), result)
    if source.kind == "f":
        code, result = _widened(code), unsigned_type(result) if unsigned else result
        # The hardware saturates every conversion, but only these make 0 of NaN.
        if code.dtype == FLOAT and result in (INT, UNSIGNED):
            return call("__float2uint_rz" if unsigned else "__float2int_rz", result, code)
        return call(f"saturating_cast<{type_name(result)}>", result, code)
    if result.kind != "f" and result.itemsize <= source.itemsize and source != BOOL:
        return cast(code, result)
    if unsigned or code.dtype != INT:  # an `int` may stand for an index, and has its value
        code = _with_sign(code, source, unsigned)
    # An integer that float32 must round is beyond float16 anyway, so this rounds only once.
    return _rounded(cast(code, FLOAT), HALF) if result == HALF else cast(code, result)


def _reinterpret(code: Code, source: DType, result: DType) -> Code:
    if source == result:
        return code
    if source.kind == "f":
        return call(_BITS_OF[source], signed_type(source), code)
    return call(_FROM_BITS[result], result, cast(code, source)) if result.kind == "f" else code
