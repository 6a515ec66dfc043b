"""Loads and stores: whole vectors where lanes are adjacent, and gathers or scatters elsewhere."""

from collections.abc import Sequence

from llvmlite import ir

from stepwell.dialects import tir
from stepwell.dialects.types import element_of, lanes_of
from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.values import (
    BIT,
    BYTE,
    INT32,
    POINTER,
    call_intrinsic,
    constant,
    lane_by_lane,
    llvm_type,
    stored_type,
)
from stepwell.support.index import substitute
from stepwell.support.index.expr import coefficient_of


def emit_access(
    builder: ir.IRBuilder, indices: IndexEmitter, op: tir.AccessOp, operands: Sequence[ir.Value]
) -> ir.Value | None:
    """`operands` are the op's plain ones. Returns what is loaded."""
    access = _Access(builder, indices, op, operands[0], operands[-1] if op.MASKED else None)
    if isinstance(op, tir.PrefetchOp):
        access.prefetch()
        return None
    if isinstance(op, tir.ReadingOp):
        loaded = access.load()
        return builder.trunc(loaded, llvm_type(op.value_type)) if _is_bool(op) else loaded
    access.store(builder.zext(operands[1], access.type) if _is_bool(op) else operands[1])
    return None


def static_memory(module: ir.Module, size: int) -> ir.Value:
    memory = ir.GlobalVariable(module, ir.ArrayType(BYTE, size), module.get_unique_name("static"))
    memory.initializer = ir.Constant(memory.value_type, None)
    memory.linkage, memory.align = "internal", 8
    return ir.FormattedConstant(POINTER, memory.get_reference())


def _is_bool(op: tir.AccessOp) -> bool:
    return bool(tir.buffer_type(op.accessed).dtype == bool)


class _Access:
    def __init__(
        self,
        builder: ir.IRBuilder,
        indices: IndexEmitter,
        op: tir.AccessOp,
        base: ir.Value,
        mask: ir.Value | None,
    ) -> None:
        self._builder, self._indices, self._base, self._mask = builder, indices, base, mask
        (self._index,) = op.indices
        self._lanes = lanes_of(op.value_type)
        self.type = stored_type(op.value_type)
        self._element = stored_type(element_of(op.value_type))
        self._alignment = tir.buffer_type(op.accessed).dtype.itemsize
        from_vectors = any(lanes_of(value.type) for value in op.variables)
        stride = None if from_vectors else coefficient_of(self._index, tir.LANE)
        self._adjacent = self._lanes is None or stride == 1
        self._by_lane = mask is None and stride is not None

    def _address(self, lane: int = 0) -> ir.Value:
        offset = self._indices.offset(substitute(self._index, {tir.LANE: lane}))
        # A masked vector may begin outside its buffer.
        inside = self._mask is None
        return self._builder.gep(self._base, [offset], inbounds=inside, source_etype=self._element)

    def _masked(self) -> tuple[ir.Value, ir.Value]:
        """The address, or vector of addresses, and the mask."""
        mask = self._mask or constant(ir.VectorType(BIT, self._lanes), 1)
        if self._adjacent:
            return self._address(), mask
        offsets = self._indices.offset(self._index, self._lanes)
        addresses = self._builder.gep(self._base, [offsets], source_etype=self._element)
        addresses.type = ir.VectorType(POINTER, self._lanes)  # llvmlite infers a scalar
        return addresses, mask

    def _load(self, address: ir.Value, type_: ir.Type) -> ir.Value:
        return self._builder.load(address, typ=type_, align=self._alignment)

    def prefetch(self) -> None:
        address = self._builder.gep(
            self._base, [self._indices.offset(self._index)], source_etype=self._element
        )
        reading, keep_close, data = INT32(0), INT32(3), INT32(1)
        call_intrinsic(
            self._builder, "prefetch", [address, reading, keep_close, data], ir.VoidType()
        )

    def load(self) -> ir.Value:
        if self._adjacent and self._mask is None:
            return self._load(self._address(), self.type)
        if self._by_lane:
            return lane_by_lane(
                self._builder, self.type, lambda k: self._load(self._address(k), self._element)
            )
        address, mask = self._masked()
        name = "masked.load" if self._adjacent else "masked.gather"
        arguments = [address, mask, ir.Constant(self.type, None)]
        return call_intrinsic(self._builder, name, arguments, self.type, [self.type, address.type])

    def store(self, value: ir.Value) -> None:
        builder = self._builder
        if self._adjacent and self._mask is None:
            builder.store(value, self._address(), self._alignment)
        elif self._by_lane:
            for lane in range(self.type.count):
                element = builder.extract_element(value, INT32(lane))
                builder.store(element, self._address(lane), self._alignment)
        else:
            address, mask = self._masked()
            name = "masked.store" if self._adjacent else "masked.scatter"
            call_intrinsic(
                builder, name, [value, address, mask], ir.VoidType(), [self.type, address.type]
            )
