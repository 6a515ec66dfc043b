"""Allocating memory, and growing a slot, whose memory the runtime frees with the instance.

A slot is two 64-bit words on every target. A narrower pointer is the low half of the first.
"""

from collections.abc import Sequence

from llvmlite import ir

from stepwell.lowering.llvm.values import (
    BIT,
    INDEX,
    POINTER,
    call_external,
    call_intrinsic,
    resized,
    word_type,
)
from stepwell.support.memory import ALIGNMENT

_FLOAT = ir.DoubleType()
_BEYOND_ANY_MEMORY = 2.0**47


def move_bytes(builder: ir.IRBuilder, to: ir.Value, source: ir.Value, size: ir.Value) -> None:
    word = word_type(builder.module)
    arguments = [to, source, resized(builder, size, word), BIT(0)]
    call_intrinsic(builder, "memmove", arguments, ir.VoidType(), [POINTER, POINTER, word])


def allocate(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    """Aligned memory, or null. `size` is a multiple of the alignment."""
    if (word := word_type(builder.module)) != INDEX:  # cutting a size would make it seem modest
        refused = INDEX(2**word.width - ALIGNMENT)
        size = resized(builder, call_intrinsic(builder, "umin", [size, refused]), word)
    return call_external(builder, "aligned_alloc", POINTER, [word(ALIGNMENT), size])


def reserve(
    builder: ir.IRBuilder, slot: ir.Value, shape: Sequence[ir.Value], itemsize: int
) -> ir.Value:
    """The slot's memory; null if there is none, or the shape is negative or would overflow."""
    size, estimate, valid = INDEX(itemsize), _FLOAT(itemsize), BIT(1)
    for extent in shape:
        size = builder.mul(size, extent)
        estimate = builder.fmul(estimate, builder.sitofp(extent, _FLOAT))
        valid = builder.and_(valid, builder.icmp_signed(">=", extent, INDEX(0)))
    valid = builder.and_(valid, builder.fcmp_ordered("<", estimate, _FLOAT(_BEYOND_ANY_MEMORY)))
    return builder.call(_grower(builder.module), [slot, builder.select(valid, size, INDEX(-1))])


def _grower(module: ir.Module) -> ir.Function:
    """`void *(slot *, int64_t bytes)`. A slot grows by half at least, so that a stack is linear."""
    if (name := "stepwell_reserve") in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, INDEX]), name)
    function.linkage, (slot, size) = "internal", function.args
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    with builder.if_then(builder.icmp_signed("<", size, INDEX(0)), likely=False):
        builder.ret(POINTER(None))
    capacity_at = builder.gep(slot, [INDEX(1)], source_etype=INDEX)
    old, capacity = builder.load(slot, typ=POINTER), builder.load(capacity_at, typ=INDEX)
    with builder.if_then(builder.icmp_signed("<", size, capacity), likely=True):
        builder.ret(old)
    ample = builder.add(capacity, builder.lshr(capacity, INDEX(1)))
    wanted = builder.add(call_intrinsic(builder, "smax", [size, ample]), INDEX(ALIGNMENT))
    wanted = builder.and_(wanted, INDEX(-ALIGNMENT))
    new = allocate(builder, wanted)
    with builder.if_then(builder.icmp_unsigned("!=", new, POINTER(None)), likely=True):
        move_bytes(builder, new, old, capacity)
        call_external(builder, "free", ir.VoidType(), [old])
        builder.store(new, slot)
        builder.store(wanted, capacity_at)
    builder.ret(new)
    return function
