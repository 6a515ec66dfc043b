"""A kernel's loads and stores: wide where alignment allows, and lane by lane elsewhere."""

from collections.abc import Collection, Sequence

from llvmlite import ir
from xdsl.ir import BlockArgument, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.memory import root_of
from stepwell.dialects.tir.wide import lanes_per_access
from stepwell.dialects.types import element_of, lanes_of
from stepwell.lowering.gpu.analysis import is_private, is_written
from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.values import INT32, lane_by_lane, llvm_type, stored_type, vector_of
from stepwell.support.index import Index, substitute, variables_of
from stepwell.support.index.expr import of_atom


def _split(index: Index, unrolled: Collection[SSAValue]) -> tuple[Index, Index]:
    """The part that varies in the run, and the part that unrolling makes a constant."""
    if isinstance(index, int):
        return 0, index
    fixed: Index = index.constant
    for atom, scale in index.terms.items():
        if all(key in unrolled for key in variables_of(of_atom(atom))):
            fixed += of_atom(atom) * scale
    return index - fixed, fixed


class KernelAccess:
    """`unrolled` has the counters of the loops that are unrolled."""

    def __init__(
        self,
        builder: ir.IRBuilder,
        indices: IndexEmitter,
        unrolled: Collection[SSAValue],
        op: tir.AccessOp,
        operands: Sequence[ir.Value],
    ) -> None:
        self._builder, self._indices, self._unrolled, self._op = builder, indices, unrolled, op
        self._base, self._mask = operands[0], operands[-1] if op.MASKED else None
        self._lanes, self._type = lanes_of(op.value_type), stored_type(op.value_type)
        self._element = stored_type(element_of(op.value_type))
        # LLVM keeps an array in registers most surely if it is used an element at a time.
        self._width = 1 if is_private(op.accessed) else lanes_per_access(op)
        self._piece = vector_of(self._element, self._width if self._width > 1 else None)
        self._alignment = self._width * tir.buffer_type(op.accessed).dtype.itemsize
        root = root_of(op.accessed)[0]
        self._is_constant = isinstance(root, BlockArgument) and not is_written(root)
        gathers = any(lanes_of(value.type) for value in op.variables)
        self._offsets = indices.offset(op.indices[0], self._lanes) if gathers else None

    def _address(self, lane: int) -> ir.Value:
        """Constants are added last, so that they end up in the instruction."""
        builder, address = self._builder, self._base
        if self._offsets is not None:
            offsets = [builder.extract_element(self._offsets, INT32(lane))]
        else:
            parts = _split(substitute(self._op.indices[0], {tir.LANE: lane}), self._unrolled)
            offsets = [self._indices.offset(part) for part in parts if part != 0]
        for offset in offsets:  # not `inbounds`: only their total need be
            address = builder.gep(address, [offset], source_etype=self._element)
        return address

    def _read(self, address: ir.Value) -> ir.Value:
        loaded = self._builder.load(address, typ=self._piece, align=self._alignment)
        # Otherwise an equal load that is many instructions later would be done again.
        if self._is_constant:
            loaded.set_metadata("invariant.load", self._builder.module.add_metadata([]))
        return loaded

    def _load_piece(self, lane: int) -> ir.Value:
        builder, address = self._builder, self._address(lane)
        if self._mask is None:
            return self._read(address)
        before = builder.block
        with builder.if_then(builder.extract_element(self._mask, INT32(lane))):
            loaded = self._read(address)
        value = builder.phi(self._piece)
        value.add_incoming(loaded, loaded.parent)
        value.add_incoming(ir.Constant(self._piece, None), before)
        return value

    def _store_piece(self, piece: ir.Value, lane: int) -> None:
        builder, address = self._builder, self._address(lane)
        if self._mask is None:
            builder.store(piece, address, self._alignment)
            return
        with builder.if_then(builder.extract_element(self._mask, INT32(lane))):
            builder.store(piece, address, self._alignment)

    def load(self) -> ir.Value:
        builder, width = self._builder, self._width
        pieces = [self._load_piece(lane) for lane in range(0, self._lanes or 1, width)]

        def element(lane: int) -> ir.Value:
            piece = pieces[lane // width]
            return piece if width == 1 else builder.extract_element(piece, INT32(lane % width))

        whole = self._piece == self._type
        loaded = pieces[0] if whole else lane_by_lane(builder, self._type, element)
        return builder.trunc(loaded, llvm_type(self._op.value_type))  # only a bool is changed

    def store(self, value: ir.Value) -> None:
        builder = self._builder
        value = builder.zext(value, self._type)  # only a bool is changed
        for first in range(0, self._lanes or 1, self._width):
            if self._piece == self._type:
                piece = value
            elif self._width == 1:
                piece = builder.extract_element(value, INT32(first))
            else:
                chosen = [INT32(first + lane) for lane in range(self._width)]
                lanes = ir.Constant(ir.VectorType(INT32, self._width), chosen)
                piece = builder.shuffle_vector(value, value, lanes)
            self._store_piece(piece, first)
